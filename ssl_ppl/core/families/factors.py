"""Factor analysers: `x = loc + W z + noise`, with a few standard normal factors `z`."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float, Scalar

from ssl_ppl.core.families.base import Family, RowFormat, Scorer
from ssl_ppl.core.families.multivariate import invert_lower, log_diagonal
from ssl_ppl.core.families.normal import HALF_LOG_TWO_PI, residuals
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.runtime.numerics import rounded


class FactorNormal(dist.LowRankMultivariateNormal):
    """NumPyro's low-rank normal, but one noise variance may stand for all the columns."""

    pytree_data_fields = ("noise",)

    def __init__(self, loc: Array, cov_factor: Array, noise: Array) -> None:
        self.noise = noise
        cov_diag = jnp.broadcast_to(noise, (*noise.shape[:-1], loc.shape[-1]))
        super().__init__(loc, cov_factor, cov_diag)


class FactorMoments(NamedTuple):
    """Weighted sums over each column's observed cells, with the terms `a = (1, E[z | x])`.

    The errors `e = x - loc - W E[z | x]` are small, so a faint noise costs no accuracy.
    """

    squares: Float[Array, "component column"]  #: the sums of `e^2`
    cross: Float[Array, "component column term"]  #: of `e a`
    gram: Float[Array, "component #column term term"]  #: of `a a^T`
    uncertainty: Float[Array, "component #column factor factor"]  #: of `Cov[z | x]`
    factors: Float[Array, "component term term"]  #: of `E[(1, z) (1, z)^T | x]`, over all rows

    @property
    def mass(self) -> Float[Array, "component column"]:
        return jnp.broadcast_to(self.gram[..., 0, 0], self.squares.shape)


class LowRankNormal(Family[FactorMoments]):
    """The factors are latent, like the component, so no matrix of columns by columns is formed."""

    loc: Float[Array, "#component #column"]
    loadings: Float[Array, "#component column factor"]
    noise: Float[Array, "#component #column"]  #: variances

    def expected(self, statistics: FactorMoments, anchor: Self) -> Scalar:
        squares = self.squares(statistics, anchor)
        return -jnp.sum(squares / self.noise + statistics.mass * jnp.log(self.noise)) / 2

    def squares(self, moments: FactorMoments, anchor: Self) -> Float[Array, "component column"]:
        """`sum_i r_ik E[(x_ij - loc_kj - W_kj z)^2]`."""
        shift, W = self._coefficients - anchor._coefficients, self._coefficients[..., 1:]
        moved = (shift * (_times(moments.gram, shift) - 2 * moments.cross)).sum(-1)
        return moments.squares + moved + (W * _times(moments.uncertainty, W)).sum(-1)

    def regression(self, moments: FactorMoments, anchor: Self) -> tuple[Array, Array]:
        """The slope and the precision of `expected` in each column's `(loc, loadings)`."""
        uncertainty = _with_constant(moments.uncertainty)
        slope = moments.cross - _times(moments.gram, self._coefficients - anchor._coefficients)
        slope -= _times(uncertainty, self._coefficients)
        noise = jnp.broadcast_to(self.noise, self.shape)[..., None]
        return slope / noise, (moments.gram + uncertainty) / noise[..., None]

    @property
    def _coefficients(self) -> Float[Array, "component column term"]:
        loadings = jnp.broadcast_to(self.loadings, (*self.shape, self.loadings.shape[-1]))
        return jnp.concatenate([jnp.broadcast_to(self.loc, self.shape)[..., None], loadings], -1)

    def scorer(self, layout: RowFormat) -> Scorer[FactorMoments]:
        loc, W = self._coefficients[..., 0], rounded(self._coefficients[..., 1:], layout.dtype)
        precision = rounded(jnp.broadcast_to(1 / self.noise, self.shape), layout.dtype)
        normaliser = HALF_LOG_TWO_PI - jnp.log(precision) / 2
        scaled, rank = W * precision[..., None], W.shape[-1]

        def cast(x: Array) -> Array:
            return x.astype(layout.dtype)

        def energy(e: Array, z: Array) -> Array:
            return ((e * e * cast(precision)[..., None]).sum(1) + (z * z).sum(1)) / 2

        def posterior(information: Array) -> tuple[Array, Array]:
            """`Cov[z | x] = (I + W^T noise^-1 W)^-1`, and half its log determinant."""
            inverse = invert_lower(jnp.linalg.cholesky(jnp.eye(rank) + information))
            return inverse.mT @ inverse, log_diagonal(inverse)

        def products(e: Array, a: Array, r: Array) -> tuple[Array, Array, Array]:
            weighted = (a * r[:, None]).mT
            return (e * e * r[:, None]).sum(2), e @ weighted, a @ weighted

        def score_complete(block: Block) -> Scored:
            u = residuals(block.dense().x, loc)
            z = cast(covariance @ scaled.mT) @ u
            e = u - cast(W) @ z
            return -energy(e, z), lambda r: products(e, _terms(z), r)

        def finish(sums: tuple[Array, Array, Array], count: Array) -> FactorMoments:
            squares, cross, gram = sums
            uncertainty = count[:, None, None] * covariance
            factors = gram + _with_constant(uncertainty)
            return FactorMoments(squares, cross, gram[:, None], uncertainty[:, None], factors)

        def score_incomplete(block: Block) -> Scored:
            """With missing cells, the factors of each row have a covariance of their own."""
            x, seen = block.dense()
            assert seen is not None
            u = residuals(x, loc) * seen
            own, log_root = posterior(jnp.einsum("kjp,kjq,jb->kbpq", scaled, W, seen))
            z = cast(jnp.einsum("kbpq,kqb->kpb", own, scaled.mT @ u))
            e, a = (u - cast(W) @ z) * seen, _terms(z)

            def collect(r: Array) -> FactorMoments:
                squares, cross, total = products(e, a, r)
                gram = jnp.einsum("kpb,kqb,jb->kjpq", a * r[:, None], a, seen)
                weighted = cast(own) * r[..., None, None]
                uncertainty = jnp.einsum("kbpq,jb->kjpq", weighted, seen)
                factors = total + _with_constant(weighted.sum(1))
                return FactorMoments(squares, cross, gram, uncertainty, factors)

            return log_root - energy(e, z) - normaliser @ seen, collect

        if layout.has_missing:
            width = 2 * loc.size + 4 * len(loc) * (rank + 1) ** 2
            return Scorer(jnp.zeros(len(loc)), score_incomplete, width)
        covariance, log_root = posterior(scaled.mT @ W)
        return Scorer(log_root - normaliser.sum(1), score_complete, 2 * loc.size, finish)


def _terms(z: Float[Array, "component factor row"]) -> Float[Array, "component term row"]:
    return jnp.concatenate([jnp.ones_like(z[:, :1]), z], 1)


def _with_constant(covariance: Array) -> Float[Array, "... term term"]:
    """Pad the covariance of `z` with zeros, which gives that of `(1, z)`."""
    return jnp.pad(covariance, [(0, 0)] * (covariance.ndim - 2) + [(1, 0), (1, 0)])


def _times(matrices: Array, vectors: Array) -> Array:
    """Multiply each column's vector by its matrix, which the columns may share."""
    if matrices.shape[1] == 1:
        return vectors @ matrices[:, 0]
    return (matrices * vectors[..., None, :]).sum(-1)
