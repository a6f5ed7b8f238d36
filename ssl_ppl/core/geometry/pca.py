"""Principal component analysis of weighted rows, dense or sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix

_WIDEST_EXACT = 1024  # A wider table is first projected on a subspace that a random search finds.


class PrincipalAxes(NamedTuple):
    """The directions in which rows vary most, the widest first."""

    axes: Floats  #: [column, axis]
    mean: Floats  #: the mean of the rows along each axis
    variance: Floats


def principal_axes(X: Matrix, weight: Floats, size: int, seed: int) -> PrincipalAxes:
    """Find up to `size` axes. Those along which the rows hardly vary are left out."""
    share, subspace = weight / weight.sum(), None
    if sparse.issparse(X) or X.shape[1] > _WIDEST_EXACT:
        scaled = (sparse.diags_array(np.sqrt(share)) @ X).astype(np.float32)
        X = X @ (subspace := leading_subspace(scaled, size + 1, seed))
    mean = share @ X
    centred = (X - mean) * np.sqrt(share)[:, None]
    variance, axes = np.linalg.eigh(centred.T @ centred)
    kept = np.flatnonzero(variance >= 1e-9 * variance[-1])[::-1][:size] if variance[-1] > 0 else [0]
    axes, variance = axes[:, kept], np.maximum(variance[kept], 1e-30)
    return PrincipalAxes(axes if subspace is None else subspace @ axes, mean @ axes, variance)


def leading_subspace(X: Matrix, size: int, seed: int) -> Floats:
    """Find up to `size` leading right singular vectors `[column, axis]` of uncentred rows."""
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(X, min(size, *X.shape), n_iter=4, random_state=seed % 2**32)[2].T
