"""Tables of mixed columns: from files and data frames to rows of numbers, and back to files."""
