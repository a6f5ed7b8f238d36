"""Components whose parameters differ from row to row, as under a batch effect or an offset.

They have no sufficient statistics. Their log densities join the mixture's `RowTerms`, and a
`RowDependent` family holds their place among the others.
"""

from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float, Scalar

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.families.base import ComponentsLike, Family, RowFormat, Scorer, unwrap, with_axes
from ssl_ppl.core.families.discrete import count_totals, require_range
from ssl_ppl.core.families.generic import log_density_of_rows, require_columnwise
from ssl_ppl.core.families.negative_binomial import RisingFactorial
from ssl_ppl.core.families.normal import HALF_LOG_TWO_PI
from ssl_ppl.core.rows.blocks import Block, DenseBlock
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.rows.validation import column_numbers
from ssl_ppl.core.runtime.numerics import safe_log

NEGATIVE_BINOMIALS = (
    dist.GammaPoisson,
    dist.NegativeBinomial2,
    dist.NegativeBinomialLogits,
    dist.NegativeBinomialProbs,
)


class RowDependent(Family[None]):
    """It scores nothing, but knows the support and the terms that no parameter touches."""

    are_counts: bool = static(default=False)  #: whether `log_densities` leaves out `log x!`
    are_whole: bool = static(default=False)

    @classmethod
    def of(cls, distribution: dist.Distribution, shape: tuple[int, int]) -> Self:
        are_whole = distribution.support.is_discrete and type(distribution) is not dist.Poisson
        return cls(_are_counts(distribution), are_whole, shape=shape)

    def scorer(self, layout: RowFormat) -> Scorer[None]:
        zero = jnp.zeros((self.shape[0], 1), layout.dtype)
        return Scorer(jnp.zeros(self.shape[0]), lambda _: (zero, lambda r: None), 0)

    def expected(self, statistics: None, anchor: Self) -> Scalar:
        return jnp.zeros(())

    def log_base(self, block: Block) -> Array:
        return -count_totals(block, self.shape[1])[1] if self.are_counts else jnp.zeros(())

    def validate(self, X: Matrix) -> None:
        if self.are_counts:
            require_range(X, "counts")
        if self.are_whole:
            require_range(X, "whole numbers", low=-jnp.inf, whole=True)


def depends_on_rows(components: ComponentsLike) -> bool:
    if isinstance(components, Sequence):
        return any(depends_on_rows(part) for _, part in components)
    return len(components.batch_shape) == 2


def log_densities(components: ComponentsLike, block: Block, num_columns: int) -> list[Array]:
    """Give `log p(x | k)` as `[component, row]`, for each part that `depends_on_rows`."""
    if not isinstance(components, Sequence):
        return [_score(unwrap(components), block.dense())] if depends_on_rows(components) else []
    groups = ((column_numbers(columns, num_columns), part) for columns, part in components)
    return [x for own, part in groups for x in log_densities(part, block.select(own), len(own))]


def _are_counts(distribution: dist.Distribution) -> bool:
    if type(distribution) in NEGATIVE_BINOMIALS:
        return _rows_last(distribution.concentration).shape[2] == 1
    return type(distribution) is dist.Poisson


def _score(distribution: dist.Distribution, block: DenseBlock) -> Float[Array, "#component row"]:
    """Score the usual families with rows on the last axis, where a CPU can vectorise them."""
    x = block.x.astype(jnp.result_type(float))
    seen = jnp.ones_like(x) if block.seen is None else block.seen.astype(x.dtype)

    def total(cells: Array) -> Array:
        if block.seen is not None:
            return (cells * seen).sum(1)
        return jnp.broadcast_to(cells, (len(cells), len(x), cells.shape[2])).sum(1)

    if type(distribution) is dist.Normal:
        loc, scale = _rows_last(distribution.loc), _rows_last(distribution.scale)
        squares, normaliser = jnp.square(x - loc), total(jnp.log(scale) + HALF_LOG_TWO_PI)
        if scale.shape[2] > 1 or block.seen is not None:
            return -total(squares * scale**-2) / 2 - normaliser
        # As a product, the sum and its gradient take two thirds of the time.
        squares = jnp.broadcast_to(squares, jnp.broadcast_shapes(squares.shape, scale.shape))
        precision = jnp.broadcast_to(scale[..., 0] ** -2, squares.shape[:2])
        return -jnp.einsum("kjb,kj->kb", squares, precision) / 2 - normaliser
    if type(distribution) is dist.Poisson:
        rate = _rows_last(distribution.rate)
        return total(x * safe_log(rate) - rate)
    if _are_counts(distribution):
        r, rate = _rows_last(distribution.concentration), _rows_last(distribution.rate)
        rising = RisingFactorial.of(jnp.broadcast_to(r[..., 0], (len(r), len(x))), x.size)
        return rising(x) + total(r * jnp.log(rate) - (r + x) * jnp.log(1 + rate))
    require_columnwise(distribution.event_shape == (), block.seen is not None)
    return log_density_of_rows(distribution, x.T[:, None], seen.T[:, None]).T


def _rows_last(parameter: Array) -> Float[Array, "#component #column #row"]:
    return with_axes(parameter, 3).transpose(1, 2, 0)
