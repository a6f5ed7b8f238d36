"""Weighted k-means on dense or sparse rows, which gives starts and landmarks."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.geometry.distances import dense, relative_distances, squared_norms


def nearest_centre(X: Matrix, centres: Floats) -> Indices:
    """Give each row its nearest centre. The rows are a bounded sample, so the host does this."""
    step = X.shape[0] if sparse.issparse(X) else max(1, 2**18 // len(centres))
    parts = (X[start : start + step] for start in range(0, X.shape[0], step))
    return np.concatenate([relative_distances(part, centres).argmin(1) for part in parts])


def group_means(X: Matrix, weight: Floats, group: Indices, count: int) -> tuple[Floats, Floats]:
    """Give the mean row and the total weight of each group. Rows of group -1 are left out."""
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
    nearest = relative_distances(X, centres).min(1, initial=4 * norms.max()) + norms
    seeds = list(centres)
    while len(seeds) < count:
        odds = np.maximum(nearest, 0) * weight + 1e-300
        trials = dense(X[rng.choice(len(weight), 4, p=odds / odds.sum())])
        after = np.minimum(nearest[:, None], relative_distances(X, trials) + norms[:, None])
        best = np.argmin(weight @ after)
        seeds.append(trials[best])
        nearest = after[:, best]
    return np.array(seeds)


def clustered(
    X: Matrix, weight: Floats, count: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Run k-means from spread-out seeds, and give each row's cluster and the centres."""
    return lloyd(X, weight, spread_seeds(X, weight, X[:0], count, rng))


def lloyd(X: Matrix, weight: Floats, centres: Floats, steps: int = 8) -> tuple[Indices, Floats]:
    """Run a few rounds of k-means, and give each row's cluster and the centres."""
    for _ in range(steps):
        cluster = nearest_centre(X, centres)
        means, totals = group_means(X, weight, cluster, len(centres))
        centres = np.where(totals[:, None] > 0, means, centres).astype(centres.dtype)
    return cluster, centres
