"""Gaussian components with independent columns: spherical or diagonal covariance."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from ssl_ppl.core.families.base import Family, RowFormat, Scorer, columnwise_scorer, on_dense_blocks
from ssl_ppl.core.rows.blocks import Collect
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.numerics import rounded

HALF_LOG_TWO_PI = 0.9189385332046727


class CentredMoments(NamedTuple):
    """Weighted moments of `x - loc`, about the means at which they were taken."""

    mass: Array
    first: Array
    second: Array


def residuals(x: Array, loc: Float[Array, "component column"]) -> Array:
    """`x - loc` for each component, exact to the precision of the difference, not of `loc`."""
    high = rounded(loc, x.dtype)
    return x - high.astype(x.dtype)[..., None] - (loc - high).astype(x.dtype)[..., None]


def cancels(distance: Float[Array, "component column"], layout: RowFormat) -> Array:
    """Whether means at `distance` standard deviations from the centre are too far to share it."""
    limit = (2000 + 20 * distance.shape[1]) * 2.0**-23 / float(np.finfo(layout.dtype).eps)
    return jnp.square(distance).sum(1).max() > limit


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Normal(Family):
    loc: Float[Array, "#component #column"]
    scale: Float[Array, "#component #column"]
    shape: tuple[int, int] = static()

    @property
    def is_spherical(self) -> bool:
        return self.scale.shape[1] == 1

    def scorer(self, layout: RowFormat) -> Scorer:
        if layout.own_centres:
            return on_dense_blocks(self._own_centres, layout)
        if self.is_spherical and not (layout.is_sparse or layout.has_missing):
            return self._squared_norms(layout)
        return self._shared_centre(layout)

    def needs_own_centres(self, layout: RowFormat) -> Array:
        return cancels(self._offset(layout)[1] / self.scale, layout)

    def expected(self, statistics: CentredMoments, anchor: Self) -> Array:
        squares, mass = self.squares(statistics, anchor), self._pooled(statistics.mass)
        return -jnp.sum(squares / (2 * self.scale**2) + mass * jnp.log(self.scale))

    def squares(self, moments: CentredMoments, anchor: Self) -> Float[Array, "component #column"]:
        """`sum_i r_ik (x_ij - loc_kj)^2`, added over the columns if the components are spheres."""
        shift = self.loc - anchor.loc
        moved = shift * (moments.mass * shift - 2 * moments.first)
        return self._pooled(moments.second) + self._pooled(moved)

    def _pooled(self, x: Array) -> Array:
        """Add up over the columns where they share one scale."""
        return x.sum(1, keepdims=True) if self.is_spherical else x

    def _offset(self, layout: RowFormat) -> tuple[Any, Array]:
        """The shared centre, and the means relative to it. Sparse rows cannot be centred."""
        centre = 0.0 if layout.is_sparse else rounded(layout.centre, layout.dtype)
        return centre, jnp.broadcast_to(self.loc - centre, self.shape)

    def _squared_norms(self, layout: RowFormat) -> Scorer:
        """Score spheres with one matrix product: `|x - loc|^2 = |x|^2 - 2 loc . x + |loc|^2`."""
        centre, offset = self._offset(layout)
        precision = rounded(self.scale**-2, layout.dtype)
        slopes = rounded(offset * precision, layout.dtype)
        bias = (jnp.log(precision) / 2 - HALF_LOG_TWO_PI - slopes**2 / (2 * precision)).sum(1)

        def score(block: Any) -> tuple[Array, Collect]:
            x = block.x - centre.astype(layout.dtype)[:, None]
            norms = (x * x).sum(0)
            logits = slopes.astype(x.dtype) @ x - precision.astype(x.dtype) / 2 * norms
            return logits, lambda r: (jnp.einsum("kb,jb->kj", r, x), (r @ norms)[:, None])

        def finish(sums: tuple[Array, Array], count: Array) -> CentredMoments:
            return self._about_means(count[:, None], *sums, offset)

        return Scorer(bias, score, finish, self.shape[1])

    def _about_means(
        self, mass: Array, total: Array, squares: Array, offset: Array
    ) -> CentredMoments:
        """Turn sums about the shared centre into moments about each component's mean."""
        first = total - mass * offset
        second = self._pooled(squares) - self._pooled(offset * (total + first))
        return CentredMoments(jnp.broadcast_to(mass, self.shape), first, second)

    def _shared_centre(self, layout: RowFormat) -> Scorer:
        centre, offset = self._offset(layout)
        precision = jnp.broadcast_to(self.scale**-2, self.shape)

        def features(x: Array) -> list[Array]:
            x = x if layout.is_sparse else x - centre.astype(x.dtype)[:, None]
            return [x, x * x]

        def log_normaliser(eta: Array) -> Array:
            linear, quadratic = eta[:, 0], eta[:, 1]
            return HALF_LOG_TWO_PI - linear**2 / (4 * quadratic) - jnp.log(-2 * quadratic) / 2

        eta = jnp.stack([offset * precision, -precision / 2], 1)
        scorer = columnwise_scorer(eta, log_normaliser, features, layout)

        def finish(collected: Array, weight: Array) -> CentredMoments:
            count, sums = scorer.finish(collected, weight)
            return self._about_means(count, sums[:, 0], sums[:, 1], offset)

        return scorer._replace(finish=finish)

    def _own_centres(self, layout: RowFormat) -> Scorer:
        loc = jnp.broadcast_to(self.loc, self.shape)
        precision = rounded(jnp.broadcast_to(self.scale**-2, self.shape), layout.dtype)
        normaliser = HALF_LOG_TWO_PI - jnp.log(precision) / 2

        def score(block: Any) -> tuple[Array, Collect]:
            u = residuals(block.x, loc)
            u = u if block.seen is None else u * block.seen
            logits = -(u * u * precision.astype(u.dtype)[..., None]).sum(1) / 2
            if block.seen is not None:
                logits -= normaliser.astype(u.dtype) @ block.seen

            def collect(r: Array) -> CentredMoments:
                count = r.sum(1, keepdims=True) if block.seen is None else r @ block.seen.T
                weighted = u * r[:, None]
                count = jnp.broadcast_to(count, self.shape)
                return CentredMoments(count, weighted.sum(2), self._pooled((weighted * u).sum(2)))

            return logits, collect

        bias = jnp.zeros(len(loc)) if layout.has_missing else -normaliser.sum(1)
        return Scorer(bias, score, lambda moments, _: moments, loc.size)
