"""A mixture's E-step, and the arithmetic on statistics that were taken at different values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from ssl_ppl.core import families
from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.contract.kernel import Mixture, Statistics
from ssl_ppl.core.families.normal import CentredMoments
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.devices import on_host
from ssl_ppl.core.runtime.numerics import WIDE_VECTORS, on_cpu
from ssl_ppl.core.runtime.threads import in_threads, num_cores
from ssl_ppl.inference.energy import Surrogate, mixture_of

GAUSSIAN = (families.Normal, families.MultivariateNormal)
_DISCRETE = (families.Bernoulli, families.Categorical, families.discrete.Counts)

#: One pass over some rows, from a mixture to their term of the objective and their statistics.
type Sweep = Callable[[Mixture], tuple[Array, Statistics]]
#: A wrapper calls a sweep, and may change the mixture that goes in or the statistics that come out.
type Wrapper = Callable[[Sweep, Mixture], tuple[Array, Statistics]]


class Assignment(NamedTuple):
    """How an E-step divides each row among the components. The default is by its posterior.

    It is a pytree, so a number in it, such as a temperature, can change without a compilation.
    """

    assign: kernel.Assign = Partial(kernel.exact_e_step)
    wrappers: tuple[Wrapper, ...] = ()

    def inside(self, wrapper: Wrapper) -> Assignment:
        return self._replace(wrappers=(*self.wrappers, wrapper))

    def sweep(
        self, mixture: Mixture, data: Data, share: tuple[int | Array, int] = (0, 1)
    ) -> tuple[Array, Statistics]:
        """Run `kernel.sweep` under this assignment."""
        sweep: Sweep = partial(kernel.sweep, data=data, part=share, assign=self.assign)
        for wrapper in self.wrappers:
            sweep = partial(wrapper, sweep)
        return sweep(mixture)


class Expectation(NamedTuple):
    """What an E-step finds. Over disjoint rows, `likelihood` and `statistics` add up."""

    values: Values  #: where it was taken
    statistics: Statistics
    likelihood: float = 0.0  #: or the bound that stands for it, under another assignment
    log_prior: float = 0.0
    power: float = 1.0  #: of the likelihood in the objective
    own_centres: bool = False  #: whether it was taken with `Data.own_centres`
    #: a term of the likelihood that the statistics leave out, so that no M-step has a closed form
    remainder: Surrogate | None = None

    @property
    def objective(self) -> float:
        return float(self.power * self.likelihood + self.log_prior)

    def plus(self, other: Expectation, sign: int = 1) -> Expectation:
        """Add, or take away, the rows of another E-step at the same values."""
        likelihood, statistics = jax.tree.map(
            lambda own, more: np.asarray(own) + sign * np.asarray(more),
            (self.likelihood, self.statistics),
            (other.likelihood, other.statistics),
        )
        return self._replace(likelihood=float(likelihood), statistics=statistics)

    def moved(self, program: Program, sample: Data, values: Values) -> Expectation:
        """Restate the same responsibilities at new values: their bound, and their statistics."""
        gain, statistics = _moved(program, sample, self.statistics, self.values, values)
        likelihood = self.likelihood + float(gain)
        return self._replace(values=values, statistics=statistics, likelihood=likelihood)


def expect(program: Program, values: Values, data: Data, assignment: Assignment) -> Expectation:
    """Take the statistics of `data` at `values`. Every E-step of a mixture comes through here.

    If one centre for all components proves too inaccurate, it starts again with one for each.
    """
    count = _num_threads(program, data)
    parts = in_threads(lambda i: _sweep(program, values, data, assignment, i, count), range(count))
    scalars = np.array([np.asarray(scalars) for scalars, _ in parts])
    _, log_prior, power, needs_own_centres = scalars[0]
    if needs_own_centres and not data.own_centres:
        return expect(program, values, replace(data, own_centres=True), assignment)
    total, *others = (statistics for _, statistics in parts)
    if others:
        total = jax.tree.map(lambda *sums: sum(map(np.asarray, sums)), total, *others)
    return Expectation(values, total, scalars[:, 0].sum(), log_prior, power, data.own_centres)


def keeps_statistics(family: families.Family | Mixture) -> bool:
    """Whether statistics taken at some values can still serve at others."""
    if isinstance(family, Mixture):
        return family.by_row is None and keeps_statistics(family.family)
    if isinstance(family, ProductFamily):
        return all(map(keeps_statistics, family.parts))
    return isinstance(family, (*GAUSSIAN, *_DISCRETE, families.Remainder))


def with_pool_times(data: Data, factor: float | Floats) -> Data:
    """Multiply the weights of the unlabelled rows by one factor, or by one a row."""
    weight = on_host(data.weight) * np.where(on_host(data.y) < 0, factor, 1)
    placed = None if data.mesh is None else data.weight.sharding
    return replace(data, weight=jax.device_put(weight.astype(data.weight.dtype), placed))


def subset(data: Data, rows: Indices, size: int) -> Data:
    """Take these rows of `data`, padded to `size`."""
    return _take(data, np.resize(rows, size), len(rows))


@jax.jit
def _take(data: Data, rows: Array, count: Array) -> Data:
    part = data.take(rows)
    return replace(part, weight=jnp.where(jnp.arange(len(rows)) < count, part.weight, 0))


def _num_threads(program: Program, data: Data) -> int:
    """Share the rows among as many threads as have a millisecond of work each."""
    assert program.mixture is not None
    if data.mesh is not None or not on_cpu():
        return 1
    cells = jax.tree.leaves(data.rows)[0].size * program.mixture.weights.size
    return max(1, min(num_cores(), cells // 2**22, data.num_rows // 4096))


@partial(jax.jit, static_argnums=(0, 5), compiler_options=WIDE_VECTORS)
def _sweep(
    program: Program, values: Values, data: Data, assignment: Assignment, thread: Array, count: int
) -> tuple[Array, Statistics]:
    run = run_at(program.model, data, values)
    mixture = mixture_of(run)
    likelihood, statistics = assignment.sweep(mixture, data, (thread if count > 1 else 0, count))
    needs_own_centres = mixture.family.needs_own_centres(kernel.format_of(data))
    return jnp.stack([likelihood, run.log_prior(), run.power, needs_own_centres]), statistics


@partial(jax.jit, static_argnums=0)
def _moved(
    program: Program, data: Data, statistics: Statistics, old: Values, new: Values
) -> tuple[Array, Statistics]:
    then, now = (mixture_of(run_at(program.model, data, values)) for values in (old, new))
    gain = now.expected(statistics, then) - then.expected(statistics, then)
    return gain, statistics._replace(family=_recentred(now.family, then.family, statistics.family))


def _recentred(now: families.Family, then: Any, statistics: Any) -> object:
    """Gaussian statistics are moments about the means, so they follow when the means move."""
    if isinstance(now, ProductFamily):
        return [_recentred(*each) for each in zip(now.parts, then.parts, statistics, strict=True)]
    if not isinstance(now, GAUSSIAN):
        return statistics
    first = statistics.first - statistics.mass.reshape(now.shape[0], -1) * (now.loc - then.loc)
    second = now.squares if isinstance(now, families.Normal) else now.scatter
    return CentredMoments(statistics.mass, first, second(statistics, then))
