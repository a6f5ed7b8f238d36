"""Open Parquet files as a lazy Polars frame, and keep the order of such a frame's rows fixed."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from ssl_ppl.tables.frames import index_columns

if TYPE_CHECKING:
    import polars as pl

PARQUET = (".parquet", ".pq")
#: The steps of a plan that promise no order, or none among ties.
_REORDERS = re.compile(
    r"maintain_order: false|\b(JOIN|SORT|UNPIVOT|PYTHON)\b"
    r"|\.(shuffle|sample|unique|mode|top_k)\w*\("
)


def is_lazy(X: object) -> "TypeGuard[pl.LazyFrame]":
    return type(X).__name__ == "LazyFrame"


def run_once(query: "pl.LazyFrame") -> "pl.LazyFrame":
    """Fix the order of the rows, by running the query into a temporary file if it may vary."""
    import polars as pl

    if not _REORDERS.search(query.explain(optimized=False)):
        return query
    with tempfile.TemporaryFile() as file:
        query.sink_parquet(file, compression="lz4")
        file.seek(0)
        return pl.scan_parquet(file)


def in_fixed_order(query: "pl.LazyFrame") -> "pl.LazyFrame":
    """Refuse a query whose order varies, for rows that must line up with their predictions."""
    copy = run_once(query)
    if copy is not query and not _row_hashes(copy).equals(_row_hashes(query)):
        raise ValueError(
            "The lazy frame gives its rows in another order each time that it runs, so nothing can "
            "be lined up with them. Set maintain_order in unique, group_by and join, sort by a "
            "column without ties, or collect it."
        )
    return copy


def _row_hashes(query: "pl.LazyFrame") -> "pl.DataFrame":
    import polars as pl

    # Sums may differ in their last digits from run to run.
    rounded = query.cast({pl.Float64: pl.Float32})
    return rounded.select(pl.struct(pl.all()).hash()).collect()


def open_parquet(path: Path) -> "tuple[pl.LazyFrame, list[str]]":
    """Open a file, a pattern, or a folder of parts, whose `key=value` folders are columns too.

    Also name the columns in which pandas kept its index, which are not features.
    """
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
    return cells, index


def _parquet_files(path: Path) -> list[Path]:
    """List a table's files, but for those starting with "_" or ".", as Spark and Hive do."""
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


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise Polars' own errors as ValueErrors."""
    import polars as pl

    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"Cannot read the table. {error}") from None
