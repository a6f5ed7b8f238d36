"""A mixture's E-step over a table, and E-steps that renew only a part of the statistics."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core import families
from ssl_ppl.core.arrays import Indices
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.families.normal import CentredMoments
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import WIDE_VECTORS, on_cpu, padded_size
from ssl_ppl.core.runtime.threads import in_threads, num_cores
from ssl_ppl.inference.em.stages import Rule
from ssl_ppl.inference.energy import mixture_of
from ssl_ppl.inference.problem import EarlierBatches

_GAUSSIAN = (families.Normal, families.MultivariateNormal)
_DISCRETE = (families.Bernoulli, families.Categorical, families.Multinomial, families.Poisson)


class Expectation(NamedTuple):
    """What an E-step finds. Over disjoint rows, `likelihood` and `statistics` add up."""

    values: Values  #: where it was taken
    likelihood: Any  #: under a rule, the bound that stands for it
    statistics: kernel.Statistics
    log_prior: Any
    needs_own_centres: Any  #: whether it should be taken again, with `Data.own_centres`
    power: Any = 1.0  #: of the likelihood in the objective


def expect(program: Program, values: Values, data: Data, rule: Rule) -> Expectation:
    """The statistics of `data` at `values`. Every E-step of a mixture comes through here."""
    lanes = _lanes(program, data)
    shares = in_threads(lambda i: _sweep(program, values, data, rule, i, lanes), range(lanes))
    scalars = np.array([np.asarray(scalars) for scalars, _ in shares])
    statistics = [statistics for _, statistics in shares]
    if lanes > 1:
        statistics = [jax.tree.map(lambda *parts: sum(map(np.asarray, parts)), *statistics)]
    return Expectation(values, scalars[:, 0].sum(), statistics[0], *scalars[0, 1:])


def with_past(
    program: Program, sample: Data, past: EarlierBatches, found: Expectation
) -> Expectation:
    """Add the statistics of rows that an earlier fit saw, which keep their responsibilities."""
    statistics = jax.tree.unflatten(jax.tree.structure(found.statistics), past.statistics)
    earlier = Expectation(past.values, 0.0, statistics, 0.0, False)
    return _combined(found, [(1, _carried(program, sample, earlier, found.values))])


def by_shares(
    program: Program, data: Data, count: int, take: Callable[[Data], Expectation]
) -> Iterator[Expectation]:
    """Sequential EM: `take` renews one share of the rows, and the others keep their statistics."""
    size = padded_size(-(-data.num_rows // count))
    shares = [subset(data, np.arange(first, data.num_rows, count), size) for first in range(count)]
    kept = [take(share) for share in shares]
    total = _combined(kept[0], [(1, other) for other in kept[1:]])
    for index, share in cycle(enumerate(shares)):
        yield total
        old, new = kept[index], take(share)
        total, old = (_carried(program, share, stale, new.values) for stale in (total, old))
        total, kept[index] = _combined(new, [(1, total), (-1, old)]), new


def by_views(
    program: Program, sample: Data, count: int, take: Callable[[Any], Expectation]
) -> Iterator[Expectation]:
    """Co-EM: each view in turn gets statistics from the exponents of all the others.

    Gaussian views also speak for the absent one. Otherwise each lesson would be vaguer than the
    last, until the classes merge; counts are overconfident as they are.
    """
    assert program.mixture is not None and isinstance(program.mixture.family, ProductFamily)
    is_gaussian = [_has_gaussian(part) for part in program.mixture.family.parts]
    exponents = (1 - np.eye(count)) * np.where(is_gaussian, count / (count - 1), 1)
    lessons = [take(others) for others in exponents]
    family = [lesson.statistics.family[view] for view, lesson in enumerate(lessons)]
    latest = lessons[-1]
    for view in cycle(range(count)):
        stale = latest._replace(statistics=latest.statistics._replace(family=family))
        yield stale
        latest = take(exponents[view])
        family = _carried(program, sample, stale, latest.values).statistics.family
        family[view] = latest.statistics.family[view]


def _has_gaussian(family: families.Family) -> bool:
    if isinstance(family, ProductFamily):
        return any(map(_has_gaussian, family.parts))
    return isinstance(family, _GAUSSIAN)


def keeps_statistics(family: families.Family) -> bool:
    """Whether statistics taken at some values can still serve at others."""
    if isinstance(family, ProductFamily):
        return all(map(keeps_statistics, family.parts))
    return isinstance(family, _GAUSSIAN + _DISCRETE)


def subset(data: Data, rows: Indices, size: int) -> Data:
    """These rows, padded to `size`."""
    return _take(data, np.resize(rows, size), len(rows))


@jit
def _take(data: Data, rows: Array, count: Array) -> Data:
    part = data.take(rows)
    return replace(part, weight=jnp.where(jnp.arange(len(rows)) < count, part.weight, 0))


def _lanes(program: Program, data: Data) -> int:
    """How many threads share the rows: as many as have a millisecond of work."""
    assert program.mixture is not None
    if data.mesh is not None or not on_cpu():
        return 1
    cells = jax.tree.leaves(data.rows)[0].size * program.mixture.weights.size
    return max(1, min(num_cores(), cells // 2**22, data.num_rows // 4096))


@partial(jit, static_argnums=(0, 5), compiler_options=WIDE_VECTORS)
def _sweep(
    program: Program, values: Values, data: Data, rule: Rule, lane: int, lanes: int
) -> tuple[Array, kernel.Statistics]:
    run = run_at(program.model, data, values)
    mixture = mixture_of(run)
    likelihood, statistics = rule.sweep(mixture, data, (lane, lanes) if lanes > 1 else (0, 1))
    needs_own_centres = mixture.family.needs_own_centres(kernel.format_of(data))
    return jnp.stack([likelihood, run.log_prior(), needs_own_centres, run.power]), statistics


def _combined(first: Expectation, others: list[tuple[int, Expectation]]) -> Expectation:
    """`first` with signed multiples of others that were taken at the same values."""
    signs = [1, *(sign for sign, _ in others)]
    likelihood, statistics = jax.tree.map(
        lambda *parts: sum(sign * np.asarray(x) for sign, x in zip(signs, parts, strict=True)),
        *((one.likelihood, one.statistics) for one in (first, *(other for _, other in others))),
    )
    return first._replace(likelihood=likelihood, statistics=statistics)


@partial(jit, static_argnums=0)
def _carried(program: Program, data: Data, old: Expectation, values: Values) -> Expectation:
    """The same responsibilities at new values: their bound there, and statistics about them."""
    then, now = (mixture_of(run_at(program.model, data, at)) for at in (old.values, values))
    gain = now.expected(old.statistics, then) - then.expected(old.statistics, then)
    family = _recentred(now.family, then.family, old.statistics.family)
    statistics = old.statistics._replace(family=family)
    return old._replace(values=values, likelihood=old.likelihood + gain, statistics=statistics)


def _recentred(now: Any, then: Any, statistics: Any) -> Any:
    if isinstance(now, ProductFamily):
        return [_recentred(*each) for each in zip(now.parts, then.parts, statistics, strict=True)]
    if not isinstance(now, _GAUSSIAN):
        return statistics
    first = statistics.first - statistics.mass.reshape(now.shape[0], -1) * (now.loc - then.loc)
    second = now.squares if isinstance(now, families.Normal) else now.scatter
    return CentredMoments(statistics.mass, first, second(statistics, then))
