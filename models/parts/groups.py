"""Extras that put each row in a group, such as its task or its level of a coaching variable.

A coaching variable `z` is one that training rows may have and new rows lack.
"""

import numbers
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, HostArray, Indices
from ssl_ppl.core.labels.markers import BLANK_WORDS
from ssl_ppl.models.parts import Dataset, saved

COACH = "coach"
_MOST_NUMBERED_LEVELS, _MOST_LEVELS = 10, 64


@saved("state.partition")
@dataclass(frozen=True, eq=False)
class Partition:
    """Groups the rows by the levels of `z` or, if it is a quantity, by equally full ranges.

    Numbers are a quantity if they take more than ten values. Anything else names levels.
    """

    levels: list[str]
    cuts: Floats | None  #: the borders between the ranges, if `z` is a quantity

    @classmethod
    def of(cls, dataset: Dataset, num_ranges: int) -> Partition:
        z = quantity(dataset)
        if len(np.unique(z := z[~np.isnan(z)])) > _MOST_NUMBERED_LEVELS:
            return cls([], np.quantile(z, np.arange(1, num_ranges) / num_ranges))
        levels = distinct_names(_coach(dataset))
        if len(levels) > _MOST_LEVELS:
            raise ValueError(
                f"extras['coach'] has {len(levels):,} levels, and may have up to {_MOST_LEVELS}. "
                "Merge the rare ones, or give a quantity as numbers."
            )
        return cls(levels, None)

    @property
    def size(self) -> int:
        return max(len(self.levels), 1) if self.cuts is None else len(self.cuts) + 1

    def __call__(self, dataset: Dataset) -> Indices:
        """Find each row's group, or -1 where `z` is unknown."""
        if COACH not in dataset.extras:
            return np.full(len(dataset), -1, np.int32)
        if self.cuts is None:
            return codes(_coach(dataset), self.levels)
        z = quantity(dataset)
        return np.where(np.isnan(z), -1, np.searchsorted(self.cuts, z)).astype(np.int32)


def quantity(dataset: Dataset) -> Floats:
    """Read `z` as numbers, with NaN where it is unknown or no number."""
    return _numbers(_coach(dataset))


def responses(dataset: Dataset) -> Floats:
    """Read `z` as `[row, response]`, with NaN where it is unknown.

    Levels become indicators, and several columns get equal spreads.
    """
    z = dataset.extras.get(COACH)
    if isinstance(z, np.ndarray) and z.ndim == 2 and z.shape[1] > 1:
        z = _numbers(z.ravel()).reshape(z.shape)
        known = z[~np.isnan(z).any(1)]
        return z / np.where(np.ptp(known, 0) > 0, known.std(0), np.inf) if len(known) else z
    partition = Partition.of(dataset, 1)
    if partition.cuts is not None:
        return quantity(dataset)[:, None]
    level = partition(dataset)[:, None]
    return np.where(level < 0, np.nan, level == np.arange(partition.size))


def _numbers(z: HostArray) -> Floats:
    if z.dtype.kind not in "biuf":
        z = np.array([value if isinstance(value, numbers.Real) else np.nan for value in z])
    if np.isinf(z := z.astype(float)).any():
        raise ValueError("extras['coach'] holds infinity. Use NaN where it is unknown.")
    return z


def _coach(dataset: Dataset) -> HostArray:
    return required_extra(dataset, COACH, "a number or a level a row, NaN where it is unknown")


def required_extra(dataset: Dataset, name: str, meaning: str) -> HostArray:
    """Read the extra `name`, one value for each row. If it is absent, say its `meaning`."""
    if name not in dataset.extras:
        raise ValueError(f"This model needs extras={{{name!r}: ...}}: {meaning}.")
    values = dataset.extras[name]
    if sparse.issparse(values) or values.size != len(dataset):
        raise ValueError(
            f"extras[{name!r}] must be dense with one value a row, but it has shape {values.shape}."
        )
    return values.ravel()


def distinct_names(values: HostArray) -> list[str]:
    """List the names that occur, sorted and without blanks."""
    return sorted({name for name in map(_name, values) if name is not None})


def codes(values: HostArray, names: list[str]) -> Indices:
    """Find each value's place among `names`, or -1 for a blank or a new name."""
    place: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    return np.array([place.get(_name(value), -1) for value in values], np.int32)


def _name(value: object) -> str | None:
    """Spell a value, or give None for a blank. 3.0 is "3", as one NaN makes a column floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = str(value)
    return None if value is None or text == "NaT" or text.strip().lower() in BLANK_WORDS else text
