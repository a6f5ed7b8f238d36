"""Two fast ways to score rows under full covariances, about one centre for all components.

Each takes the whiteners `L^-1` and the means relative to that centre. It gives the log
normalisers; a function from centred rows to their logits and a collector; and a function from the
collected sums to the second moments. Coefficients are rounded to the rows' precision before they
are normalised, so that rounding only nudges the parameters.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from ssl_ppl.core.rows.blocks import Collect
from ssl_ppl.core.runtime.numerics import rounded


class Quadratic(NamedTuple):
    bias: Array
    score: Callable[[Array], tuple[Array, Collect]]
    moments: Callable[[Any], tuple[Array, Array]]  #: the first and the second
    width: int


def by_products(whiten: Array, offset: Array, dtype: Any) -> Quadratic:
    """For few columns: the logits are linear in `x_i x_(i + s)`, for shifts `s` up to half way."""
    count, d = offset.shape
    shift, i = np.indices((d // 2 + 1, d))
    j = (i + shift) % d
    precision = whiten.mT @ whiten
    slopes = rounded((precision @ offset[..., None])[..., 0], dtype)
    precision = rounded((precision + precision.mT) / 2, dtype)
    quadratic = -precision[:, i, j] * np.where((shift == 0) | (2 * shift == d), 0.5, 1)
    eta = jnp.hstack([slopes, quadratic.reshape(count, -1)]).astype(dtype)
    place = np.zeros((d, d), int)
    place[i, j] = place[j, i] = d + d * shift + i

    def score(x: Array) -> tuple[Array, Collect]:
        twice = jnp.concatenate([x, x])
        T = jnp.concatenate([x, *(x * twice[s : s + d] for s in range(len(shift)))])
        return eta @ T, lambda r: jnp.einsum("kb,jb->kj", r, T)

    root = jnp.linalg.cholesky(precision)
    means = solve_triangular(root, slopes[..., None], lower=True)[..., 0]
    return Quadratic(_bias(root, means), score, lambda s: (s[:, :d], s[:, place]), eta.shape[1])


def by_bands(whiten: Array, offset: Array, dtype: Any) -> Quadratic:
    """For many columns: whiten, and sum products, over bands of the lower triangle alone."""
    count, d = offset.shape
    bands = [slice(*ends) for ends in pairwise(np.linspace(0, d, 3 if d < 64 else 5, dtype=int))]
    whiten = rounded(whiten, dtype)
    means = rounded((whiten @ offset[..., None])[..., 0], dtype)
    stacks = [whiten[:, band, : band.stop].reshape(-1, band.stop).astype(dtype) for band in bands]

    def score(x: Array) -> tuple[Array, Collect]:
        def squares(stack: Array, band: slice) -> Array:
            z = (stack @ x[: band.stop]).reshape(count, -1, x.shape[1])
            return jnp.square(z - means[:, band, None].astype(dtype)).sum(1)

        def products(r: Array, band: slice) -> Array:
            weighted = (r[:, None] * x[band]).reshape(-1, x.shape[1])
            return jnp.einsum("ib,jb->ij", weighted, x[: band.stop])

        logits = -sum(map(squares, stacks, bands)) / 2
        return logits, lambda r: (r @ x.T, [products(r, band) for band in bands])  # type: ignore[return-value]

    def moments(sums: Any) -> tuple[Array, Array]:
        padded = (jnp.pad(part, [(0, 0), (0, d - part.shape[1])]) for part in sums[1])
        second = jnp.concatenate([part.reshape(count, -1, d) for part in padded], 1)
        return sums[0], jnp.tril(second) + jnp.tril(second, -1).mT

    return Quadratic(_bias(whiten, 0 * means), score, moments, count * d // len(bands))


def _bias(root: Array, means: Array) -> Array:
    log_diagonal = jnp.log(jnp.diagonal(root, axis1=1, axis2=2))
    return (log_diagonal - (means**2 + np.log(2 * np.pi)) / 2).sum(1)
