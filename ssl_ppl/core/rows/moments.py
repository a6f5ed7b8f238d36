"""The centre and the spread of each column."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix, row_slices
from ssl_ppl.storage.forms import saved


@saved("dataset.summary")
class ColumnSummary(NamedTuple):
    """Weighted summaries of the training columns, ignoring missing cells."""

    mean: Any
    scale: Any  #: the standard deviation; a constant column borrows the typical one


def summarise(X: Matrix, weight: Floats, has_missing: bool) -> ColumnSummary:
    is_sparse = sparse.issparse(X)
    mean, variance = _of_sparse(X, weight) if is_sparse else _of_dense(X, weight, has_missing)
    scale = np.sqrt(np.maximum(variance, 0))
    varies = scale > 1e-13 * np.abs(mean)
    typical = np.median(scale[varies]) if varies.any() else 1.0
    return ColumnSummary(mean, np.where(varies, scale, typical))


def quantiles(X: Matrix, weight: Floats, shares: Iterable[float]) -> Floats:
    """Find the weighted quantiles `[share, column]` of a dense table. An empty column gives NaN."""
    order = np.argsort(X, 0)  # Missing cells go last.
    ordered = np.take_along_axis(X, order, 0).astype(float)
    mass = np.cumsum(np.where(np.isnan(ordered), 0, weight[order]), 0)
    ranks = [(mass < share * mass[-1]).sum(0) for share in shares]
    return np.take_along_axis(ordered, np.array(ranks), 0)


def extremes(X: Matrix) -> Floats:
    """Find the least and the greatest observed cell in each column of a dense table."""
    # NumPy reduces short rows slowly, so many are first laid end to end.
    fold = 128 if X.flags.c_contiguous and len(X) > 4096 else 1
    head, tail = np.split(X, [len(X) // fold * fold])
    folded = head.reshape(-1, fold * X.shape[1])
    ends = [
        end.reduce(np.vstack([end.reduce(folded).reshape(fold, -1), tail]))
        for end in (np.fmin, np.fmax)
    ]
    return np.array(ends, float)


def _of_dense(X: Matrix, weights: Floats, has_missing: bool) -> tuple[Floats, Floats]:
    # Moments about a value of the column itself lose nothing to a large offset.
    origin = np.nan_to_num(np.fmax.reduce(X[:256], 0).astype(float))
    count, first, second = np.zeros((3, X.shape[1]))
    for rows in row_slices(X):
        weight, x = np.ascontiguousarray(weights[rows]), X[rows] - origin
        if has_missing:
            count += weight @ ~np.isnan(x)
            x[np.isnan(x)] = 0
        else:
            count += weight.sum()
        first += weight @ x
        second += weight @ np.square(x, out=x)
    count[count == 0] = 1
    return origin + first / count, second / count - (first / count) ** 2


def _of_sparse(X: Matrix, weight: Floats) -> tuple[Floats, Floats]:
    share, X = weight / weight.sum(), X.astype(float, copy=False)
    mean = share @ X
    variance = share @ X.power(2) - mean**2
    return mean, np.where(variance > 1e-13 * mean**2, variance, 0)
