"""Components for counts, flags and categories."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jaxtyping import Float
from scipy import sparse

from ssl_ppl.core.arrays import Matrix, row_slices
from ssl_ppl.core.families.base import (
    Family,
    RowFormat,
    Scorer,
    Sums,
    columnwise_scorer,
    on_dense_blocks,
)
from ssl_ppl.core.rows.blocks import Block, Collect
from ssl_ppl.core.rows.tiles import static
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


def _totals(block: Block, num_columns: int) -> tuple[Array, Array]:
    """Each row's `sum_j x_j` and `sum_j log x_j!`."""
    pick = jnp.broadcast_to(jnp.eye(2)[..., None], (2, 2, num_columns))

    def features(x: Array) -> list[Array]:
        x = x.astype(pick.dtype)
        return [x, jnp.where(x > 0, gammaln(x + 1), 0)]

    total, log_factorials = block.linear(pick, features)[0]
    return total, log_factorials


class _Counts(Family):
    def strains_float32(self, mean: Any) -> bool:
        return bool(mean.sum() > 5000)

    def validate(self, X: Matrix) -> None:
        require_range(X, "counts")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Poisson(_Counts):
    rate: Float[Array, "#component #column"]
    shape: tuple[int, int] = static()

    def scorer(self, layout: RowFormat) -> Scorer:
        eta = jnp.broadcast_to(safe_log(self.rate), self.shape)[:, None]
        return columnwise_scorer(eta, lambda eta: jnp.exp(eta[:, 0]), lambda x: [x], layout)

    def expected(self, statistics: Sums, anchor: Self) -> Array:
        count, sums = statistics
        return jnp.sum(sums[:, 0] * safe_log(self.rate) - count * self.rate)

    def log_base(self, block: Block) -> Array:
        return -_totals(block, self.shape[1])[1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bernoulli(Family):
    probs: Float[Array, "#component #column"]
    shape: tuple[int, int] = static()

    @property
    def _logits(self) -> Array:
        eps = np.finfo(self.probs.dtype).eps
        probs = jnp.clip(self.probs, eps**2, 1 - eps)
        return jnp.broadcast_to(jnp.log(probs) - jnp.log1p(-probs), self.shape)

    def scorer(self, layout: RowFormat) -> Scorer:
        eta = self._logits[:, None]
        return columnwise_scorer(eta, lambda eta: jax.nn.softplus(eta[:, 0]), lambda x: [x], layout)

    def expected(self, statistics: Sums, anchor: Self) -> Array:
        count, sums = statistics
        return jnp.sum(sums[:, 0] * self._logits - count * jax.nn.softplus(self._logits))

    def validate(self, X: Matrix) -> None:
        require_range(X, "flags of 0 and 1", high=1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Categorical(Family):
    """Columns of codes. A code beyond the last level counts as a missing cell."""

    probs: Float[Array, "#component #column level"]
    shape: tuple[int, int] = static()

    def scorer(self, layout: RowFormat) -> Scorer:
        shape = (*self.shape, self.probs.shape[-1])
        eta = jnp.broadcast_to(safe_log(self.probs), shape).reshape(shape[0], -1)

        def score(block: Any) -> tuple[Array, Collect]:
            codes = block.x if block.seen is None else jnp.where(block.seen > 0, block.x, -1)
            one_hot = codes[:, None] == jnp.arange(shape[2])[:, None]
            T = one_hot.reshape(eta.shape[1], -1).astype(layout.dtype)
            return eta.astype(layout.dtype) @ T, lambda r: r @ T.T

        scorer = Scorer(
            jnp.zeros(len(eta)), score, lambda sums, _: sums.reshape(shape), eta.shape[1]
        )
        return on_dense_blocks(lambda _: scorer, layout)

    def expected(self, statistics: Array, anchor: Self) -> Array:
        return jnp.sum(statistics * safe_log(self.probs))

    def validate(self, X: Matrix) -> None:
        require_range(X, "category codes 0, 1, 2, ...", whole=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Multinomial(_Counts):
    """Counts given their row's total. With missing cells, the total is that of the others."""

    probs: Float[Array, "#component column"]
    shape: tuple[int, int] = static()

    def scorer(self, layout: RowFormat) -> Scorer:
        probs = jnp.broadcast_to(self.probs, self.shape)
        eta = safe_log(probs).astype(layout.dtype)[:, None]

        def score(block: Any) -> tuple[Array, Collect]:
            logits, collect = block.linear(eta, lambda x: [x])
            if block.seen is None:
                return logits, collect
            # The observed cells share the mass that is left; the rest get their expected counts.
            p, total = probs.astype(layout.dtype), block.x.sum(0)
            mass = jnp.where(total > 0, p @ block.seen, 1)
            return logits - total * jnp.log(
                mass
            ), lambda r: collect(r) + (p * ((r * total / mass) @ (1 - block.seen).T))[:, None]

        width = 1 if layout.is_sparse else self.shape[1]
        return Scorer(jnp.zeros(len(eta)), score, lambda sums, _: sums[:, 0], width)

    def expected(self, statistics: Array, anchor: Self) -> Array:
        return jnp.sum(statistics * safe_log(self.probs / self.probs.sum(-1, keepdims=True)))

    def log_base(self, block: Block) -> Array:
        total, log_factorials = _totals(block, self.shape[1])
        return gammaln(total + 1) - log_factorials
