"""Find the categories among a table's columns: flags, one-hot runs, and columns of few values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ssl_ppl.core.arrays import Floats, Indices, Mask, Matrix
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.models.parts import POOL_SAMPLE, Dataset, saved

_MOST_LEVELS, _LEAST_REPEATS = 10, 4
_WIDEST_SPARSE = 1024  # A wider sparse table holds words.
#: Flags are one category if they are never on together, but by chance would be in this many rows.
_LEAST_EXPECTED_OVERLAPS = 3


@saved("state.category")
@dataclass(frozen=True)
class CategoricalColumns:
    """One categorical variable: a column of a few values, or one indicator for each level."""

    columns: tuple[int, ...]
    levels: tuple[tuple[float, ...], ...]  #: the cells that each level has in those columns

    @property
    def size(self) -> int:
        return max(len(self.levels), 2)

    def codes(self, X: Matrix) -> Indices:
        """Read each row's level, or `size` if it is unknown. A new number takes the nearest."""
        cells, levels = dense(X[:, list(self.columns)]), np.array(self.levels)
        if len(self.columns) == 1:
            nearest = np.searchsorted((levels[1:, 0] + levels[:-1, 0]) / 2, cells[:, 0])
            return np.where(np.isnan(cells[:, 0]), self.size, nearest)
        low, step = levels.min(0), np.ptp(levels, 0)
        is_on, is_off = cells > low + 0.999 * step, cells < low + 0.001 * step
        # The level with no indicator of its own, if there is one, comes last.
        otherwise = np.where(is_off.all(1), len(self.columns), self.size)
        return np.where(is_on.any(1), is_on.argmax(1), otherwise)


def find_categories(dataset: Dataset) -> tuple[CategoricalColumns, ...]:
    """Find the categories from a sample of the cells alone, so that arrays and frames agree.

    A constant column counts as a category only if the table has others.
    """
    if dataset.is_sparse and dataset.num_features > _WIDEST_SPARSE:
        return ()
    rows, _ = dataset.pool.sample(POOL_SAMPLE)
    X = dense(rows.X[rows.weight > 0]).astype(float)
    values = _few_values(X, max(float(rows.weight.sum()), len(X)))
    if all(len(own) == 1 for own in values.values()):
        return ()
    flags = np.array([j for j, own in values.items() if len(own) == 2], int)
    low, high = np.reshape([values[j] for j in flags], (-1, 2)).T
    found = []
    for run in _indicator_runs((X[:, flags] == high).T):
        levels = np.where(np.eye(len(run) + 1, len(run)), high[run], low[run])
        has_reference = (X[:, flags[run]] == low[run]).all(1).any()
        found.append(_category(flags[run], levels if has_reference else levels[:-1]))
    others = real_columns(dataset, found)
    found += [_category([j], values[j][:, None]) for j in others if j in values]
    return tuple(sorted(found, key=lambda category: category.columns))


def real_columns(dataset: Dataset, categories: Sequence[CategoricalColumns]) -> list[int]:
    """List the columns that belong to none of the categories."""
    taken = {j for category in categories for j in category.columns}
    return [j for j in range(dataset.num_features) if j not in taken]


def _category(columns: Iterable[int], levels: Floats) -> CategoricalColumns:
    return CategoricalColumns(tuple(map(int, columns)), tuple(map(tuple, levels.tolist())))


def _few_values(X: Floats, num_rows: float) -> dict[int, Floats]:
    """Find the columns in which a few values repeat, and give each one's values."""
    ordered = np.sort(X, 0)  # Missing cells go last.
    is_new = np.vstack([~np.isnan(ordered[0]), ordered[1:] > ordered[:-1]])
    counts, filled = is_new.sum(0), num_rows * np.mean(~np.isnan(X), 0)
    few = (counts > 0) & (counts <= np.minimum(_MOST_LEVELS, filled / _LEAST_REPEATS))
    return {int(j): ordered[is_new[:, j], j] for j in np.flatnonzero(few)}


def _indicator_runs(is_on: Mask) -> Iterator[Indices]:
    """Yield runs of adjacent flags `[flag, row]` that exclude each other, and not by chance."""
    counts = is_on.sum(1)

    def expected_overlaps(run: Indices) -> float:
        return (counts[run].sum() ** 2 - (counts[run] ** 2).sum()) / (2 * is_on.shape[1])

    is_free = np.ones(len(is_on), bool)
    runs = (_longest_run(is_on, start) for start in range(len(is_on)))
    for run in sorted(runs, key=expected_overlaps, reverse=True):
        if expected_overlaps(run := run[is_free[run]]) >= _LEAST_EXPECTED_OVERLAPS:
            is_free[run] = False
            yield run


def _longest_run(is_on: Mask, start: int) -> Indices:
    covered, stop = is_on[start], start + 1
    while stop < len(is_on) and not (covered & is_on[stop]).any():
        covered, stop = covered | is_on[stop], stop + 1
    return np.arange(start, stop)
