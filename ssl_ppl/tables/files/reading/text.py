"""Read delimited text, such as CSV and TSV."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from ssl_ppl.tables.files.formulas import unescape_formulas
from ssl_ppl.tables.files.reading import headers
from ssl_ppl.tables.files.reading.profile import is_number
from ssl_ppl.tables.files.reading.quotes import standard_quotes
from ssl_ppl.tables.files.reading.records import find_records
from ssl_ppl.tables.files.table import Table

_TOP_CHARACTERS = 2**20


class _Top(NamedTuple):
    """The first rows of a text."""

    rows: list[list[str]]
    ends: list[int]  #: where in the text each row ends


class _Ragged(NamedTuple):
    """A row with more or fewer cells than the header."""

    position: int
    text: str
    cells: list[str]


def read_text(text: str, expected: Sequence[str]) -> tuple[Table, list[str]]:
    """Return the table, and a note for each kind of row that was skipped."""
    if text.count("\0", 0, 100) > 1:
        raise ValueError("It holds NUL characters. If it is UTF-16 text, give its --encoding.")
    separator = _find_separator(text, expected)
    text = standard_quotes(text, separator)
    if separator == " " and _is_aligned(text, expected):
        text = re.sub(r'(?m)("[^"]*")|^ +| +(?=\r?$)|( ) +', r"\1\2", text)
    top = _top(text, separator)
    position = headers.require_header(top.rows, expected)
    header, body = top.rows[position], text[top.ends[position] :]
    if _has_row_names(header, top.rows[position + 1 :], body, separator):
        header = ["", *header]
    cells, ragged = _parse(body, separator, header)
    numbers = np.arange(len(cells)) + position + 2
    is_record, notes = find_records(cells, header, numbers)
    for row in ragged:
        if is_record[row.position]:
            raise ValueError(
                f"The header has {len(header)} cells, but row {numbers[row.position]} has "
                f"{len(row.cells)}: {row.text[:80]!r}. Complete or delete it, and put a cell that "
                f"holds {separator!r} in double quotes."
            )
    cells = unescape_formulas(headers.with_header(cells.filter(is_record), header))
    table = Table(cells, numbers[is_record], position + 1, headers.row_names(cells))
    return table._replace(separator=separator.replace(" ", ",")), notes


def _find_separator(text: str, expected: Sequence[str]) -> str:
    """Pick the separator that shows the header, and gives most rows one number of cells."""
    lines = "".join(islice(io.StringIO(text[:_TOP_CHARACTERS], newline=""), 2 * headers.TOP_ROWS))

    def merit(separator: str) -> tuple[bool, bool, int, int]:
        rows = [row for row in _top(standard_quotes(lines, separator), separator).rows if row]
        position = headers.header_position(rows, expected)
        header = [] if position is None else [cell for cell in rows[position] if cell]
        width, count = Counter(map(len, rows or [[]])).most_common(1)[0]
        if separator == " ":  # Spaces also part words, so they count only if nothing else does.
            is_plain = not re.search("[,;\t|]", "".join(header))
            return is_plain and 1 < len(header) <= width, False, 0, 0
        return len(header) > 1, width > 1 or bool(header), count, width

    return max(",;\t| ", key=merit)


def _is_aligned(text: str, expected: Sequence[str]) -> bool:
    """Whether runs of spaces line the columns up. Otherwise two spaces enclose an empty cell."""
    rows = _top(text, " ").rows
    return "" in rows[headers.require_header(rows, expected)][1:]


def _top(text: str, separator: str) -> _Top:
    file, top = io.StringIO(text[:_TOP_CHARACTERS], newline=""), _Top([], [])
    with suppress(csv.Error):  # A very long cell ends the top early.
        for row in islice(csv.reader(file, delimiter=separator), headers.TOP_ROWS):
            top.rows.append(row)
            top.ends.append(file.tell())
    return top


def _has_row_names(header: list[str], rows: list[list[str]], body: str, separator: str) -> bool:
    """Whether rows start with a name that has no heading, as R's `write.table` writes them."""
    rows = [row for row in rows[:-1] or rows if len(row) > 1]  # The last may have been cut off.
    # An unquoted comma in a cell also makes a row longer. R puts its row names in quotes.
    is_like_r = separator != "," or body.startswith('"')
    return (
        is_like_r
        and {len(row) for row in rows} == {len(header) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
    )


def _parse(body: str, separator: str, header: list[str]) -> tuple[pl.DataFrame, list[_Ragged]]:
    """Give a row of cells for each row of text, even if empty. A ragged row keeps one cell."""
    uneven: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    types = dict.fromkeys(map(str, range(len(header))), pa.string())
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() or b"\n"),
        # Only a single thread can tell the number of a row.
        pyarrow.csv.ReadOptions(column_names=list(types), block_size=2**23, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
    )
    cells = pl.DataFrame(pl.from_arrow(parsed, rechunk=False))
    split = csv.reader((row.text for row in uneven), delimiter=separator)
    rows = [_Ragged(row.number - 1, row.text, own) for row, own in zip(uneven, split, strict=True)]
    return _with_rows(cells, rows, header) if rows else (cells, [])


def _with_rows(
    cells: pl.DataFrame, rows: list[_Ragged], header: list[str]
) -> tuple[pl.DataFrame, list[_Ragged]]:
    """Put the rows back in their places. Empty cells at its end do not make a row ragged."""
    width, num_named = len(header), max(i for i, name in enumerate(header, 1) if name.strip())
    lengths = {*range(num_named, width + 1), *_habitual_lengths(cells, rows, num_named)}
    added, ragged = [], []
    for row in rows:
        own = row.cells[:width]
        if len(own) not in lengths or "".join(row.cells[width:]).strip():
            own = [next((cell for cell in row.cells if cell.strip()), "")]
            ragged.append(row)
        added.append([cell or None for cell in own] + [None] * (width - len(own)))
    is_added = np.zeros(len(cells) + len(rows), bool)
    is_added[[row.position for row in rows]] = True
    order = np.where(is_added, len(cells) + is_added.cumsum(), (~is_added).cumsum()) - 1
    return pl.concat([cells, pl.DataFrame(added, cells.schema, orient="row")])[order], ragged


def _habitual_lengths(cells: pl.DataFrame, rows: list[_Ragged], num_named: int) -> set[int]:
    """Find the lengths of short rows that only omit their last, empty cells, as typists do.

    Several rows must do so. None may end in a cell of a later column, as it would after a gap.
    """
    endings = defaultdict(list)
    for row in rows:
        if min(1, num_named - 2) < len(row.cells) < num_named:
            endings[len(row.cells)].append(row.cells[-1])

    def have_moved(length: int) -> bool:
        own, *later = (set(column.drop_nulls()) for column in cells[:, length - 1 :])
        words = {cell for cell in set(endings[length]) - own if not is_number(cell)}
        return not any(later) or any(words & column for column in later)

    return {length for length, own in endings.items() if len(own) > 1 and not have_moved(length)}
