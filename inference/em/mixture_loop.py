"""EM on a mixture, and runs of it from several starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Any

import jax
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.devices import on_host
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference import starts
from ssl_ppl.inference.descent import descend
from ssl_ppl.inference.em import conjugate, e_step, m_step
from ssl_ppl.inference.em.loop import Loop
from ssl_ppl.inference.em.stages import Rule, Stage
from ssl_ppl.inference.energy import Energy, mixture_of
from ssl_ppl.inference.problem import EarlierBatches, Problem

_M_STEPS = 15  # L-BFGS iterations in an M-step with no closed form


@dataclass
class MixtureLoop(Loop):
    """EM over each row's component."""

    past: EarlierBatches | None = None

    @property
    def turns(self) -> int:
        if not self.stage.co_teach:
            return self.stage.shares
        assert self.program.mixture and isinstance(self.program.mixture.family, ProductFamily)
        return len(self.program.mixture.family.parts)

    def e_steps(self, data: Data) -> Iterator[tuple[float, Any]]:
        inputs = _labelled_inputs(data) if self.stage.conditional else None
        for found in self._expectations(data):
            if self.past is not None:
                found = e_step.with_past(self.program, self.sample, self.past, found)
            marginal = 0.0 if inputs is None else self._expect(inputs, Rule()).likelihood
            objective = found.power * (found.likelihood - marginal) + found.log_prior
            yield float(objective), (found.statistics, inputs)

    def maximise(self, data: Data, statistics: Any) -> None:
        program, stage, anchor = self.program, self.stage, self.values
        sums, inputs = statistics
        closed = () if stage.conditional else conjugate.conjugate_sites(program)
        if closed:
            self.values = _closed_form(program, anchor, sums, self.sample)
        if rest := tuple(name for name in program.sites if name not in closed + program.strengths):
            energy = self._energy(data, rest, anchor, sums, inputs)
            start, steps = energy.vector(self.values), stage.m_steps or _M_STEPS
            step = descend(energy, start, steps, self.units_for(start))
            self.values, self.units = energy.values(step.vector), step.scale
        if stage.covariance:
            self.values = m_step.narrowed(program, self.values, stage.covariance, sums.counts)

    def log_joint(self) -> Floats:
        """`[component, row]` for the sample, at the latest values."""
        return np.asarray(_log_joint(self.program, self.values, self.sample))

    def _expectations(self, data: Data) -> Iterator[e_step.Expectation]:
        program, rule = self.program, self.stage.rule
        if self.stage.co_teach:
            return e_step.by_views(
                program,
                self.sample,
                self.turns,
                lambda v: self._expect(data, replace(rule, exponents=v)),
            )
        if self.turns > 1:
            return e_step.by_shares(program, data, self.turns, lambda d: self._expect(d, rule))
        return (self._expect(data, rule) for _ in count())

    def _expect(self, data: Data, rule: Rule) -> e_step.Expectation:
        found = e_step.expect(
            self.program, self.values, replace(data, own_centres=self.own_centres), rule
        )
        if found.needs_own_centres and not self.own_centres:
            self.own_centres = True
            return self._expect(data, rule)
        return found

    def _energy(
        self,
        data: Data,
        names: tuple[str, ...],
        anchor: Values,
        sums: kernel.Statistics,
        inputs: Data | None,
    ) -> Energy:
        """What the M-step descends over the sites `names`."""
        assert self.program.mixture is not None
        bound: Any = m_step.Direct(self.stage.rule)
        if self.program.mixture.family.is_exponential:
            bound = m_step.Bound(anchor, sums)
            data = data if self.program.pool_terms else self.sample
        if inputs is not None:
            bound = m_step.Conditional(bound, replace(inputs, own_centres=self.own_centres))
        data = replace(data, own_centres=self.own_centres)
        return Energy(self.program, data, names, fixed=self.values, bound=bound)


def iterate(
    program: Program, data: Data, values: Values, assign: kernel.Assign, steps: int
) -> Values:
    """Run `steps` iterations of plain EM on a mixture whose sites are all conjugate."""
    for _ in range(steps):
        found = e_step.expect(program, values, data, Rule(assign=assign))
        values = _closed_form(program, values, found.statistics, data)
    return jax.device_get(values)


def climbs(
    problem: Problem,
    restarts: int | None,
    max_iter: int,
    tol: float,
    schedule: Sequence[Stage] = (Stage(),),
) -> list[MixtureLoop]:
    """Runs on the sample from the user's values, or else from label-informed starts; best first."""
    free = starts.with_clamp(problem.sample)
    runs = _beginnings(problem, restarts, free, Stage(covariance=schedule[0].covariance))
    runs = [climb.approach(schedule, free, tol) for climb in runs]
    if problem.data is not problem.sample:
        if len(runs) == 1 and (tol == 0 or problem.init):
            return runs
        tol = max(tol, 1e-4 if len(runs) > 1 else 1e-5)
    with problem.progress_bar("EM", len(runs) * max_iter) as bar:
        for index, climb in enumerate(runs):
            climb.run(free, max_iter, tol, bar.update, problem.checkpoint.slot(f"start {index}"))
            bar.update((index + 1) * max_iter - bar.n)
    return sorted(runs, key=lambda climb: np.nan_to_num(-climb.history[-1], nan=np.inf))


def _beginnings(
    problem: Problem, restarts: int | None, free: Data, stage: Stage
) -> list[MixtureLoop]:
    program = problem.program
    if restarts is not None:
        require_counts(restarts=restarts)
    if problem.init_is_complete:
        return [MixtureLoop(program, free, given, past=problem.earlier) for given in problem.init]
    centre, table = starts.prior_centre(problem)
    if problem.init or (table is None and (problem.sample_rows.y >= 0).all()):
        restarts = 1
    restarts = restarts or (1 if starts.labels_pin_components(problem, table) else 3)
    guesses = islice(starts.guesses(problem, table), restarts)
    runs = [MixtureLoop(program, free, centre, stage).run(guess, 3, 0) for guess in guesses]
    return [replace(runs[0], values={**runs[0].values, **given}) for given in problem.init] or runs


def _labelled_inputs(data: Data) -> Data:
    rows = np.flatnonzero(on_host(data.y) >= 0)
    return replace(e_step.subset(data, rows, padded_size(len(rows))).without_labels(), clamp=None)


@partial(jit, static_argnums=0)
def _log_joint(program: Program, values: Values, data: Data) -> Array:
    return kernel.log_joint(mixture_of(run_at(program.model, data, values)), data)


_closed_form = jit(conjugate.update, static_argnums=0)
