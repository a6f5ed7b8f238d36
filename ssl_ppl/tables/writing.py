"""Write a table with its predictions, in the format that the file's name asks for."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise, takewhile
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from ssl_ppl.core.arrays import Floats
from ssl_ppl.files import atomic_path
from ssl_ppl.tables.formulas import guarded
from ssl_ppl.tables.frames import folded
from ssl_ppl.tables.reading import Table
from ssl_ppl.tables.sources import PARQUET

_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", *PARQUET)
_SHEET_ROWS, _CELL_CHARACTERS = 2**20 - 1, 2**15 - 1


def predictions(classes: NDArray[Any], p: Floats, taken: Sequence[str]) -> pl.DataFrame:
    """`predicted`, `confidence` and `p_CLASS`, all with a number added if any name is taken."""
    values = [pl.Series(classes.tolist()).gather(p.argmax(1)), p.max(1).round(6), *p.round(6).T]
    names = ["predicted", "confidence", *(f"p_{name}" for name in classes.tolist())]
    choices = ([f"{name}_{i}" if i > 1 else name for name in names] for i in count(1))
    used = set(map(folded, taken))
    free = next(own for own in choices if used.isdisjoint(map(folded, own)))
    return pl.DataFrame(dict(zip(free, values, strict=True)))


def earlier_predictions(names: Sequence[str]) -> list[str]:
    """The columns that `predictions` added to a table which is now an input."""
    added = []
    for i, pair in enumerate(pairwise(names)):
        if pair[0].startswith("predicted") and pair[1] == pair[0].replace(
            "predicted", "confidence"
        ):
            added += [*pair, *takewhile(lambda name: name.startswith("p_"), names[i + 2 :])]
    return added


def require_writable(path: Path, cells: Any) -> None:
    """Raise now what `write_table` would raise after the fit."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"Cannot write {path}: its name must end in {', '.join(_FORMATS)}.")
    for name, dtype in cells.collect_schema().items():
        if suffix not in PARQUET and (dtype.is_nested() or dtype in (pl.Binary, pl.Duration)):
            raise ValueError(f"Cannot write {path}: column {name!r} is {dtype}. Write Parquet.")
    if suffix == ".xlsx":
        longest = cells.select(pl.col(pl.String).str.len_chars().max().fill_null(0)).to_numpy()
        if len(cells) > _SHEET_ROWS or longest.max(initial=0) > _CELL_CHARACTERS:
            raise ValueError(
                f"Cannot write {path}: a sheet holds at most {_SHEET_ROWS:,} rows, and a cell "
                f"{_CELL_CHARACTERS:,} characters. Write CSV or Parquet."
            )


def takes_blocks(path: Path) -> bool:
    return path.suffix.lower() != ".xlsx"


def write_table(
    path: Path, table: Table, decimal_comma: bool = False, blocks: Iterable[Any] | None = None
) -> None:
    """`blocks`, one below the other, may stand for the table's own cells."""
    suffix, blocks = path.suffix.lower(), blocks or [table.cells]
    with atomic_path(path) as temporary:
        if suffix in PARQUET:
            _write_parquet(temporary, iter(blocks))
        elif suffix == ".xlsx":
            _write_sheet(temporary, pl.concat(blocks))
        else:
            with temporary.open("wb") as file:
                for number, cells in enumerate(blocks):
                    guarded(cells).write_csv(
                        file,
                        separator="\t" if suffix == ".tsv" else table.separator,
                        include_header=number == 0,
                        include_bom=number == 0 and table.needs_mark,
                        decimal_comma=decimal_comma,
                    )


def _write_parquet(path: Path, blocks: Iterator[pl.DataFrame]) -> None:
    import pyarrow.parquet

    first = next(blocks).to_arrow()
    text = [field.name for field in first.schema if not pyarrow.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=text) as writer:
        writer.write_table(first)
        for cells in blocks:
            writer.write_table(cells.to_arrow())


def _write_sheet(path: Path, cells: pl.DataFrame) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)  # never a formula or a link
        patterns = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for i, dtype in enumerate(cells.dtypes):
            if pattern := patterns.get(type(dtype)):
                sheet.set_column(i, i, len(pattern) + 1, book.add_format({"num_format": pattern}))
        sheet.write_row(0, 0, cells.columns)
        for i, row in enumerate(cells.iter_rows(), 1):
            sheet.write_row(i, 0, row)
