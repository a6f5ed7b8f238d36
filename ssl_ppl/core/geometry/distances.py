"""Lengths, inner products and distances of rows, whether dense, sparse or on the device."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.rowwise import namespace, rowwise


def dense(X: Matrix) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def comparable_rows(dataset: Dataset) -> Matrix:
    """Standardise dense rows, or scale sparse ones to length one, so that distances make sense."""
    if dataset.is_sparse:
        return unit_rows(dataset.X.astype(float))
    Z = (dataset.X - dataset.summary.mean) / dataset.summary.scale
    return np.nan_to_num(Z, copy=False) if dataset.has_missing else Z


def unit_rows(X: Matrix) -> Matrix:
    """Scale each row to length one. A row of zeros stays as it is."""
    scale = namespace(X).maximum(squared_norms(X), 1e-300) ** -0.5
    if not sparse.issparse(X):
        return X * scale[:, None]
    return sparse.csr_array(
        (X.data * np.repeat(scale, np.diff(X.indptr)), X.indices, X.indptr), X.shape
    )


def squared_norms(X: Matrix) -> Floats:
    return X.power(2).sum(1) if sparse.issparse(X) else namespace(X).einsum("ij,ij->i", X, X)


def relative_distances(X: Matrix, centres: Matrix) -> Floats:
    """Give the squared distance of each row to each centre, less the row's own squared length.

    That is enough to rank the centres.
    """
    products = dense(X @ (-2.0 * centres).T)
    products += squared_norms(centres)
    return products


def squared_distances(X: Matrix, centres: Matrix) -> Floats:
    squares = relative_distances(X, centres)
    squares += squared_norms(X)[:, None]
    return namespace(squares).maximum(squares, 0)


@rowwise()
def affine(X: Matrix, slopes: Matrix, offset: Floats | float) -> Floats:
    """Compute `X @ slopes - offset`. A number or vector of `slopes` scales the columns."""
    return dense(X @ slopes if np.ndim(slopes) == 2 else X * slopes) - offset
