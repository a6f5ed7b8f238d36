"""Keep labels, weights and extras with their rows, by a pandas index or by a label column."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ssl_ppl.core.arrays import Extras, LabelsLike, TableLike
from ssl_ppl.tables.disk import opened
from ssl_ppl.tables.frames import as_frame, is_frame, is_pandas, names_of, require_column
from ssl_ppl.tables.lazy_frames import in_fixed_order, is_lazy, plain_errors, run_once

if TYPE_CHECKING:
    import pandas as pd


def split_labels(
    X: TableLike, y: LabelsLike, in_any_order: bool = False
) -> tuple[TableLike, LabelsLike]:
    """Return the table, and its labels in the order of its rows. `y` may be or name a column.

    `in_any_order` accepts a lazy frame whose order is not fixed, if it holds its own labels.
    """
    if (name := _name_as_column(X, y)) is not None:
        y = name  # As a feature, it would tell only which rows are labelled.
    if not isinstance(y, str):
        return X, aligned(X, y, "y")
    X = opened(X) if isinstance(X, str | os.PathLike) else as_frame(X)
    if is_lazy(X):
        with plain_errors():
            X = run_once(X) if in_any_order else in_fixed_order(X)
            y = require_column(y, X.collect_schema().names())
            return X.drop(y), X.select(y).collect().to_series()
    if not is_frame(X):
        raise ValueError("y can name a column only of a table whose columns have names.")
    names = names_of(X)
    y = X.columns[names.index(require_column(y, names))]
    return X.drop(columns=[y]) if is_pandas(X) else X.drop(y), X[y]


def aligned[T](X: TableLike, values: T, name: str) -> T:
    """Reorder `values` as the rows of `X`, if their pandas index has those in another order."""
    if not (is_pandas(X) and is_pandas(values)) or len(X) != len(values):
        return values
    ours, theirs = X.index, values.index
    if ours.equals(theirs) or not (ours.is_unique and theirs.is_unique):
        return values
    order = theirs.get_indexer(ours)
    if (order < 0).any():
        # Numbers may have been reset, and dates shifted on purpose, but names mean rows.
        is_misplaced = (order >= 0) & (order != np.arange(len(order)))
        if ours.inferred_type == "string" and is_misplaced.any():
            raise ValueError(
                f"The index of {name} has some of the rows of X in another order, and lacks "
                f"others, such as {ours[order.argmin()]!r}. {_remedy(name)}"
            )
        return values
    if _may_be_reset(ours) or _may_be_reset(theirs):
        raise ValueError(
            f"X and {name} have the same index in another order, and one is 0, 1, 2 and so on, "
            f"as it would be after a reset. So it is ambiguous how to align them. {_remedy(name)}"
        )
    return values.iloc[order]


def aligned_options(
    X: TableLike, sample_weight: ArrayLike | None, extras: Extras
) -> dict[str, Any]:
    """Return these two keyword arguments of a `Dataset`, in the order of the rows of `X`."""
    return {
        "sample_weight": aligned(X, sample_weight, "sample_weight"),
        "extras": {n: aligned(X, own, f"extras[{n!r}]") for n, own in (extras or {}).items()},
    }


def _may_be_reset(index: "pd.Index") -> bool:
    is_plain = index.name is None and index.dtype.kind in "iu"
    return is_plain and np.array_equal(index, np.arange(len(index)))


def _remedy(name: str) -> str:
    return f"Pass {name}.loc[X.index] to match rows by index, or {name}.to_numpy() by position."


def _name_as_column(X: TableLike, y: Any) -> str | None:
    """Return the name of `y` if it is a column of `X`, and no other series of that name."""
    if not (is_frame(X) and hasattr(y, "equals") and hasattr(y, "name") and y.name in X.columns):
        return None
    return str(y.name) if type(X[y.name]) is type(y) and y.equals(X[y.name]) else None
