"""Components for counts, flags and categories."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jaxtyping import Float, Scalar
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix, row_slices
from ssl_ppl.core.families.base import Family, FeatureSums, RowFormat, Scorer, columnwise_scorer
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.runtime.numerics import safe_log


def require_range(
    X: Matrix, what: str, low: float = 0, high: float = np.inf, whole: bool = False
) -> None:
    """Refuse cells below `low`, above `high`, or fractional where they must be `whole`."""
    cells = X.data[:, None] if sparse.issparse(X) else X
    for rows in row_slices(cells):
        part = cells[rows]
        wrong = (part < low) | (part > high)
        if whole:
            wrong |= part % 1 > 0
        if wrong.any():
            value = part[wrong][0]
            kind = "Negative values in data" if value < low else "Values out of range"
            raise ValueError(f"{kind}: the model needs {what}, but X holds {value}.")


def count_totals(block: Block, num_columns: int) -> Float[Array, "2 row"]:
    """Each row's `sum_j x_j` and `sum_j log x_j!`."""
    pick = jnp.broadcast_to(jnp.eye(2)[..., None], (2, 2, num_columns))

    def features(x: Array) -> list[Array]:
        x = x.astype(pick.dtype)
        return [x, jnp.where(x > 0, gammaln(x + 1), 0)]

    return block.linear(pick, features)[0]


class Counts[S](Family[S]):
    def strains_float32(self, mean: Floats) -> bool:
        return bool(mean.sum() > 5000)

    def validate(self, X: Matrix) -> None:
        require_range(X, "counts")

    def log_base(self, block: Block) -> Array:
        return -count_totals(block, self.shape[1])[1]


class Poisson(Counts[FeatureSums]):
    rate: Float[Array, "#component #column"]

    def scorer(self, layout: RowFormat) -> Scorer[FeatureSums]:
        eta = jnp.broadcast_to(safe_log(self.rate), self.shape)[:, None]
        return columnwise_scorer(eta, lambda eta: jnp.exp(eta[:, 0]), lambda x: [x], layout)

    def expected(self, statistics: FeatureSums, anchor: Self) -> Scalar:
        count, sums = statistics
        return jnp.sum(sums[:, 0] * safe_log(self.rate) - count * self.rate)


class Bernoulli(Family[FeatureSums]):
    probs: Float[Array, "#component #column"]

    @property
    def _logits(self) -> Float[Array, "component column"]:
        eps = np.finfo(self.probs.dtype).eps
        probs = jnp.clip(self.probs, eps**2, 1 - eps)
        return jnp.broadcast_to(jnp.log(probs) - jnp.log1p(-probs), self.shape)

    def scorer(self, layout: RowFormat) -> Scorer[FeatureSums]:
        eta = self._logits[:, None]
        return columnwise_scorer(eta, lambda eta: jax.nn.softplus(eta[:, 0]), lambda x: [x], layout)

    def expected(self, statistics: FeatureSums, anchor: Self) -> Scalar:
        count, sums = statistics
        return jnp.sum(sums[:, 0] * self._logits - count * jax.nn.softplus(self._logits))

    def validate(self, X: Matrix) -> None:
        require_range(X, "flags of 0 and 1", high=1)


class Categorical(Family[Array]):
    """Columns of codes. A code beyond the last level counts as a missing cell."""

    probs: Float[Array, "#component #column level"]

    def scorer(self, layout: RowFormat) -> Scorer[Array]:
        shape = (*self.shape, self.probs.shape[-1])
        eta = jnp.broadcast_to(safe_log(self.probs), shape).reshape(shape[0], -1)

        def score(block: Block) -> Scored:
            x, seen = block.dense()
            codes = x if seen is None else jnp.where(seen > 0, x, -1)
            one_hot = codes[:, None] == jnp.arange(shape[2])[:, None]
            T = one_hot.reshape(eta.shape[1], -1).astype(layout.dtype)
            return eta.astype(layout.dtype) @ T, lambda r: r @ T.T

        return Scorer(jnp.zeros(len(eta)), score, eta.shape[1], lambda sums, _: sums.reshape(shape))

    def expected(self, statistics: Float[Array, "component column level"], anchor: Self) -> Scalar:
        return jnp.sum(statistics * safe_log(self.probs))

    def validate(self, X: Matrix) -> None:
        require_range(X, "category codes 0, 1, 2, ...", whole=True)


class Multinomial(Counts[Array]):
    """Counts given their row's total. With missing cells, the total is that of the others."""

    probs: Float[Array, "#component column"]

    def scorer(self, layout: RowFormat) -> Scorer[Array]:
        probs = jnp.broadcast_to(self.probs, self.shape)
        eta = safe_log(probs).astype(layout.dtype)[:, None]

        def score(block: Block) -> Scored:
            logits, collect = block.linear(eta, lambda x: [x])
            if (seen := block.seen) is None:
                return logits, collect
            # The observed cells share the mass that is left; the rest get their expected counts.
            p, total = probs.astype(layout.dtype), block.dense().x.sum(0)
            mass = jnp.where(total > 0, p @ seen, 1)
            logits -= total * jnp.log(mass)
            return logits, lambda r: collect(r) + (p * ((r * total / mass) @ (1 - seen).T))[:, None]

        width = 1 if layout.is_sparse else self.shape[1]
        return Scorer(jnp.zeros(len(eta)), score, width, lambda sums, _: sums[:, 0])

    def expected(self, statistics: Float[Array, "component column"], anchor: Self) -> Scalar:
        return jnp.sum(statistics * safe_log(self.probs / self.probs.sum(-1, keepdims=True)))

    def log_base(self, block: Block) -> Array:
        total, log_factorials = count_totals(block, self.shape[1])
        return gammaln(total + 1) - log_factorials
