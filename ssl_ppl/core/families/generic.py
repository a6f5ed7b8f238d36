"""Any other component distribution, through its `log_prob`: slower, with the same results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import TransformedDistribution, constraints
from numpyro.distributions.transforms import ComposeTransform

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.families.base import Family, RowFormat, Scorer, on_dense_blocks
from ssl_ppl.core.families.discrete import require_range
from ssl_ppl.core.rows.blocks import Collect
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.fingerprint import fingerprint


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GenericFamily(Family):
    """Its statistics are the gradient with respect to the parameters."""

    parameters: list[Array]
    #: (parameters, row, seen) -> the log density under each component
    log_prob: Callable[[list[Array], Array, Array], Array] = static()
    shape: tuple[int, int] = static()
    is_columnwise: bool = static()
    is_discrete: bool = static()

    @classmethod
    def of(cls, distribution: Any, shape: tuple[int, int], is_columnwise: bool) -> Self:
        """Separate a distribution, over cells if `is_columnwise` or else rows, from its arrays."""

        support = distribution.support

        def log_prob(row: Array, seen: Array) -> Array:
            inside, row = _within_support(distribution, row, seen > 0)
            value = distribution.log_prob(row.astype(int) if support.is_discrete else row)
            value = jnp.where(seen > 0, value, 0).sum(-1) if is_columnwise else value
            value = jnp.where((inside | (seen == 0)).all(-1), value, -jnp.inf)
            return jnp.broadcast_to(value, shape[:1])

        row = jax.ShapeDtypeStruct(shape[1:], jnp.result_type(float))
        traced = jax.make_jaxpr(log_prob)(row, row)
        parameters = list(traced.consts)
        opened = jax.make_jaxpr(partial(jax.core.eval_jaxpr, traced.jaxpr))(parameters, row, row)
        return cls(parameters, Traced(opened), shape, is_columnwise, support.is_discrete)

    @property
    def is_exponential(self) -> bool:
        return False

    def validate(self, X: Matrix) -> None:
        if self.is_discrete:
            require_range(X, "whole numbers", low=-np.inf, whole=True)

    def scorer(self, layout: RowFormat) -> Scorer:
        if layout.has_missing and not self.is_columnwise:
            raise ValueError(
                "X has missing cells, and these components cannot marginalise them. Use a "
                "multivariate normal, or a distribution over single cells with .to_event(1)."
            )

        def score(block: Any) -> tuple[Array, Collect]:
            x = block.x.astype(jnp.result_type(float))
            seen = jnp.ones_like(x) if block.seen is None else block.seen.astype(x.dtype)
            over_rows = jax.vmap(self.log_prob, (None, 1, 1), 1)
            logits, pull_back = jax.vjp(lambda p: over_rows(p, x, seen), self.parameters)
            return logits, lambda r: _inexact(pull_back(r.astype(logits.dtype))[0])

        width = self.shape[0] * self.shape[1]
        scorer = Scorer(jnp.zeros(self.shape[0]), score, lambda gradient, _: gradient, width)
        return on_dense_blocks(lambda _: scorer, layout)

    def expected(self, statistics: list[Array], anchor: Self) -> Array:
        pairs = zip(_inexact(self.parameters), statistics, strict=True)
        return sum((jnp.vdot(value, slope) for value, slope in pairs), jnp.zeros(()))


@dataclass(frozen=True)
class Traced:
    """A traced function that takes the arrays it had closed over as its first argument."""

    jaxpr: Any

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.jaxpr, len(self.jaxpr.in_avals) - 2)

    def __call__(self, parameters: list[Array], *arguments: Array) -> Array:
        return jax.core.eval_jaxpr(self.jaxpr.jaxpr, self.jaxpr.consts, *parameters, *arguments)[0]


def bounds_of(components: Any) -> list[Array]:
    """The arrays that bound the support of a distribution, or of each one in a product."""
    if isinstance(components, Sequence):
        return [bound for _, part in components for bound in bounds_of(part)]
    return [x for x in vars(cell_support(components.support)).values() if isinstance(x, Array)]


def cell_support(support: Any) -> Any:
    """The constraint on each cell of an event that has this support."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def _within_support(distribution: Any, row: Array, is_seen: Array) -> tuple[Array, Array]:
    """Which cells lie in the support; and the row with harmless values for others and missing ones.

    A shifted or scaled distribution declares no bounds, so its base must be asked.
    """
    if type(distribution) is TransformedDistribution and distribution.support is constraints.real:
        transform = ComposeTransform(distribution.transforms)
        inside, base = _within_support(distribution.base_dist, transform.inv(row), is_seen)
        return inside, jnp.where(inside & is_seen, row, transform(base))
    of_cells = cell_support(distribution.support)
    inside = _contains(of_cells, row)
    if of_cells.event_dim:
        return inside, row
    row = jnp.broadcast_to(row, inside.shape)
    return inside, jnp.where(inside & is_seen, row, of_cells.feasible_like(row))


def _contains(support: Any, row: Array) -> Array:
    """Whether each cell lies within its bounds. A bound itself counts, such as a time of zero.

    Any angle will do, and so will shares and counts whose total is not quite the declared one.
    """
    if support.event_dim or support is constraints.real or support is constraints.circular:
        return jnp.ones(row.shape, bool)
    if support.is_discrete:
        return support.check(row)
    nudge = 1e-12 * jnp.abs(row) + 1e-30
    return support.check(row + nudge) | support.check(row - nudge)


def _inexact(arrays: list[Array]) -> list[Array]:
    return [array for array in arrays if jnp.issubdtype(array.dtype, jnp.inexact)]
