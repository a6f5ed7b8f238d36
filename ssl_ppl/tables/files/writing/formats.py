"""Write a table in the format that the file's name asks for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from ssl_ppl.storage.files import atomic_path
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.files.writing.text import write_text
from ssl_ppl.tables.files.writing.workbook import require_room, write_workbook
from ssl_ppl.tables.lazy_frames import PARQUET

_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", *PARQUET)


def require_writable(path: Path, cells: pl.DataFrame | pl.LazyFrame, num_added: int = 0) -> None:
    """Raise now what `write_table` would raise after the fit, with `num_added` more columns."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"Cannot write {path}: its name must end in {', '.join(_FORMATS)}.")
    for name, dtype in cells.collect_schema().items():
        if suffix not in PARQUET and "Binary" in str(dtype):
            raise ValueError(f"Cannot write {path}: column {name!r} is {dtype}. Write Parquet.")
    if suffix == ".xlsx":
        require_room(path, cells.lazy().collect(), num_added)


def takes_blocks(path: Path) -> bool:
    """Whether this format can be written a block of rows at a time."""
    return path.suffix.lower() != ".xlsx"


def write_table(
    path: Path,
    table: Table,
    decimal_comma: bool = False,
    blocks: Iterable[pl.DataFrame] | None = None,
) -> None:
    """Write the table's cells, or these `blocks` of rows in their place, in the table's style."""
    suffix, blocks = path.suffix.lower(), blocks or [table.cells.lazy().collect()]
    with atomic_path(path) as temporary:
        if suffix in PARQUET:
            _write_parquet(temporary, iter(blocks))
        elif suffix == ".xlsx":
            write_workbook(temporary, pl.concat(blocks), table.originals)
        else:
            style = table._replace(separator="\t") if suffix == ".tsv" else table
            write_text(temporary, blocks, style, decimal_comma)


def _write_parquet(path: Path, blocks: Iterator[pl.DataFrame]) -> None:
    import pyarrow.parquet

    first = next(blocks).to_arrow()
    text = [field.name for field in first.schema if not pyarrow.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=text) as writer:
        writer.write_table(first)
        for cells in blocks:
            writer.write_table(cells.to_arrow())
