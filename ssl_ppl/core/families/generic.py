"""Any other distribution can be a component through its `log_prob`, which is only slower."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr
from jaxtyping import Scalar
from numpyro.distributions import Distribution, TransformedDistribution, constraints
from numpyro.distributions.constraints import Constraint
from numpyro.distributions.transforms import ComposeTransform

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.families.base import ComponentsLike, Family, RowFormat, Scorer
from ssl_ppl.core.families.discrete import require_range
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.fingerprint import fingerprint


class GenericFamily(Family[list[Array]]):
    """The gradient with respect to its parameters takes the place of sufficient statistics."""

    parameters: list[Array]
    log_prob: _LogProb = static()
    is_columnwise: bool = static()
    is_discrete: bool = static()

    @classmethod
    def of(cls, distribution: Distribution, shape: tuple[int, int]) -> Self:
        """Split a distribution over cells or over rows into its arrays and a traced `log_prob`."""
        support, is_columnwise = distribution.support, distribution.event_shape == ()

        def log_prob(row: Array, seen: Array) -> Array:
            return jnp.broadcast_to(log_density_of_rows(distribution, row, seen), shape[:1])

        row = jax.ShapeDtypeStruct(shape[1:], jnp.result_type(float))
        traced = jax.make_jaxpr(log_prob)(row, row)
        parameters = list(traced.consts)
        opened = jax.make_jaxpr(partial(jax.core.eval_jaxpr, traced.jaxpr))(parameters, row, row)
        return cls(parameters, _LogProb(opened), is_columnwise, support.is_discrete, shape=shape)

    @property
    def is_exponential(self) -> bool:
        return False

    def validate(self, X: Matrix) -> None:
        if self.is_discrete:
            require_range(X, "whole numbers", low=-np.inf, whole=True)

    def scorer(self, layout: RowFormat) -> Scorer[list[Array]]:
        require_columnwise(self.is_columnwise, layout.has_missing)

        def score(block: Block) -> Scored:
            x = block.dense().x.astype(jnp.result_type(float))
            seen = jnp.ones_like(x) if block.seen is None else block.seen.astype(x.dtype)
            over_rows = jax.vmap(self.log_prob, (None, 1, 1), 1)
            logits, pull_back = jax.vjp(lambda p: over_rows(p, x, seen), self.parameters)
            return logits, lambda r: _inexact(pull_back(r.astype(logits.dtype))[0])

        return Scorer(jnp.zeros(self.shape[0]), score, self.shape[0] * self.shape[1])

    def expected(self, statistics: list[Array], anchor: Self) -> Scalar:
        pairs = zip(_inexact(self.parameters), statistics, strict=True)
        return sum((jnp.vdot(value, slope) for value, slope in pairs), jnp.zeros(()))


@dataclass(frozen=True)
class _LogProb:
    """A row's log density under each component, given the parameters and which cells are seen."""

    jaxpr: Jaxpr

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.jaxpr, len(self.jaxpr.in_avals) - 2)

    def __call__(self, parameters: list[Array], row: Array, seen: Array) -> Array:
        return jax.core.eval_jaxpr(self.jaxpr.jaxpr, self.jaxpr.consts, *parameters, row, seen)[0]


def log_density_of_rows(distribution: Distribution, rows: Array, seen: Array) -> Array:
    """Sum `log_prob` over the cells that are `seen`. Outside the support it is minus infinity."""
    inside, rows = _within_support(distribution, rows, seen > 0)
    value = distribution.log_prob(rows.astype(int) if distribution.support.is_discrete else rows)
    value = jnp.where(seen > 0, value, 0).sum(-1) if distribution.event_shape == () else value
    return jnp.where((inside | (seen == 0)).all(-1), value, -jnp.inf)


def require_columnwise(is_columnwise: bool, has_missing: bool) -> None:
    if has_missing and not is_columnwise:
        raise ValueError(
            "X has missing cells, and these components cannot marginalise them. Use a distribution "
            "over single cells with .to_event(1), or a multivariate normal that all rows share."
        )


def bounds_of(components: ComponentsLike) -> list[Array]:
    """The arrays that bound the support of a distribution, or of each one in a product."""
    if isinstance(components, Sequence):
        return [bound for _, part in components for bound in bounds_of(part)]
    return [x for x in vars(cell_support(components.support)).values() if isinstance(x, Array)]


def cell_support(support: Constraint) -> Constraint:
    """The constraint on each cell of an event that has this support."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def _within_support(distribution: Distribution, row: Array, seen: Array) -> tuple[Array, Array]:
    """Find the cells in the support, and give harmless values to the rest and to missing ones.

    A shifted or scaled distribution declares no bounds, so its base must be asked.
    """
    if type(distribution) is TransformedDistribution and distribution.support is constraints.real:
        transform = ComposeTransform(distribution.transforms)
        inside, base = _within_support(distribution.base_dist, transform.inv(row), seen)
        return inside, jnp.where(inside & seen, row, transform(base))
    of_cells = cell_support(distribution.support)
    inside = _contains(of_cells, row)
    if of_cells.event_dim:
        return inside, row
    row = jnp.broadcast_to(row, inside.shape)
    return inside, jnp.where(inside & seen, row, of_cells.feasible_like(row))


def _contains(support: Constraint, row: Array) -> Array:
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
