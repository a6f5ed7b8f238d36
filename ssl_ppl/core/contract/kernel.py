"""The one pass over the rows that serves every back end.

It gives a mixture's log likelihood and its expected statistics `S = sum_i r_i T(x_i)`. For EM
that is the E-step. For the others, the gradient of the log likelihood is that of the expected
complete log likelihood at fixed `S`, so no derivative has to visit the rows again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, PyTree, Scalar

from ssl_ppl.core.contract.row_terms import ByRow, with_row_terms
from ssl_ppl.core.families.base import Family, RowFormat
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.tiles import SparseRows
from ssl_ppl.core.runtime.numerics import (
    exact_products,
    floor_power_of_two,
    on_cpu,
    rounded,
    safe_log,
)

#: `(i, n)` stands for the i-th of n equal parts of the rows, so that threads can share a pass.
type Portion = tuple[int | Array, int]
#: An E-step on one block. It takes the log joint `[component, row]`, the labels and the number of
#: the block, and gives each row's term of the objective and its responsibilities, both weighted.
type Assign = Callable[[Array, Data, Array], tuple[Array, Array]]


class Statistics(NamedTuple):
    """Sums over rows, weighted by the responsibilities. Those of disjoint rows add up."""

    counts: Float[Array, " component"]
    table: Float[Array, "component class"] | None  #: the labels that each component explains
    family: PyTree  #: of the type that the family declares
    by_row: PyTree = None  #: the gradient in the parameters of any terms that differ by row


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture:
    """`p(x, t) = sum_k weights_k p(x | k) table_kt`. Without a table, component k is class k."""

    weights: Float[Array, " component"]
    table: Float[Array, "component class"] | None
    family: Family
    by_row: ByRow | None = None  #: the weights, densities and label likelihoods of single rows

    @property
    def is_exponential(self) -> bool:
        """Whether `expected` is a bound at all parameters, and not only right to first order."""
        return self.by_row is None and self.family.is_exponential

    def expected(self, statistics: Statistics, anchor: Self) -> Scalar:
        """EM's objective, from statistics taken at `anchor`. It visits no rows."""
        value = statistics.counts @ safe_log(self.weights)
        if self.table is not None and statistics.table is not None:
            value += jnp.sum(statistics.table * safe_log(self.table))
        if self.by_row is not None:
            slopes = jax.tree.map(jnp.vdot, statistics.by_row, self.by_row.parameters)
            value += sum(jax.tree.leaves(slopes))
        return value + self.family.expected(statistics.family, anchor.family)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SelectedMixture(Mixture):
    """A mixture whose rows get their labels at a rate that depends on their class.

    A label t then has the likelihood `rates[t]`, and no label has `1 - rates[t]` under class t.
    All rows share these numbers, so they fold into the parameters and keep the kernel fast: these
    weights are `P(k, no label)`, and this table is `P(k, label t) / P(k, no label)`.
    """

    @classmethod
    def of(cls, population: Mixture, rates: Array) -> Self:
        table = jnp.eye(len(rates)) if population.table is None else population.table
        missed = jnp.maximum(table @ (1 - rates), 1e-30)  # Zero would not cancel in a labelled row.
        weights, table = population.weights * missed, table * rates / missed[:, None]
        return cls(weights, table, population.family, population.by_row)


def format_of(data: Data) -> RowFormat:
    rows, is_sparse = data.rows, isinstance(data.rows, SparseRows)
    centre = rounded(data.summary.mean, rows.dtype)
    return RowFormat(centre, rows.dtype, is_sparse, rows.has_missing, data.own_centres)


def exact_e_step(
    logits: Float[Array, "component row"], labels: Data, index: Array | None = None
) -> tuple[Float[Array, " row"], Float[Array, "component row"]]:
    """The exact E-step, an `Assign`: each row's log likelihood, and `p(k | x, t)`."""
    top = lax.stop_gradient(logits.max(0))
    odds = jnp.exp(logits - top)
    total = odds.sum(0)
    rows = jnp.where(labels.weight > 0, labels.weight * (top + jnp.log(total)), 0)
    return rows, odds * (labels.weight / total)


