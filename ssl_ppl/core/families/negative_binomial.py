"""Negative binomial components, for counts that vary more than Poisson ones do.

With concentration r and `q = mean / (mean + r)`, a count has the log density
`sum_{j < x} log(r + j) + x log q + r log(1 - q) - log x!`. The first term is the costly one. Most
counts are small, so it is looked up in a table, and its sufficient statistic is a histogram.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Scalar

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.families.base import FeatureSums, RowFormat, Scorer, columnwise_scorer
from ssl_ppl.core.families.discrete import Counts, require_range
from ssl_ppl.core.rows.blocks import Block, Scored


class RisingFactorial(NamedTuple):
    """`sum_{j < x} log(r + j)`, which is `log Gamma(x + r) - log Gamma(r)`, at given r."""

    table: Float[Array, "column level component"]
    log_next: Float[Array, "column component"]  #: the first term that the table lacks

    @classmethod
    def of(
        cls, concentration: Float[Array, "component column"], size: int = 2**14
    ) -> RisingFactorial:
        """Make a table of about `size` numbers, with 32 to 512 levels for each column."""
        levels = int(np.clip(size // concentration.size, 32, 512))
        terms = jnp.log(concentration.T[:, None] + jnp.arange(levels)[:, None])
        return cls(terms.cumsum(1) - terms, terms[:, -1])

    def __call__(self, x: Float[Array, "column row"]) -> Float[Array, "component row"]:
        """Add it up over the columns."""
        last = self.table.shape[1] - 1

        def add(total: Array, column: tuple[Array, Array, Array]) -> tuple[Array, None]:
            table, log_next, counts = column
            total += table.at[jnp.minimum(counts, last).astype(jnp.int32)].get(mode="clip")
            beyond = log_next, jnp.maximum(counts - last, 0)[:, None]
            # Without `checkpoint`, a gradient would pay for the series even where it is skipped.
            series = jax.checkpoint(lambda total, *beyond: total + _by_stirling(*beyond))
            return lax.cond(counts.max() > last, series, lambda x, *_: x, total, *beyond), None

        zero = jnp.zeros((x.shape[1], self.table.shape[2]), self.table.dtype)
        return lax.scan(add, zero, (self.table, self.log_next, x))[0].T


def _by_stirling(log_a: Array, n: Array) -> Array:
    """`sum_{j < n} log(a + j)`, to about 1e-11 where a is over 30."""
    a, n = jnp.exp(log_a), n.astype(log_a.dtype)
    u, v = 1 / (a + n), 1 / a
    rest = (u - v) / 12 - (u**3 - v**3) / 360
    return (a + n - 0.5) * jnp.log(1 + n * v) + n * (log_a - 1) + rest


class CountSums(NamedTuple):
    sums: FeatureSums
    #: The slope of the log likelihood in each entry of a `RisingFactorial`. For the table, that is
    #: a histogram. The rest is convex in `log_next`, so its tangent is a bound that EM can raise.
    rising: RisingFactorial


class NegativeBinomial(Counts[CountSums]):
    concentration: Float[Array, "#component #column"]
    rate: Float[Array, "#component #column"]  #: the concentration divided by the mean

    @property
    def _rising(self) -> RisingFactorial:
        shape = len(self.concentration), self.shape[1]
        return RisingFactorial.of(jnp.broadcast_to(self.concentration, shape))

    def scorer(self, layout: RowFormat) -> Scorer[CountSums]:
        def log_normaliser(eta: Array) -> Array:
            return -self.concentration * jnp.log(-jnp.expm1(eta[:, 0]))

        eta = jnp.broadcast_to(-jnp.log1p(self.rate), self.shape)[:, None]
        linear, rising = columnwise_scorer(eta, log_normaliser, lambda x: [x], layout), self._rising

        def score(block: Block) -> Scored:
            logits, collect = linear.score(block)
            rises, pull_back = jax.vjp(lambda own: logits + own(block.dense().x), rising)
            return rises, lambda r: (collect(r), *pull_back(r.astype(rises.dtype)))

        def finish(sums: tuple[Array, RisingFactorial], count: Array) -> CountSums:
            return CountSums(linear.finish(sums[0], count), sums[1])

        return Scorer(linear.bias, score, linear.width, finish)

    def expected(self, statistics: CountSums, anchor: Self) -> Scalar:
        (count, sums), slopes = statistics
        rises = sum(map(jnp.vdot, slopes, self._rising, strict=True), jnp.zeros(()))
        of_zero = self.concentration * jnp.log1p(1 / self.rate)
        return rises - jnp.sum(sums[:, 0] * jnp.log1p(self.rate) + count * of_zero)

    def validate(self, X: Matrix) -> None:
        require_range(X, "counts that are whole numbers", whole=True)
