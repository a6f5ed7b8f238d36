"""Gaussian components with a tied or a full covariance."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from ssl_ppl.core.families import quadratic
from ssl_ppl.core.families.base import Family, RowFormat, Scorer, on_dense_blocks
from ssl_ppl.core.families.normal import HALF_LOG_TWO_PI, CentredMoments, cancels, residuals
from ssl_ppl.core.rows.blocks import Collect
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.numerics import rounded


def invert_lower(tril: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(tril.shape[-1], dtype=tril.dtype), tril.shape)
    return solve_triangular(tril, identity, lower=True)


def log_diagonal(tril: Array) -> Array:
    return jnp.log(jnp.diagonal(tril, axis1=-2, axis2=-1)).sum(-1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MultivariateNormal(Family):
    """With care, rows are whitened, `z = L^-1 (x - loc)`, so collinear columns cost no accuracy.

    The second moments have the shape of `scale_tril`: a tied covariance pools them.
    """

    loc: Float[Array, "#component column"]
    scale_tril: Float[Array, "#component column column"]
    shape: tuple[int, int] = static()

    @property
    def is_tied(self) -> bool:
        return len(self.scale_tril) == 1

    def scorer(self, layout: RowFormat) -> Scorer:
        if layout.has_missing:
            return self._conditional_moments(layout)
        if layout.own_centres:
            return on_dense_blocks(self._own_centres, layout)
        return on_dense_blocks(
            self._shared_whitener if self.is_tied else self._shared_centre, layout
        )

    def needs_own_centres(self, layout: RowFormat) -> Array:
        whiten, offset = invert_lower(self.scale_tril), self.loc - layout.centre
        if self.is_tied:
            return cancels(offset @ whiten[0].T, layout)
        # The size of the terms in a row's quadratic form, which collinear columns also inflate.
        squares = offset**2 + jnp.square(self.scale_tril).sum(2)
        return cancels(jnp.sqrt(squares * jnp.square(whiten).sum(1)), layout)

    def expected(self, statistics: CentredMoments, anchor: Self) -> Array:
        whiten = invert_lower(self.scale_tril)
        squares = jnp.sum(whiten @ self.scatter(statistics, anchor) * whiten)
        return -squares / 2 - jnp.sum(statistics.mass * log_diagonal(self.scale_tril))

    def scatter(self, moments: CentredMoments, anchor: Self) -> Array:
        """`sum_i r_ik (x_i - loc_k)(x_i - loc_k)^T`."""
        return self._shifted(moments, jnp.broadcast_to(self.loc - anchor.loc, self.shape)).second

    def _shifted(self, moments: CentredMoments, shift: Array) -> CentredMoments:
        """The same moments about points `shift` further on."""
        first = moments.first - moments.mass[:, None] * shift
        cross = self._outer(shift[..., None], (moments.first + first)[..., None] / 2)
        return CentredMoments(moments.mass, first, moments.second - cross - cross.mT)

    def _outer(self, a: Array, b: Array) -> Array:
        """Sum outer products over the last axis, and over components too when tied."""
        if self.is_tied:
            return jnp.einsum("kib,kjb->ij", a, b)[None]
        return jnp.einsum("kib,kjb->kij", a, b)

    def _whitener(self, layout: RowFormat) -> tuple[Array, Array]:
        """`L^-1` in the rows' precision, and each component's log normaliser under it."""
        whiten = rounded(invert_lower(self.scale_tril), layout.dtype)
        bias = log_diagonal(whiten) - self.shape[1] * HALF_LOG_TWO_PI
        return whiten.astype(layout.dtype), jnp.broadcast_to(bias, self.shape[:1])

    def _unwhitened(self, moments: CentredMoments) -> CentredMoments:
        L = self.scale_tril
        return CentredMoments(
            moments.mass, (L @ moments.first[..., None])[..., 0], L @ moments.second @ L.mT
        )

    def _own_centres(self, layout: RowFormat) -> Scorer:
        whiten, bias = self._whitener(layout)
        loc = jnp.broadcast_to(self.loc, self.shape)

        def score(block: Any) -> tuple[Array, Collect]:
            z = whiten @ residuals(block.x, loc)

            def collect(r: Array) -> tuple[Array, Array]:
                weighted = z * r[:, None]
                return weighted.sum(2), self._outer(weighted, z)

            return -(z * z).sum(1) / 2, collect

        return Scorer(
            bias, score, lambda sums, n: self._unwhitened(CentredMoments(n, *sums)), loc.size
        )

    def _shared_centre(self, layout: RowFormat) -> Scorer:
        centre = rounded(layout.centre, layout.dtype)
        offset = jnp.broadcast_to(self.loc - centre, self.shape)
        form = quadratic.by_products if self.shape[1] <= 16 else quadratic.by_bands
        bias, score, moments, width = form(invert_lower(self.scale_tril), offset, layout.dtype)
        return Scorer(
            bias,
            lambda block: score(block.dense().x - centre.astype(layout.dtype)[:, None]),
            lambda sums, count: self._shifted(CentredMoments(count, *moments(sums)), offset),
            width,
        )

    def _shared_whitener(self, layout: RowFormat) -> Scorer:
        (whiten,), bias = self._whitener(layout)
        centre = rounded(layout.centre, layout.dtype)
        means = rounded(jnp.broadcast_to(self.loc - centre, self.shape) @ whiten.T, layout.dtype)

        def score(block: Any) -> tuple[Array, Collect]:
            z = whiten @ (block.x - centre.astype(layout.dtype)[:, None])
            logits = means.astype(z.dtype) @ z - (z * z).sum(0) / 2
            return logits, lambda r: (r @ z.T, ((z * r.sum(0)) @ z.T)[None])

        def finish(sums: tuple[Array, Array], count: Array) -> CentredMoments:
            return self._unwhitened(self._shifted(CentredMoments(count, *sums), means))

        return Scorer(bias - (means**2).sum(1) / 2, score, finish, 2 * self.shape[1])

    def _conditional_moments(self, layout: RowFormat) -> Scorer:
        """Complete each row with the conditional mean and covariance of its missing cells."""
        whiten = invert_lower(self.scale_tril)
        precision, identity = whiten.mT @ whiten, jnp.eye(self.shape[1])
        loc = jnp.broadcast_to(self.loc, self.shape)

        def score(block: Any) -> tuple[Array, Collect]:
            absent = 1 - block.seen.T
            both = absent[:, :, None] * absent[:, None, :]
            # The missing cells' block of the precision, padded with the identity.
            root = jnp.linalg.cholesky(jnp.where(both > 0, precision[:, None], identity))
            inverse = invert_lower(root)
            covariance = both * (inverse.mT @ inverse)
            u = (block.x - loc[..., None]) * block.seen
            u -= (covariance @ (precision @ u).mT[..., None])[..., 0].mT
            # p(seen) = p(seen, conditional mean) / p(conditional mean | seen)
            logits = -jnp.square(whiten @ u).sum(1) / 2 - log_diagonal(root)
            logits -= block.seen.sum(0) * HALF_LOG_TWO_PI

            def collect(r: Array) -> tuple[Array, Array]:
                weighted = u * r[:, None]
                share = r.sum(0, keepdims=True) if self.is_tied else r
                spread = jnp.einsum("kb,kbij->kij", share, covariance)
                return weighted.sum(2), self._outer(weighted, u) + spread

            return logits, collect

        bias = jnp.broadcast_to(log_diagonal(whiten), self.shape[:1])
        return Scorer(
            bias, score, lambda sums, n: CentredMoments(n, *sums), 4 * precision.size + loc.size
        )
