"""The part of a row that no component tells apart, reduced to one cell: its log density."""

from typing import Self

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Scalar

from ssl_ppl.core.families.base import Family, RowFormat, Scorer
from ssl_ppl.core.rows.blocks import Block, Scored


class KnownDensity(dist.Distribution):
    """Stands for columns whose fixed density has been worked out: a cell is its own `log_prob`.

    It cannot draw those columns, so its draws are zero.
    """

    support = dist.constraints.real_vector

    def __init__(self, count: int) -> None:
        super().__init__(batch_shape=(count,), event_shape=(1,))

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        return value[..., 0] + jnp.zeros(self.batch_shape)

    def sample(self, key: Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros(self.shape(sample_shape))


class Remainder(Family[None]):
    """Components that are all a `KnownDensity`. They have no parameters to score."""

    def scorer(self, layout: RowFormat) -> Scorer[None]:
        def score(block: Block) -> Scored:
            x = block.dense().x
            return jnp.zeros((self.shape[0], x.shape[1]), x.dtype), lambda _: None

        return Scorer(jnp.zeros(self.shape[0]), score, 1)

    def expected(self, statistics: None, anchor: Self) -> Scalar:
        return jnp.zeros(())

    def log_base(self, block: Block) -> Array:
        return block.dense().x[0]
