"""Two fast ways to score rows under full covariances, about one centre for all components.

Each takes the whiteners `L^-1` and the means relative to that centre, and gives moments about the
centre. Coefficients are rounded to the rows' precision before they are normalised, so that rounding
only nudges the parameters.
"""

from functools import reduce
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from ssl_ppl.core.families.base import RowFormat, Scorer
from ssl_ppl.core.families.normal import HALF_LOG_TWO_PI, CentredMoments
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.runtime.numerics import rounded


def by_products(whiten: Array, offset: Array, layout: RowFormat) -> Scorer[CentredMoments]:
    """With few columns, score by one matrix product with `x` and all the products of its cells.

    The pairs `x_i x_(i + s)`, for cyclic shifts `s` up to half way round, cover those products.
    """
    count, d = offset.shape
    shift, i = np.indices((d // 2 + 1, d))
    j = (i + shift) % d
    precision = whiten.mT @ whiten
    slopes = rounded((precision @ offset[..., None])[..., 0], layout.dtype)
    precision = rounded((precision + precision.mT) / 2, layout.dtype)
    quadratic = -precision[:, i, j] * np.where((shift == 0) | (2 * shift == d), 0.5, 1)
    eta = jnp.hstack([slopes, quadratic.reshape(count, -1)]).astype(layout.dtype)
    place = np.zeros((d, d), int)  # where each product lies among the features
    place[i, j] = place[j, i] = d + d * shift + i

    def score(block: Block) -> Scored:
        x = layout.centred(block.dense().x)
        twice = jnp.concatenate([x, x])
        T = jnp.concatenate([x, *(x * twice[s : s + d] for s in range(len(shift)))])
        return eta @ T, lambda r: jnp.einsum("kb,jb->kj", r, T)

    root = jnp.linalg.cholesky(precision)
    bias = _bias(root, solve_triangular(root, slopes[..., None], lower=True)[..., 0])
    return Scorer(bias, score, eta.shape[1], lambda s, n: CentredMoments(n, s[:, :d], s[:, place]))


def by_bands(whiten: Array, offset: Array, layout: RowFormat) -> Scorer[CentredMoments]:
    """With many columns, whiten the rows and sum their products in bands of the lower triangle."""
    (count, d), dtype = offset.shape, layout.dtype
    bands = [slice(*ends) for ends in pairwise(np.linspace(0, d, 3 if d < 64 else 5, dtype=int))]
    whiten = rounded(whiten, dtype)
    means = rounded((whiten @ offset[..., None])[..., 0], dtype)
    stacks = [whiten[:, band, : band.stop].reshape(-1, band.stop).astype(dtype) for band in bands]

    def score(block: Block) -> Scored:
        x = layout.centred(block.dense().x)

        def squares(stack: Array, band: slice) -> Array:
            z = (stack @ x[: band.stop]).reshape(count, -1, x.shape[1])
            return jnp.square(z - means[:, band, None].astype(dtype)).sum(1)

        def products(r: Array, band: slice) -> Array:
            weighted = (r[:, None] * x[band]).reshape(-1, x.shape[1])
            return jnp.einsum("ib,jb->ij", weighted, x[: band.stop])

        logits = -reduce(jnp.add, map(squares, stacks, bands, strict=True)) / 2
        return logits, lambda r: (r @ x.T, [products(r, band) for band in bands])

    def finish(sums: tuple[Array, list[Array]], mass: Array) -> CentredMoments:
        padded = (jnp.pad(part, [(0, 0), (0, d - part.shape[1])]) for part in sums[1])
        second = jnp.concatenate([part.reshape(count, -1, d) for part in padded], 1)
        return CentredMoments(mass, sums[0], jnp.tril(second) + jnp.tril(second, -1).mT)

    return Scorer(_bias(whiten, 0 * means), score, count * d // len(bands), finish)


def _bias(
    root: Float[Array, "component column column"], means: Float[Array, "component column"]
) -> Float[Array, " component"]:
    """The log density at the centre, from a triangular root of the precision and whitened means."""
    log_diagonal = jnp.log(jnp.diagonal(root, axis1=1, axis2=2))
    return (log_diagonal - means**2 / 2 - HALF_LOG_TWO_PI).sum(1)
