"""Gaussian components with a tied or a full covariance."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float, Scalar

from ssl_ppl.core.families import quadratic
from ssl_ppl.core.families.base import Family, RowFormat, Scorer
from ssl_ppl.core.families.normal import HALF_LOG_TWO_PI, CentredMoments, cancels, residuals
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.runtime.numerics import rounded


def invert_lower(tril: Float[Array, "*batch side side"]) -> Float[Array, "*batch side side"]:
    identity = jnp.broadcast_to(jnp.eye(tril.shape[-1], dtype=tril.dtype), tril.shape)
    return solve_triangular(tril, identity, lower=True)


def log_diagonal(tril: Float[Array, "*batch side side"]) -> Float[Array, "*batch"]:
    """The log determinant of each triangular matrix."""
    return jnp.log(jnp.diagonal(tril, axis1=-2, axis2=-1)).sum(-1)


class MultivariateNormal(Family[CentredMoments]):
    """The covariance is `L L^T`. If it is tied, the components also pool their second moments."""

    loc: Float[Array, "#component column"]
    scale_tril: Float[Array, "#component column column"]

    @property
    def is_tied(self) -> bool:
        return len(self.scale_tril) == 1

    def scorer(self, layout: RowFormat) -> Scorer[CentredMoments]:
        if layout.has_missing:
            return self._conditional_moments(layout)
        if layout.own_centres:
            return self._own_centres(layout)
        return self._shared_whitener(layout) if self.is_tied else self._shared_centre(layout)

    def needs_own_centres(self, layout: RowFormat) -> Array:
        whiten, offset = invert_lower(self.scale_tril), self.loc - layout.centre
        if self.is_tied:
            return cancels(offset @ whiten[0].T, layout)
        # This sizes the terms of a row's quadratic form. Collinear columns inflate them.
        squares = offset**2 + jnp.square(self.scale_tril).sum(2)
        return cancels(jnp.sqrt(squares * jnp.square(whiten).sum(1)), layout)

    def expected(self, statistics: CentredMoments, anchor: Self) -> Scalar:
        whiten = invert_lower(self.scale_tril)
        squares = jnp.sum(whiten @ self.scatter(statistics, anchor) * whiten)
        return -squares / 2 - jnp.sum(statistics.mass * log_diagonal(self.scale_tril))

    def scatter(self, moments: CentredMoments, anchor: Self) -> Float[Array, "_ column column"]:
        """`sum_i r_ik (x_i - loc_k)(x_i - loc_k)^T`, added over the components if it is tied."""
        return self._shifted(moments, jnp.broadcast_to(self.loc - anchor.loc, self.shape)).second

    def _shifted(self, moments: CentredMoments, shift: Array) -> CentredMoments:
        """Move the points about which the moments are taken by `shift`."""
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
        L, (mass, first, second) = self.scale_tril, moments
        return CentredMoments(mass, (L @ first[..., None])[..., 0], L @ second @ L.mT)

    def _own_centres(self, layout: RowFormat) -> Scorer[CentredMoments]:
        """Whiten each row, `z = L^-1 (x - loc)`, so that collinear columns cost no accuracy."""
        whiten, bias = self._whitener(layout)
        loc = jnp.broadcast_to(self.loc, self.shape)

        def score(block: Block) -> Scored:
            z = whiten @ residuals(block.dense().x, loc)

            def collect(r: Array) -> tuple[Array, Array]:
                weighted = z * r[:, None]
                return weighted.sum(2), self._outer(weighted, z)

            return -(z * z).sum(1) / 2, collect

        return Scorer(bias, score, loc.size, lambda s, n: self._unwhitened(CentredMoments(n, *s)))

    def _shared_centre(self, layout: RowFormat) -> Scorer[CentredMoments]:
        offset = jnp.broadcast_to(self.loc - layout.centre, self.shape)
        build = quadratic.by_products if self.shape[1] <= 16 else quadratic.by_bands
        scorer = build(invert_lower(self.scale_tril), offset, layout)
        return scorer._replace(finish=lambda *sums: self._shifted(scorer.finish(*sums), offset))

    def _shared_whitener(self, layout: RowFormat) -> Scorer[CentredMoments]:
        """A tied covariance lets one whitening of each row serve all the components."""
        (whiten,), bias = self._whitener(layout)
        offset = jnp.broadcast_to(self.loc - layout.centre, self.shape)
        means = rounded(offset @ whiten.T, layout.dtype)

        def score(block: Block) -> Scored:
            z = whiten @ layout.centred(block.dense().x)
            logits = means.astype(z.dtype) @ z - (z * z).sum(0) / 2
            return logits, lambda r: (r @ z.T, ((z * r.sum(0)) @ z.T)[None])

        def finish(sums: tuple[Array, Array], count: Array) -> CentredMoments:
            return self._unwhitened(self._shifted(CentredMoments(count, *sums), means))

        return Scorer(bias - (means**2).sum(1) / 2, score, 2 * self.shape[1], finish)

    def _conditional_moments(self, layout: RowFormat) -> Scorer[CentredMoments]:
        """Complete each row with the conditional mean and covariance of its missing cells."""
        whiten = invert_lower(self.scale_tril)
        precision, identity = whiten.mT @ whiten, jnp.eye(self.shape[1])
        loc = jnp.broadcast_to(self.loc, self.shape)

        def score(block: Block) -> Scored:
            x, seen = block.dense()
            assert seen is not None
            absent = 1 - seen.T
            both = absent[:, :, None] * absent[:, None, :]
            # Factorise the missing cells' block of the precision, padded with the identity.
            root = jnp.linalg.cholesky(jnp.where(both > 0, precision[:, None], identity))
            inverse = invert_lower(root)
            covariance = both * (inverse.mT @ inverse)
            u = (x - loc[..., None]) * seen
            u -= (covariance @ (precision @ u).mT[..., None])[..., 0].mT
            # p(seen) = p(seen, conditional mean) / p(conditional mean | seen)
            logits = -jnp.square(whiten @ u).sum(1) / 2 - log_diagonal(root)
            logits -= seen.sum(0) * HALF_LOG_TWO_PI

            def collect(r: Array) -> tuple[Array, Array]:
                weighted = u * r[:, None]
                share = r.sum(0, keepdims=True) if self.is_tied else r
                spread = jnp.einsum("kb,kbij->kij", share, covariance)
                return weighted.sum(2), self._outer(weighted, u) + spread

            return logits, collect

        bias = jnp.broadcast_to(log_diagonal(whiten), self.shape[:1])
        width = 4 * precision.size + loc.size
        return Scorer(bias, score, width, lambda sums, count: CentredMoments(count, *sums))
