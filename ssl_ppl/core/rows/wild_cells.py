"""Cells that lie so far from the rest of their column that they say nothing of it, such as -999.

One such cell would set its column's mean and scale, or claim a component of a mixture. It is told
from a long tail by the gap before it, and from a small cluster by having few values and no class.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ssl_ppl.core.arrays import Floats, Indices, Mask
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.moments import extremes, quantiles

#: For each column that held a wild cell, the least and the greatest value that is not wild.
type Fences = dict[int, tuple[float, float]]

_BULK = 0.8  # the share of a column that is never wild
# A gap is the ratio of two consecutive distances from the centre, and wild cells lie beyond one.
_LEAST_GAP, _MOST_GAP = 4, 10  # the gap that is needed after a short tail, and after a long one
_FEW_VALUES_GAP = 40  # It is added, divided by the number of distinct values that stay.
_MANY_WILD_GAP = 40  # It is added where more than a few values would go, as if in other units.
# "A few" wild values, and the most that there may be, are these shares of the rows, or five.
_WILD_SHARES, _FEW_VALUES = np.array([0.002, 0.05]), 5


def without_wild_cells(dataset: Dataset) -> tuple[Dataset, Fences]:
    """Make the table's wild cells missing, and give the fences that set them apart."""
    fences = dataset.cached("fences", lambda: _fences(dataset))
    if not fences:
        return dataset, fences
    rows = dataset.cached("without wild cells", lambda: within_fences(dataset, fences))
    rows.cached("pool", lambda: within_fences(dataset.pool, fences))
    return rows, fences


def within_fences(dataset: Dataset, fences: Fences | None) -> Dataset:
    """Make the cells beyond the fences missing or, in a sparse table, zero."""
    if not fences:
        return dataset
    low, high = bounds = np.full((2, dataset.num_features), [[-np.inf], [np.inf]])
    bounds[:, list(fences)] = np.transpose(list(fences.values()))
    if not dataset.is_sparse:
        is_wild = (low > dataset.X) | (high < dataset.X)
        return replace(dataset, X=np.where(is_wild, np.nan, dataset.X))
    X = dataset.X.copy()
    X.data[(X.data < low[X.indices]) | (X.data > high[X.indices])] = 0
    X.eliminate_zeros()
    return replace(dataset, X=X)


def _fences(dataset: Dataset) -> Fences:
    fences = {}
    suspects = _sparse_suspects if dataset.is_sparse else _dense_suspects
    for column, centre, spread, distance in suspects(dataset):
        if (radius := _radius(dataset, distance, spread)) is not None:
            fences[int(column)] = float(centre - radius), float(centre + radius)
    return fences


#: A column's number, its centre, the radius of its bulk, and each row's distance from the centre.
type _Suspect = tuple[int, float, float, Floats]


def _dense_suspects(dataset: Dataset) -> Iterator[_Suspect]:
    """Find the columns that reach far beyond their bulk, which is measured about the median."""
    rows, X = _sample(dataset), dataset.X
    (centre,) = quantiles(rows.X, rows.weight, [0.5])
    distance = np.abs(rows.X - centre)
    (spread,) = quantiles(distance, rows.weight, [_BULK])
    reach = np.abs(extremes(X) - centre).max(0)
    for j in _reaching_far(reach, spread, distance[:, spread == 0]):
        yield j, centre[j], spread[j], np.abs(X[:, j] - centre[j])


def _sparse_suspects(dataset: Dataset) -> Iterator[_Suspect]:
    """Find the columns that reach far from zero. Only one that is often filled has a bulk."""
    rows, X = _sample(dataset), dataset.X
    spread, reach = np.zeros((2, dataset.num_features))
    filled = np.flatnonzero(rows.weight @ (rows.X != 0) > (1 - _BULK) * rows.weight.sum())
    spread[filled] = quantiles(np.abs(rows.X[:, filled].toarray()), rows.weight, [_BULK])[0]
    np.maximum.at(reach, X.indices, np.abs(X.data.astype(float)))
    suspects = _reaching_far(reach, spread, np.abs(rows.X[:, spread == 0].data))
    columns = X[:, suspects].T.tocsr()
    for place, j in enumerate(suspects):
        yield j, 0.0, spread[j], np.abs(columns[[place]].toarray()[0].astype(float))


def _sample(dataset: Dataset) -> Dataset:
    return dataset.pool.sample(int(np.clip(2**19 // dataset.num_features, 256, 2048)))[0]


def _reaching_far(reach: Floats, spread: Floats, rare: Floats) -> Indices:
    """Pick the columns whose farthest cell lies many times their spread from the centre.

    Mostly constant columns have no spread, so the median of their `rare` departures, up to one,
    stands in for it.
    """
    rare = rare[rare > 0]
    unit = min(float(np.median(rare)), 1) if len(rare) else 1
    return np.flatnonzero(reach > np.where(spread, _LEAST_GAP * spread, _FEW_VALUES_GAP * unit))


def _radius(dataset: Dataset, distance: Floats, spread: float) -> float | None:
    """Find the distance from the centre beyond which cells are wild, or None if no cell is."""
    off_centre = dataset.weight[distance > 0].sum()
    steps = np.unique(distance[distance > 0])
    if len(steps) == 1 and off_centre <= 1:  # A lone cell in a constant column may be a flag.
        return _FEW_VALUES_GAP if steps[0] > _FEW_VALUES_GAP else None
    few, most = np.maximum(_FEW_VALUES, dataset.weight.sum() * _WILD_SHARES).astype(int)
    kept = np.arange(max(len(steps) - most, 1), len(steps))
    last = steps[kept - 1]
    tail = np.clip(2 * last / spread, _LEAST_GAP, _MOST_GAP) if spread else _MOST_GAP
    radii = last * (tail + _FEW_VALUES_GAP / kept + _MANY_WILD_GAP * (len(steps) - kept > few))
    for radius in radii[(steps[kept] > radii) & (last >= spread)]:
        is_far = distance > radius
        if 2 * dataset.weight[is_far].sum() <= off_centre and not _is_explained(dataset, is_far):
            return radius
    return None


def _is_explained(dataset: Dataset, is_far: Mask) -> bool:
    """Whether the labels set the far rows apart too: as a class, or by targets as far out."""
    labelled = np.flatnonzero(dataset.y >= 0)
    y, weight, far = dataset.y[labelled], dataset.weight[labelled], is_far[labelled]
    if not far.any():
        return False
    if dataset.target is not None:
        theirs, others = dataset.target[labelled][far], dataset.target[labelled][~far]
        return len(others) > 2 and bool(
            np.abs(theirs - np.median(others)).min() > 2 * np.ptp(others)
        )
    among_far, overall = np.bincount(y, weight * far), np.bincount(y, weight)
    is_class = among_far > 0.7 * np.maximum(overall, among_far.sum())
    return bool(is_class.any() and dataset.weight[is_far].sum() > 1)
