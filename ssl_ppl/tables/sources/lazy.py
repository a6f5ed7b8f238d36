"""Polars' lazy frames, which may give their rows in another order each time that they run."""

import re
import tempfile
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

#: The steps of a plan that promise no order, or none among ties.
_REORDERS = re.compile(
    r"maintain_order: false|\b(JOIN|SORT|UNPIVOT|PYTHON)\b"
    r"|\.(shuffle|sample|unique|mode|top_k)\w*\("
)


def is_lazy(X: Any) -> bool:
    return type(X).__name__ == "LazyFrame"


def run_once(query: "pl.LazyFrame") -> "pl.LazyFrame":
    """The same rows in an order that stays, from a nameless temporary file if it needs one."""
    import polars as pl

    if not _REORDERS.search(query.explain(optimized=False)):
        return query
    with tempfile.TemporaryFile() as file:
        query.sink_parquet(file, compression="lz4")
        file.seek(0)
        return pl.scan_parquet(file)


def in_fixed_order(query: "pl.LazyFrame") -> "pl.LazyFrame":
    """As `run_once`, for rows that must line up with something else, such as their predictions."""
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
