"""Read CSV, TSV, Parquet and Excel files. The cells of a text file stay as they are written."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError, CalamineWorkbook

from ssl_ppl.tables.cells import require_usable
from ssl_ppl.tables.formulas import unguarded
from ssl_ppl.tables.frames import folded, listed, suggestion
from ssl_ppl.tables.sources import PARQUET

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TOP_ROWS, _TOP_CHARACTERS, _SNIFFED_CHARACTERS = 50, 2**20, 20_000
_LOADED_CELLS = 2**25
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")


class Table(NamedTuple):
    cells: Any  #: a Polars frame; a lazy one if the table stays on disk
    separator: str = ","
    needs_mark: bool = False  #: whether a copy in UTF-8 needs a byte-order mark to open alike

    @property
    def names(self) -> list[str]:
        return self.cells.collect_schema().names()


def read_table(
    path: Path,
    expected: Sequence[str],
    encoding: str = "utf-8",
    sheet: str | None = None,
    may_stream: bool = False,
) -> Table:
    """The header is the first row that names an `expected` column. Empty rows are dropped."""
    if not (path.is_dir() or path.stat().st_size):
        raise ValueError(f"{path} is empty.")
    if path.suffix.lower() == ".npy":
        raise ValueError(f"{path} is an array with no column names. Save it as Parquet or CSV.")
    try:
        if path.is_dir() or path.suffix.lower() in PARQUET:
            cells = pl.scan_parquet(path, glob=False)
            size = cells.select(pl.len()).collect().item() * len(cells.collect_schema())
            if may_stream and size > _LOADED_CELLS:
                return Table(cells)
            table = Table(cells.collect())
        elif path.suffix.lower() in _SPREADSHEETS:
            table = Table(_read_sheet(path, expected, sheet))
        else:
            table = _read_text(path.read_text(encoding), expected, encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Give its --encoding, such as cp1252 for Windows or "
            "utf-16 for Excel's Unicode text, or save it as CSV UTF-8."
        ) from None
    except (ValueError, LookupError, csv.Error, CalamineError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    if table.cells.is_empty():
        raise ValueError(f"{path} has no rows under its header.")
    return table


def _read_text(text: str, expected: Sequence[str], encoding: str) -> Table:
    import clevercsv

    needs_mark = text.startswith("\ufeff") or encoding != "utf-8"
    text = text.removeprefix("\ufeff")
    if "\0" in text[:_SNIFFED_CHARACTERS]:
        raise ValueError("It holds NUL characters. If it is UTF-16 text, give its --encoding.")
    dialect = clevercsv.Sniffer().sniff(text[:_SNIFFED_CHARACTERS], delimiters=list(",;\t|"))
    separator = (dialect and dialect.delimiter) or ","
    top = io.StringIO(text[:_TOP_CHARACTERS])
    _, header = _find_header(csv.reader(top, delimiter=separator), expected)
    cells = _parse(text[top.tell() :], separator, len(header))
    return Table(unguarded(_tidy(cells, header)), separator, needs_mark)


def _parse(body: str, separator: str, width: int) -> pl.DataFrame:
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f"{separator} \t"):
            ragged.append(row)
        return "skip"

    types = dict.fromkeys(map(str, range(width)), pa.string())
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(f"{body}\n".encode()),
        pyarrow.csv.ReadOptions(column_names=list(types), block_size=2**23),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
    )
    if ragged:
        raise ValueError(
            f"The header has {width} cells, but this row has {ragged[0].actual_columns}: "
            f"{ragged[0].text[:80]!r}. Complete or delete it, and put a cell that holds "
            f"{separator!r} in double quotes, with no space before them."
        )
    cells = pl.DataFrame(pl.from_arrow(parsed, rechunk=False))
    # A cell whose quote never closes takes the rest of the file, down to the added line end.
    if len(cells) and (last := cells[-1, -1] or "").endswith("\n") and body.count('"') % 2:
        raise ValueError(f"The quote before {last[:40]!r} is never closed.")
    return cells


def _read_sheet(path: Path, expected: Sequence[str], sheet: str | None) -> pl.DataFrame:
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"No sheet is named {sheet!r}. It has {listed(book.sheet_names)}.")
        names = book.sheet_names if sheet is None else [sheet]
        grids = {n: book.get_sheet_by_name(n, load_merged_cells=False).to_python() for n in names}
    matching = []
    for name, grid in grids.items():
        with suppress(ValueError):
            _find_header(grid, expected)
            matching.append(name)
    if len(matching) > 1:
        raise ValueError(
            f"The sheets {listed(matching)} could all be meant. Name one with --sheet."
        )
    grid = grids[(matching or names)[0]]
    position, header = _find_header(grid, expected)
    columns = zip(*grid[position + 1 :], strict=True)
    return _tidy(pl.DataFrame({str(i): _typed(own) for i, own in enumerate(columns)}), header)


def _typed(cells: Sequence[Any]) -> pl.Series:
    """A spreadsheet's column in the one type of its cells, or else as text."""
    values = [None if cell == "" else _simplest(cell) for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types in ({int, float}, {date, datetime}):
        return pl.Series(values, dtype=pl.Float64 if float in types else pl.Datetime, strict=False)
    return pl.Series(values if len(types) == 1 else [v if v is None else str(v) for v in values])


def _simplest(cell: Any) -> Any:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return int(cell) if is_whole else cell


def _find_header(rows: Iterable[Sequence[Any]], expected: Sequence[str]) -> tuple[int, list[str]]:
    """Its position and cells. It takes no row beyond the header from `rows`."""
    wanted, first = set(map(folded, expected)), list[str]()
    for position, row in enumerate(islice(rows, _TOP_ROWS)):
        cells = [str(_simplest(cell)) for cell in row]
        filled = [cell for cell in cells if cell.strip()]
        is_title = len(filled) == 1 < len(cells)
        if wanted & set(map(folded, filled)) and not is_title:
            return position, cells
        first = first if len(first) > 1 else filled
    if not first:
        raise ValueError("It holds no table.")
    if any(cell.replace(".", "", 1).strip().isdigit() for cell in first):
        raise ValueError(
            f"It seems to have no header: no row names the column {expected[0]!r}, and the table "
            f"starts with {listed(first, 5)}. Add a first row of column names."
        )
    raise ValueError(f"No column is named {expected[0]!r}. {suggestion(expected[0], first)}")


def _tidy(cells: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Name the columns, and drop rows that are empty or only dashes, and unnamed empty columns."""
    if cells.is_empty():
        return cells
    names = [name if name.strip() else f"unnamed {i}" for i, name in enumerate(header, 1)]
    require_usable(names)
    unused = [i for i, name in enumerate(header) if not (name.strip() or cells[:, i].count())]
    cells = cells.filter(pl.any_horizontal(pl.all().cast(pl.String).str.contains(r"[^\s-]")))
    cells.columns = names
    last = (str(cell).strip() for row in cells.tail(1).rows() for cell in row if cell is not None)
    if _TOTAL.fullmatch(word := next(last, "")) and not any(
        (own.head(-1) == word).any() for own in cells.select(pl.col(pl.String))
    ):
        raise ValueError(f"Its last row, {word!r}, seems to sum up the others. Delete it.")
    return cells[:, [i for i in range(len(names)) if i not in unused]]
