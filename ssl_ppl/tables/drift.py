"""Whether the cells of a column still look like those of the fit.

Each test counts the cells of an unusual kind. It fires only if they are far more than chance
allows, so that a few rows, or the rows of one class, raise no alarm.
"""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from ssl_ppl.core.arrays import Floats, Mask
from ssl_ppl.storage.forms import saved

BLANK = "is blank in every row"
_FALSE_ALARMS, _MOST_NAMED = 1e-5, 10
#: This is under a half, because other units may move only one of two classes out of the range.
_MANY = 0.4


class DriftWarning(UserWarning):
    """Some columns no longer look like those of the fit. `changes` says how, by column."""

    def __init__(self, changes: Mapping[str, str]) -> None:
        super().__init__(changes)
        self.changes = dict(changes)

    def __str__(self) -> str:
        named = [f"{name!r} {change}" for name, change in self.changes.items()]
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED:,} more"]
        return (
            f"Some columns are unlike those of the fit, so the predictions may be wrong: "
            f"{'; '.join(named)}. Check their units and spelling, or fit again."
        )


def warn_of_drift(changes: Mapping[str, str]) -> None:
    """Warn of any `changes`, pointing at the line from which the user called the library."""
    if changes:
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith("ssl_ppl."):
            frame, level = frame.f_back, level + 1
        warnings.warn(DriftWarning(changes), stacklevel=level)


@saved("columns.range")
class UsualRange(NamedTuple):
    """Where a column's numbers lay at the fit, zeros apart."""

    low: float
    high: float
    small: float  #: a magnitude that few of them are under
    size: int  #: how many they were
    has_zeros: bool
    blank: float  #: the share of blank cells to allow for

    @classmethod
    def of(cls, values: Floats) -> Self:
        filled = values[np.isfinite(values)]
        blank = share_to_allow(len(values) - len(filled), len(values))
        ordered = np.sort(filled[filled != 0])
        if not (count := len(ordered)):
            return cls(-np.inf, np.inf, 0.0, 0, True, blank)
        wild = min(count // 50, 2)  # So many cells at each end do not widen the range.
        low, high = ordered[[wild, -1 - wild]].tolist()
        small = float(np.partition(abs(ordered), count // 50)[count // 50])
        return cls(low, high, small, count, count < len(filled), blank)


@saved("columns.shares")
class UsualShares(NamedTuple):
    """The shares of odd cells to allow for in a column of categories or of text."""

    blank: float
    unknown: float  #: of filled cells that hold a new level, or no known word


def changed_ranges(usual: Sequence[UsualRange], values: Floats) -> dict[int, str]:
    """Say how each column of `values` has left its `usual` range, by the column's position."""
    low, high, small, size, has_zeros, blank = np.array(usual).T
    is_blank = np.isnan(values)
    counted = ~is_blank & ((values != 0) | (has_zeros == 0))
    margin = 0.1 * (high - low)
    is_far = (values < low - margin) | (values > high + margin)
    is_odd = counted & (is_far | (abs(values) < small / 2))
    chance = 0.04 + 10 / (size + 1)
    changes = {}
    for i in np.flatnonzero(are_many(is_odd.sum(0), counted.sum(0), chance)).tolist():
        now, before = values[counted[:, i], i], f"from {low[i]:.4g} to {high[i]:.4g}"
        changes[i] = f"runs from {now.min():.4g} to {now.max():.4g}, where it ran {before}"
    emptied = has_gone_blank(is_blank.sum(0), len(values), blank)
    return changes | dict.fromkeys(np.flatnonzero(emptied).tolist(), BLANK)


def share_to_allow(count: int, total: int) -> float:
    """Estimate, on the high side, the share of a kind of cell of which the fit saw `count`."""
    return (count + 3) / (total + 3)


def has_gone_blank(count: ArrayLike, total: int, usual: ArrayLike) -> Mask:
    """Whether all cells are blank. A column that was often blank may be so in a whole class."""
    return are_many(count, total, usual, least=1.0) & (np.asarray(usual) < _MANY)


def are_many(count: ArrayLike, total: ArrayLike, chance: ArrayLike, least: float = _MANY) -> Mask:
    """Whether `count` of `total` is a share of `least` or more, and too many for `chance`."""
    count, total = np.asarray(count), np.asarray(total)
    as_many_or_more = bdtrc(count - 1, total, np.minimum(chance, 1))
    return (count >= np.maximum(least * total, 1)) & (as_many_or_more < _FALSE_ALARMS)