def sweep(
    mixture: Mixture, data: Data, part: Portion = (0, 1), assign: Assign = exact_e_step
) -> tuple[Scalar, Statistics]:
    """Visit the rows once, for their log likelihood (less `log_base`) and their statistics."""

    def on_device(data: Data, device: int | Array) -> tuple[Scalar, Statistics]:
        scorer = mixture.family.scorer(format_of(data))
        exact_bias = scorer.bias + safe_log(mixture.weights)
        bias = rounded(exact_bias, data.rows.dtype)
        size, table = _block_size(mixture, scorer.width, data), mixture.table

        def visit(index: Array) -> tuple[Scalar, Statistics]:
            labels = data.block(index, size)
            logits, collect = scorer.score(data.rows.block(index, size))
            logits += bias.astype(logits.dtype)[:, None]
            logits, given, collect_slopes = with_row_terms(logits, mixture.by_row, table, labels)
            logits, collect_table = _admit_labels(logits, table, given)
            rows, r = assign(logits, labels, device * (data.num_rows // size) + index)
            slopes, r = collect_slopes(r), r.astype(data.rows.dtype)
            sums = Statistics(r.sum(1), collect_table(r), collect(r), slopes)
            return rows.sum(dtype=bias.dtype), sums

        value, sums = _sum_over_blocks(visit, data.num_rows // size, part)
        value += sums.counts @ (exact_bias - bias)  # Undo the rounding, which every row repeats.
        return value, sums._replace(family=scorer.finish(sums.family, sums.counts))

    with exact_products():
        return data.sum_over_devices(on_device)


@jax.custom_jvp
def log_likelihood(mixture: Mixture, data: Data) -> Scalar:
    """`sum_i w_i log p(x_i, t_i)`, less `log_base`, with t summed out where it is unknown."""
    return sweep(mixture, data)[0]


@log_likelihood.defjvp
def _log_likelihood_jvp(primals: tuple[Mixture, Data], tangents: PyTree) -> tuple[Array, Array]:
    # The statistics and the anchor stay functions of the parameters, so second derivatives are
    # those of the true likelihood and not of EM's bound.
    mixture, data = primals
    value, statistics = sweep(mixture, data)
    _, slope = jax.jvp(lambda m: m.expected(statistics, mixture), (mixture,), (tangents[0],))
    return value, slope.astype(value.dtype)


def log_base(family: Family, data: Data) -> Float[Array, " row"]:
    """The part of each row's log density that no parameter touches, which optimisers skip."""
    size = data.rows.block_size(1 if isinstance(data.rows, SparseRows) else data.num_features)

    def visit(index: Array) -> Array:
        return jnp.broadcast_to(family.log_base(data.rows.block(index, size)), size)

    return lax.map(visit, jnp.arange(data.num_rows // size)).ravel()


def log_joint(mixture: Mixture, data: Data) -> Float[Array, "component row"]:
    """`log p(x_i, k)`, less `log_base`, for every row. Labels play no part."""

    def visit(index: Array) -> Array:
        logits = scorer.score(data.rows.block(index, size))[0]
        if mixture.by_row is None:
            return logits
        return logits + mixture.by_row(data.block(index, size)).log_joint

    with exact_products():
        scorer = mixture.family.scorer(format_of(data))
        size = _block_size(mixture, scorer.width, data)
        logits = lax.map(visit, jnp.arange(data.num_rows // size))
    bias = scorer.bias + safe_log(mixture.weights)
    return logits.transpose(1, 0, 2).reshape(len(bias), -1) + bias[:, None]


def _block_size(mixture: Mixture, width: int, data: Data) -> int:
    count = len(mixture.weights)
    if mixture.by_row is None:
        return data.rows.block_size(width + count)
    if mixture.by_row.rerun is None:
        return data.num_rows
    cells = count * data.num_features  # A program may fill an array [row, component, column].
    most = max(floor_power_of_two(2**14 / cells), 32) if on_cpu() else data.num_rows
    return min(most, data.rows.block_size(4 * cells))


def _admit_labels(
    logits: Float[Array, "component row"],
    table: Float[Array, "component class"] | None,
    labels: Data,
) -> tuple[Float[Array, "component row"], Callable[[Array], Array | None]]:
    """Add each label's log likelihood, and give a map from responsibilities to `table` counts."""

    def only(allowed: Array, logits: Array) -> Array:
        component = jnp.arange(len(logits), dtype=allowed.dtype)[:, None]
        return jnp.where((allowed < 0) | (allowed == component), logits, -jnp.inf)

    if labels.clamp is not None:  # A guess does not hold a row in a component that excludes it.
        clamped = only(labels.clamp, logits)
        logits = jnp.where(clamped.max(0) > -jnp.inf, clamped, logits)
    if table is None and labels.soft is None:
        return only(labels.y, logits), lambda r: None
    if table is None:
        return logits + labels.log_label.T, lambda r: None
    evidence = labels.label_likelihood()
    beta = table.astype(evidence.dtype)
    mask = jnp.where(labels.y >= 0, safe_log(beta @ evidence), 0)
    return logits + mask, lambda r: beta * ((r * jnp.exp(jnp.minimum(-mask, 70))) @ evidence.T)


def _sum_over_blocks[T](visit: Callable[[Array], T], num_blocks: int, part: Portion) -> T:
    """Add up `visit` over the numbers of the blocks, in the widest float that is enabled."""
    visit = jax.jit(visit)  # Traced once, for its shapes and for the loop.
    shapes = jax.eval_shape(visit, jnp.int32(0))
    zero = jax.tree.map(lambda s: jnp.zeros(s.shape, jnp.result_type(float)), shapes)
    own, parts = part

    def add(index: Array, total: T) -> T:
        return jax.tree.map(jnp.add, total, visit(jnp.asarray(index, jnp.int32)))

    return lax.fori_loop(own * num_blocks // parts, (own + 1) * num_blocks // parts, add, zero)
