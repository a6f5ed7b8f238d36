"""Variants that take smaller steps: a part of an M-step, or an E-step that renews only a part."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import cycle

import numpy as np
from jax import Array
from jax.tree_util import Partial

from ssl_ppl.core.contract.kernel import Mixture, Statistics
from ssl_ppl.core.families import Family
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference.em.conjugate import conjugate_sites
from ssl_ppl.inference.em.e_step import GAUSSIAN, Expectation, Sweep, keeps_statistics, subset
from ssl_ppl.inference.em.loop import Loop, Stage
from ssl_ppl.inference.em.variants.base import Switch, Variant

_NO_STATISTICS = "keeps sufficient statistics between steps, and these components have none"


class Generalised(Variant):
    """A numerical M-step gets only this many iterations of L-BFGS."""

    def check(self) -> None:
        require_counts(m_steps=self.value)
        is_numerical = len(conjugate_sites(self.program)) < len(self.program.sites)
        reason = "shortens a numerical M-step, and every site here has a closed form"
        self.require(is_numerical or "conditional" in self.options, reason)

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage._replace(m_steps=self.value)


class Sequential(Variant):
    """An M-step follows each of this many shares of the rows. The others keep their statistics."""

    def check(self) -> None:
        require_counts(shares=self.value)
        self.require_without("co_teach", why="each has its own way of taking turns")
        self.require(keeps_statistics(self.require_mixture()), _NO_STATISTICS)

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage._replace(e_steps=self._e_steps, turns=self.value) if self.value > 1 else stage

    def _e_steps(self, loop: Loop[Expectation], data: Data) -> Iterator[Expectation]:
        count, rows, assignment = self.value, np.arange(data.num_rows), loop.stage.assignment
        size = padded_size(-(-data.num_rows // count))
        shares = [subset(data, rows[first::count], size) for first in range(count)]
        kept = [loop.expect(share, assignment) for share in shares]
        total = reduce(Expectation.plus, kept)
        for index, share in cycle(enumerate(shares)):
            yield total
            new = loop.expect(share, assignment)
            total, old = (x.moved(self.program, share, new.values) for x in (total, kept[index]))
            total, kept[index] = new.plus(total).plus(old, -1), new


class CoTeaching(Switch):
    """Co-EM: each view of a product in turn learns from the responsibilities of the others."""

    def check(self) -> None:
        reason = "needs components that are a product over two or more views"
        self.require(len(self._views) > 1, reason)
        self.require(keeps_statistics(self.require_mixture()), _NO_STATISTICS)

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage._replace(e_steps=self._e_steps, turns=len(self._views))

    @property
    def _views(self) -> tuple[Family, ...]:
        family = self.require_mixture().family
        return family.parts if isinstance(family, ProductFamily) else ()

    def _e_steps(self, loop: Loop[Expectation], data: Data) -> Iterator[Expectation]:
        # Gaussian teachers are raised to a power that makes up for the absent view. Otherwise each
        # lesson would be vaguer than the last, until the classes merge. Counts are overconfident
        # as they are.
        count, is_gaussian = len(self._views), list(map(_has_gaussian, self._views))
        exponents = (1 - np.eye(count)) * np.where(is_gaussian, count / (count - 1), 1)
        teachers = [loop.stage.assignment.inside(Partial(self._sweep, own)) for own in exponents]
        lessons = [loop.expect(data, assignment) for assignment in teachers]
        family = [lesson.statistics.family[view] for view, lesson in enumerate(lessons)]
        latest = lessons[-1]
        for view in cycle(range(count)):
            combined = latest._replace(statistics=latest.statistics._replace(family=family))
            yield combined
            latest = loop.expect(data, teachers[view])
            family = combined.moved(self.program, loop.sample, latest.values).statistics.family
            family[view] = latest.statistics.family[view]

    @staticmethod
    def _sweep(exponents: Array, sweep: Sweep, mixture: Mixture) -> tuple[Array, Statistics]:
        assert isinstance(mixture.family, ProductFamily)
        return sweep(replace(mixture, family=replace(mixture.family, exponents=exponents)))


def _has_gaussian(family: Family) -> bool:
    if isinstance(family, ProductFamily):
        return any(map(_has_gaussian, family.parts))
    return isinstance(family, GAUSSIAN)
