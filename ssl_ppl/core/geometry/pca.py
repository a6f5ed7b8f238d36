"""Principal component analysis of weighted rows, dense or sparse."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix


def principal_axes(X: Matrix, weight: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """Up to `size` axes `[column, axis]`, the mean along each, and the variance, largest first."""
    share, subspace = weight / weight.sum(), None
    if sparse.issparse(X) or X.shape[1] > 1024:
        from sklearn.utils.extmath import randomized_svd

        scaled = (sparse.diags_array(np.sqrt(share)) @ X).astype(np.float32)
        subspace = randomized_svd(scaled, min(size + 1, *X.shape), n_iter=4, random_state=0)[2].T
        X = X @ subspace
    mean = share @ X
    centred = (X - mean) * np.sqrt(share)[:, None]
    variance, axes = np.linalg.eigh(centred.T @ centred)
    kept = np.flatnonzero(variance >= 1e-9 * variance[-1])[::-1][:size] if variance[-1] > 0 else [0]
    axes, variance = axes[:, kept], np.maximum(variance[kept], 1e-30)
    return axes if subspace is None else subspace @ axes, mean @ axes, variance
