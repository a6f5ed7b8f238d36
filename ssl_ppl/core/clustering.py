"""Weighted k-means from given or random seeds, for starts and landmarks. Dense or sparse rows."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.dataset import Dataset


def dense(X: Matrix) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def comparable_rows(dataset: Dataset) -> Matrix:
    """Rows on which Euclidean distance makes sense: standardised, or of unit length if sparse."""
    if dataset.is_sparse:
        return unit_rows(dataset.X.astype(float))
    Z = (dataset.X - dataset.summary.mean) / dataset.summary.scale
    return np.nan_to_num(Z, copy=False) if dataset.has_missing else Z


def unit_rows(X: Matrix) -> Matrix:
    """Rows scaled to length one."""
    scale = np.maximum(squared_norms(X), 1e-300) ** -0.5
    if not sparse.issparse(X):
        return X * scale[:, None]
    return sparse.csr_array(
        (X.data * np.repeat(scale, np.diff(X.indptr)), X.indices, X.indptr), X.shape
    )


def squared_norms(X: Matrix) -> Floats:
    return X.power(2).sum(1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def inner_products(A: Matrix, B: Matrix) -> Floats:
    """Of each row of `A` with each row of `B`, as a dense array."""
    return dense(A @ B.T)


def remoteness(X: Matrix, centres: Matrix) -> Floats:
    """The squared distance of each row to each centre, less the row's own squared norm."""
    products = inner_products(X, -2.0 * centres)
    products += squared_norms(centres)
    return products


def squared_distances(X: Matrix, centres: Matrix) -> Floats:
    squares = remoteness(X, centres)
    squares += squared_norms(X)[:, None]
    return np.maximum(squares, 0, out=squares)


def nearest_centre(X: Matrix, centres: Floats) -> Indices:
    step = max(1, 2**18 // len(centres)) if not sparse.issparse(X) else X.shape[0]
    parts = (X[start : start + step] for start in range(0, X.shape[0], step))
    return np.concatenate([remoteness(part, centres).argmin(1) for part in parts])


def group_means(X: Matrix, weight: Floats, group: Indices, count: int) -> tuple[Floats, Floats]:
    """The mean row and the total weight of each group. Rows of group -1 are left out."""
    rows = np.flatnonzero(group >= 0)
    members = sparse.csr_array((weight[rows], (group[rows], rows)), (count, len(group)))
    sums, totals = dense(members @ X), members.sum(1)
    return sums / np.maximum(totals, 1e-300)[:, None], totals


def spread_seeds(
    X: Matrix, weight: Floats, centres: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Add seeds to `centres`, up to `count`, by greedy k-means++."""
    if len(centres) == count:
        return centres
    norms = squared_norms(X)
    nearest = remoteness(X, centres).min(1, initial=4 * norms.max()) + norms
    seeds = list(centres)
    while len(seeds) < count:
        odds = np.maximum(nearest, 0) * weight + 1e-300
        trials = dense(X[rng.choice(len(weight), 4, p=odds / odds.sum())])
        after = np.minimum(nearest[:, None], remoteness(X, trials) + norms[:, None])
        best = np.argmin(weight @ after)
        seeds.append(trials[best])
        nearest = after[:, best]
    return np.array(seeds)


def lloyd(X: Matrix, weight: Floats, centres: Floats, steps: int = 8) -> tuple[Indices, Floats]:
    """Each row's cluster, and the centres, after a few rounds of k-means."""
    for _ in range(steps):
        cluster = nearest_centre(X, centres)
        means, totals = group_means(X, weight, cluster, len(centres))
        centres = np.where(totals[:, None] > 0, means, centres).astype(centres.dtype)
    return cluster, centres
