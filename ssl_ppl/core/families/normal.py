"""Gaussian components with independent columns: spherical or diagonal covariance."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Scalar

from ssl_ppl.core.families.base import Family, RowFormat, Scorer, columnwise_scorer
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.runtime.numerics import rounded

HALF_LOG_TWO_PI = 0.9189385332046727


class CentredMoments(NamedTuple):
    """Weighted moments of `x - loc`, about the means at which they were taken."""

    mass: Float[Array, "component ..."]
    first: Float[Array, "component column"]
    second: Float[Array, "#component #column ..."]  #: pooled wherever the spread is shared


def residuals(
    x: Float[Array, "column row"], loc: Float[Array, "component column"]
) -> Float[Array, "component column row"]:
    """`x - loc` for each component, exact to the precision of the difference, not of `loc`."""
    high = rounded(loc, x.dtype)
    return x - high.astype(x.dtype)[..., None] - (loc - high).astype(x.dtype)[..., None]


def cancels(distance: Float[Array, "component column"], layout: RowFormat) -> Bool[Array, ""]:
    """Whether means at `distance` standard deviations from the centre are too far to share it."""
    limit = (2000 + 20 * distance.shape[1]) * 2.0**-23 / float(np.finfo(layout.dtype).eps)
    return jnp.square(distance).sum(1).max() > limit


class Normal(Family[CentredMoments]):
    loc: Float[Array, "#component #column"]
    scale: Float[Array, "#component #column"]

    @property
    def is_spherical(self) -> bool:
        return self.scale.shape[1] == 1

    def scorer(self, layout: RowFormat) -> Scorer[CentredMoments]:
        if layout.own_centres:
            return self._own_centres(layout)
        if self.is_spherical and not (layout.is_sparse or layout.has_missing):
            return self._squared_norms(layout)
        return self._shared_centre(layout)

    def needs_own_centres(self, layout: RowFormat) -> Array:
        return cancels(self._offset(layout) / self.scale, layout)

    def expected(self, statistics: CentredMoments, anchor: Self) -> Scalar:
        squares, mass = self.squares(statistics, anchor), self._pooled(statistics.mass)
        return -jnp.sum(squares / (2 * self.scale**2) + mass * jnp.log(self.scale))

    def squares(self, moments: CentredMoments, anchor: Self) -> Float[Array, "component #column"]:
        """`sum_i r_ik (x_ij - loc_kj)^2`, added over the columns if the components are spheres."""
        shift = self.loc - anchor.loc
        moved = shift * (moments.mass * shift - 2 * moments.first)
        return self._pooled(moments.second) + self._pooled(moved)

    def _pooled(self, x: Array) -> Array:
        return x.sum(1, keepdims=True) if self.is_spherical else x

    def _offset(self, layout: RowFormat) -> Float[Array, "component column"]:
        """The means relative to the shared centre. Sparse rows cannot be centred."""
        return jnp.broadcast_to(self.loc - (0.0 if layout.is_sparse else layout.centre), self.shape)

    def _about_means(
        self, mass: Array, total: Array, squares: Array, offset: Array
    ) -> CentredMoments:
        """Turn sums about the shared centre into moments about each component's mean."""
        first = total - mass * offset
        second = self._pooled(squares) - self._pooled(offset * (total + first))
        return CentredMoments(jnp.broadcast_to(mass, self.shape), first, second)

    def _squared_norms(self, layout: RowFormat) -> Scorer[CentredMoments]:
        """Score spheres with one matrix product: `|x - loc|^2 = |x|^2 - 2 loc . x + |loc|^2`."""
        offset, precision = self._offset(layout), rounded(self.scale**-2, layout.dtype)
        slopes = rounded(offset * precision, layout.dtype)

        def score(block: Block) -> Scored:
            x = layout.centred(block.dense().x)
            norms = (x * x).sum(0)
            logits = slopes.astype(x.dtype) @ x - precision.astype(x.dtype) / 2 * norms
            return logits, lambda r: (jnp.einsum("kb,jb->kj", r, x), (r @ norms)[:, None])

        def finish(sums: tuple[Array, Array], count: Array) -> CentredMoments:
            return self._about_means(count[:, None], *sums, offset)

        return Scorer(-_log_normaliser(slopes, precision).sum(1), score, self.shape[1], finish)

    def _shared_centre(self, layout: RowFormat) -> Scorer[CentredMoments]:
        """Score by two matrix products, because the log density is linear in `x` and in `x^2`."""
        offset, precision = self._offset(layout), jnp.broadcast_to(self.scale**-2, self.shape)

        def features(x: Array) -> list[Array]:
            x = x if layout.is_sparse else layout.centred(x)
            return [x, x * x]

        def finish(collected: Array, weight: Array) -> CentredMoments:
            count, sums = scorer.finish(collected, weight)
            return self._about_means(count, sums[:, 0], sums[:, 1], offset)

        eta = jnp.stack([offset * precision, -precision / 2], 1)
        scorer = columnwise_scorer(
            eta, lambda eta: _log_normaliser(eta[:, 0], -2 * eta[:, 1]), features, layout
        )
        return Scorer(scorer.bias, scorer.score, scorer.width, finish)

    def _own_centres(self, layout: RowFormat) -> Scorer[CentredMoments]:
        """Score by subtracting each mean from each row, so that nothing large cancels."""
        loc = jnp.broadcast_to(self.loc, self.shape)
        precision = rounded(jnp.broadcast_to(self.scale**-2, self.shape), layout.dtype)
        normaliser = HALF_LOG_TWO_PI - jnp.log(precision) / 2

        def score(block: Block) -> Scored:
            x, seen = block.dense()
            u = residuals(x, loc) if seen is None else residuals(x, loc) * seen
            logits = -(u * u * precision.astype(u.dtype)[..., None]).sum(1) / 2

            def collect(r: Array) -> CentredMoments:
                count = r.sum(1, keepdims=True) if seen is None else r @ seen.T
                count, weighted = jnp.broadcast_to(count, self.shape), u * r[:, None]
                return CentredMoments(count, weighted.sum(2), self._pooled((weighted * u).sum(2)))

            return logits if seen is None else logits - normaliser.astype(u.dtype) @ seen, collect

        bias = jnp.zeros(len(loc)) if layout.has_missing else -normaliser.sum(1)
        return Scorer(bias, score, loc.size)


def _log_normaliser(slope: Array, precision: Array) -> Array:
    """The log of the integral of `exp(slope x - precision x^2 / 2)`."""
    return HALF_LOG_TWO_PI + slope**2 / (2 * precision) - jnp.log(precision) / 2
