"""The one way in which Parquet is opened, in Python and on the command line."""

from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ssl_ppl.tables.frames import index_columns

if TYPE_CHECKING:
    import polars as pl


class Parquet(NamedTuple):
    cells: "pl.LazyFrame"
    index_names: list[str]  #: the columns in which pandas kept its index, which are not features


def open_parquet(path: Path) -> Parquet:
    """A file, a pattern, or a folder of parts, in which `key=value` folders give more columns."""
    import polars as pl
    import pyarrow.parquet

    if not (files := _parquet_files(path)):
        raise ValueError(f"{path} holds no Parquet file.")
    try:
        index = index_columns(pyarrow.parquet.read_schema(files[0]))
    except pyarrow.ArrowInvalid as error:
        raise ValueError(f"{files[0]} is not a Parquet file. {error}") from None
    cells = pl.scan_parquet(files, glob=False, hive_partitioning=path.is_dir())
    if path.is_dir():  # Polars also takes keys from the folders above the table.
        above = [part.partition("=")[0] for part in path.parts if "=" in part]
        cells = cells.drop(above, strict=False)
    return Parquet(cells, index)


def _parquet_files(path: Path) -> list[Path]:
    """As in Spark and Hive, names that start with "_" or "." are not parts of the table."""
    if path.is_file():
        return [path]
    if (path / "_delta_log").is_dir():
        raise ValueError(
            f"{path} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    if path.is_dir():
        found = {file: file.relative_to(path).parts for file in path.rglob("*")}
    else:
        found = {file: (file.name,) for file in map(Path, glob(str(path), recursive=True))}
    shown = (file for file, names in found.items() if not any(name[0] in "_." for name in names))
    return sorted((file for file in shown if file.is_file() and file.stat().st_size), key=str)
