"""Write a workbook. What it cannot hold exactly as a number or a date is written as text."""

import math
from datetime import date, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import polars as pl

from ssl_ppl.tables.files.reading.headers import headings
from ssl_ppl.tables.files.table import Originals
from ssl_ppl.tables.files.writing.text import flattened

if TYPE_CHECKING:
    from xlsxwriter import Workbook

_ROWS, _COLUMNS, _CHARACTERS, _DIGITS = 2**20 - 1, 2**14, 2**15 - 1, 15
# Excel has no earlier day, and takes 1900 for a leap year.
_FIRST_DAY, _LAST_DAY = date(1900, 3, 1), date(9999, 12, 30)
_PATTERNS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _Exact(float):
    """XlsxWriter formats a float to 16 digits, but some need 17 to be read back the same."""

    def __format__(self, _: str) -> str:
        return repr(self)


def require_room(path: Path, cells: pl.DataFrame, num_added: int) -> None:
    """Refuse a table that is too large for a sheet once `num_added` columns join it."""
    texts = [own for own in map(_storable, cells) if own.dtype == pl.String]
    lengths = (own.str.len_chars() for own in [*texts, pl.Series(cells.columns)])
    if (
        len(cells) > _ROWS
        or cells.width + num_added > _COLUMNS
        or any((own > _CHARACTERS).any() for own in lengths)
    ):
        raise ValueError(
            f"Cannot write {path}: a sheet holds at most {_ROWS:,} rows and {_COLUMNS:,} columns, "
            f"and a cell {_CHARACTERS:,} characters. Write CSV or Parquet."
        )


def write_workbook(path: Path, cells: pl.DataFrame, originals: Originals) -> None:
    import xlsxwriter

    with TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(
            path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        )
        _fill(book, pl.DataFrame(list(map(_storable, cells))), originals)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _fill(book: "Workbook", cells: pl.DataFrame, originals: Originals) -> None:
    sheet = book.add_worksheet()
    formats = {kind: book.add_format({"num_format": own}) for kind, own in _PATTERNS.items()}
    for column, dtype in enumerate(cells.dtypes):
        if dtype.is_temporal():
            sheet.set_column(column, column, len(_PATTERNS[dtype.to_python()]) + 1)

    def write(row: int, column: int, cell: object) -> None:
        if isinstance(cell, str):  # It is never taken for a formula or a link.
            sheet.write_string(row, column, cell)
        elif isinstance(cell, float) and math.isfinite(cell):
            sheet.write_number(row, column, _Exact(cell))
        elif isinstance(cell, float):
            sheet.write_string(row, column, "NaN" if math.isnan(cell) else str(cell))
        elif cell is not None:
            sheet.write(row, column, cell, formats.get(type(cell)))

    for column, heading in enumerate(headings(cells.columns)):
        write(0, column, heading)
    restored = [originals.get(name) for name in cells.columns]
    for number, row in enumerate(cells.iter_rows(), 1):
        for column, (cell, own) in enumerate(zip(row, restored, strict=True)):
            write(number, column, own.get(cell, cell) if own else cell)


def _storable(cells: pl.Series) -> pl.Series:
    """Return the column as it is if a sheet can hold all of its cells, and otherwise as text."""
    dtype = cells.dtype
    if dtype.is_float():  # A float32 keeps its short form, 0.1 and not 0.10000000149.
        return cells if dtype == pl.Float64 else cells.cast(pl.String).cast(pl.Float64)
    if dtype.is_numeric():
        digits = cells.cast(pl.String).str.replace(r"(\.\d*?)0*$", "${1}").str.count_matches(r"\d")
        return cells.cast(pl.String) if (digits > _DIGITS).any() else cells.cast(pl.Float64)
    if dtype == pl.Boolean or (dtype.is_temporal() and _fits_a_date_cell(cells)):
        return cells
    return flattened(cells).cast(pl.String)


def _fits_a_date_cell(cells: pl.Series) -> bool:
    """Whether the times have no zone and no sign, and are no finer than milliseconds."""
    if cells.dtype == pl.Duration:
        return ((cells.to_physical() >= 0) & (cells == cells.cast(pl.Duration("ms")))).all()
    if getattr(cells.dtype, "time_zone", None) is not None:
        return False
    is_coarse = cells.dtype == pl.Date or (cells.dt.nanosecond() % 1_000_000 == 0).all()
    if cells.dtype == pl.Time:
        return is_coarse
    return is_coarse and cells.cast(pl.Date).is_between(_FIRST_DAY, _LAST_DAY).all()
