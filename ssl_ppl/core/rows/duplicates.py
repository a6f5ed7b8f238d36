"""Find the rows that repeat, and merge them into weighted rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ssl_ppl.core.arrays import Indices, Matrix, row_slices
from ssl_ppl.core.rows.dataset import Dataset

_SORTED_UP_TO = 10_000  # A table with more distinct rows keeps its order, which spares a copy.
#: Saved fits hold the hashes of their rows, so this can never change or follow the fit's seed.
_HASH_SEED = 0


def row_hashes(X: Matrix) -> NDArray[np.uint64]:
    """Hash each row to 64 bits, which are the same whether the row is dense or sparse."""
    rng = np.random.default_rng(_HASH_SEED)
    salt = rng.integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1)
    if sparse.issparse(X):
        totals = np.cumsum(np.r_[np.uint64(0), _scramble(X.data, salt[X.indices])])
        return np.diff(totals[X.indptr])
    return np.concatenate([_scramble(X[rows], salt).sum(1) for rows in row_slices(X)])


def merge_duplicates(dataset: Dataset) -> tuple[Dataset, Indices]:
    """Merge rows with the same cells and label into one weighted row, and say where each went.

    Rows of weight zero go to -1. Small tables also get an order that depends on their content
    alone. So repeating, weighting or shuffling rows cannot change what is learned from them.
    The result's `pool` is merged by the cells alone, so that a new label leaves it as it was.
    """
    if dataset.extras:  # They may tell equal rows apart, or refer to rows by position.
        return dataset, np.arange(len(dataset))
    labels: Matrix = (dataset.y + 1)[:, None] if dataset.soft is None else dataset.soft
    if dataset.target is not None:
        labels = np.column_stack([labels, np.nan_to_num(dataset.target)])
    cells = row_hashes(dataset.X)
    distinct, destination = _grouped(dataset, cells * np.uint64(3) + row_hashes(labels))
    distinct.cached("pool", lambda: _grouped(dataset.without_labels(), cells)[0])
    return distinct, destination


def _grouped(dataset: Dataset, keys: NDArray[np.uint64]) -> tuple[Dataset, Indices]:
    present = np.flatnonzero(dataset.weight)
    _, first, group = np.unique(keys[present], return_index=True, return_inverse=True)
    if len(first) > _SORTED_UP_TO:
        if len(first) == len(dataset):
            return dataset, present
        first, group = np.sort(first), np.argsort(np.argsort(first))[group]
    destination = np.full(len(dataset), -1)
    destination[present] = group
    weight = np.bincount(group, dataset.weight[present]).astype(float)
    return replace(dataset[present[first]], weight=weight), destination


def _scramble(cells: Matrix, salt: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix the bits of each cell. A zero gives zero, so that sparse rows can skip theirs."""
    bits = (cells.astype(np.float64) + 0.0).view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= salt
    return bits
