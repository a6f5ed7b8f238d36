"""Keep labels, weights and extras with their rows, where pandas has an index for both."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ssl_ppl.tables.frames import is_pandas


def aligned(X: Any, values: Any, name: str) -> Any:
    """`values` in the order of the rows of `X`, if their index lists those rows in another."""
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


def aligned_options(X: Any, sample_weight: Any, extras: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments of that name, in the order of the rows of `X`."""
    return {
        "sample_weight": aligned(X, sample_weight, "sample_weight"),
        "extras": {n: aligned(X, own, f"extras[{n!r}]") for n, own in (extras or {}).items()},
    }


def _may_be_reset(index: Any) -> bool:
    is_plain = index.name is None and index.dtype.kind in "iu"
    return is_plain and np.array_equal(index, np.arange(len(index)))


def _remedy(name: str) -> str:
    return f"Pass {name}.loc[X.index] to match rows by index, or {name}.to_numpy() by position."
