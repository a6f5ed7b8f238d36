"""Tables of mixed columns: from files and data frames to rows of numbers, and back to files.

`datasets` is the way in. For a frame, `detection` chooses each column's type, with `notations` to
read numbers and dates, and `columns` encodes it. `disk` serves rows that are not in memory, and
`files` reads and writes the command line's tables. See docs/tables.md.
"""
