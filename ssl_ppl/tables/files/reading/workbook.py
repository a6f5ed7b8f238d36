"""Read Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ssl_ppl.tables.errors import listed
from ssl_ppl.tables.files.reading import headers
from ssl_ppl.tables.files.reading.records import find_records
from ssl_ppl.tables.files.reading.uncalculated import require_calculated
from ssl_ppl.tables.files.table import Table

type Grid = list[list[Any]]
#: The first and the last of some merged cells, each as its row and its column.
type Merge = tuple[tuple[int, int], tuple[int, int]]

_COMMON_TYPES = {frozenset({int, float}): pl.Float64, frozenset({date, datetime}): pl.Datetime}


def read_workbook(
    content: bytes, suffix: str, expected: Sequence[str], sheet: str | None
) -> tuple[Table, list[str]]:
    """Return the table, and a note for each kind of row that was skipped."""
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        sheet = _find_sheet(book, expected, sheet)
        has_merges = suffix != ".ods"  # The reader does not tell those of OpenDocument.
        found = book.get_sheet_by_name(sheet, load_merged_cells=has_merges)
        grid = found.to_python(skip_empty_area=False, preserve_errors=True)
        merges = found.merged_cell_ranges if has_merges else []
    position = headers.require_header(_top(grid), expected)
    if suffix in (".xlsx", ".xlsm"):
        require_calculated(content, sheet, position + 1)
    position = _fill_down(grid, merges, position)
    header, rows = _top([grid[position]])[0], grid[position + 1 :]
    numbers = np.arange(len(rows)) + position + 2
    cells, originals = _typed(rows, len(header))
    is_record, notes = find_records(cells, header, numbers)
    if not is_record.all():  # A row of units would leave its numbers as text.
        cells, originals = _typed(list(compress(rows, is_record)), len(header))
    cells = headers.with_header(cells, header)
    by_name = {header[i]: own for i, own in originals.items()}
    return Table(cells, numbers[is_record], position + 1, headers.row_names(cells), by_name), notes


def _find_sheet(book: CalamineWorkbook, expected: Sequence[str], name: str | None) -> str:
    """Find the named sheet, or the one with the header. A hidden one is the last resort."""
    sheets = [own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
    names = [own.name for own in sheets]
    if name is not None and name not in names:
        raise ValueError(f"No sheet is named {name!r}. It has {listed(names)}.")
    if name is not None or len(names) == 1:
        return name or names[0]
    tops = {
        own: _top(
            book.get_sheet_by_name(own, load_merged_cells=False).to_python(nrows=headers.TOP_ROWS)
        )
        for own in names
    }
    matching = [own for own in names if headers.header_position(tops[own], expected) is not None]
    hidden = [own.name for own in sheets if own.visible != SheetVisibleEnum.Visible]
    matching = [own for own in matching if own not in hidden] or matching
    if len(matching) > 1:
        raise ValueError(
            f"The sheets {listed(matching)} could all be meant. Name one with --sheet."
        )
    return matching[0] if matching else max(names, key=lambda own: len(tops[own]))


def _top(grid: Grid) -> list[list[str]]:
    return [
        ["" if cell == "" else str(_simplest(cell)) for cell in row]
        for row in grid[: headers.TOP_ROWS]
    ]


def _fill_down(grid: Grid, merges: Sequence[Merge], header: int) -> int:
    """Give a merged cell to each row that it spans, and return the header's last row."""
    last = max((bottom for (top, _), (bottom, _) in merges if top == header), default=header)
    for (top, column), (bottom, _) in merges:
        if top >= header and column < len(grid[0]):
            for row in grid[top + 1 : bottom + 1]:
                row[column] = grid[top][column]
    last = min(last, len(grid) - 1)
    grid[last] = [
        own if own != "" else above for own, above in zip(grid[last], grid[header], strict=True)
    ]
    return last


def _typed(rows: Grid, width: int) -> tuple[pl.DataFrame, dict[int, dict[str, object]]]:
    """Give each column the one type of its cells, or else make it text and keep its originals."""
    columns, originals = {}, {}
    for i in range(width):
        values = [_simplest(row[i]) for row in rows]
        types = frozenset(map(type, values)) - {type(None)}
        if types == {time, timedelta}:  # Whether a cell is one or the other depends on its format.
            values = list(map(_as_duration, values))
        elif len(types) > 1 and types not in _COMMON_TYPES:
            originals[i] = {str(own): own for own in values if not isinstance(own, str | None)}
            values = [own if own is None else str(own) for own in values]
        columns[str(i)] = pl.Series(values, dtype=_COMMON_TYPES.get(types), strict=False)
    return pl.DataFrame(columns), originals


def _simplest(cell: object) -> object:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, CellError):
        return cell.value
    return None if cell == "" else cell


def _as_duration(cell: object) -> object:
    return datetime.combine(date.min, cell) - datetime.min if isinstance(cell, time) else cell
