"""Weighted k-means from given or random seeds, for starts and landmarks. Dense or sparse rows."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.rows.dataset import Dataset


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


def relative_distances(X: Matrix, centres: Matrix) -> Floats:
    """The squared distance of each row to each centre, less the row's own squared norm."""
    products = inner_products(X, -2.0 * centres)
    products += squared_norms(centres)
    return products


def squared_distances(X: Matrix, centres: Matrix) -> Floats:
    squares = relative_distances(X, centres)
    squares += squared_norms(X)[:, None]
    return np.maximum(squares, 0, out=squares)
