"""EM on a mixture, where each row's component is the latent variable."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.descent import require_bounded
from ssl_ppl.inference.em import conjugate, e_step
from ssl_ppl.inference.em.e_step import Assignment, Expectation
from ssl_ppl.inference.em.earlier import expanded, expansion
from ssl_ppl.inference.em.loop import Loop, Plan
from ssl_ppl.inference.energy import Energy, Surrogate, as_draws, mixture_of
from ssl_ppl.inference.evidence.solver import solve
from ssl_ppl.inference.problem import Result

_M_STEPS = 15  # L-BFGS iterations in an M-step with no closed form

_closed_form = jax.jit(conjugate.update, static_argnums=0)


def iterate(
    program: Program, data: Data, values: Values, assign: kernel.Assign, steps: int
) -> Values:
    """Run `steps` iterations of EM from `values`, on a mixture whose sites are all conjugate.

    `assign` is a pytree that gives the responsibilities, as `kernel.exact_e_step` does. Only one
    function is compiled, so a model can afford this while it prepares. The objective is not worked
    out, and `data.own_centres` stays as it is given.
    """
    for _ in range(steps):
        values = _iteration(program, values, data, assign)
    return jax.device_get(values)


@partial(jax.jit, static_argnums=0)
def _iteration(program: Program, values: Values, data: Data, assign: kernel.Assign) -> Values:
    mixture = mixture_of(run_at(program.model, data, values))
    return conjugate.update(program, values, kernel.sweep(mixture, data, assign=assign)[1], data)


class MixtureLoop(Loop[Expectation]):
    """The M-step has a closed form for conjugate sites, and is numerical for the others."""

    def expect(self, data: Data, assignment: Assignment) -> Expectation:
        data = replace(data, own_centres=self.own_centres)
        found = e_step.expect(self.problem.program, self.values, data, assignment)
        self.own_centres = found.own_centres
        return found

    def e_steps(self, data: Data) -> Iterator[Expectation]:
        """The rows of earlier batches count too, with the responsibilities that they had."""
        program, earlier = self.problem.program, self.problem.earlier
        for found in super().e_steps(data):
            if earlier is not None and not self._keeps_statistics:
                term = Partial(expanded, *earlier.statistics)
                likelihood = found.likelihood + float(_at(program, term, found.values, self.sample))
                found = found._replace(likelihood=likelihood, remainder=term)
            elif earlier is not None:
                sums = jax.tree.unflatten(jax.tree.structure(found.statistics), earlier.statistics)
                before = Expectation(earlier.values, sums)
                found = found.plus(before.moved(program, self.sample, found.values))
            yield found

    def maximise(self, data: Data, found: Expectation) -> None:
        program = self.problem.program
        closed = conjugate.conjugate_sites(program) if found.remainder is None else ()
        if closed:
            self.values = _closed_form(program, self.values, found.statistics, self.sample)
        if rest := tuple(name for name in program.sites if name not in closed + program.strengths):
            self.lower(self._energy(data, rest, found), self.stage.m_steps or _M_STEPS)
        self.values = self.stage.constrain(self.values, found.statistics)

    def finish(self, plan: Plan) -> Result:
        """Choose the strengths, which stood at their start so far, and go on to all the rows."""
        problem, program = self.problem, self.problem.program
        if program.strengths and problem.earlier is None:
            self.values = solve(problem.on_sample(), self.values).values
            self.run(self.sample, plan.max_iter, plan.tol)
        if problem.data is not problem.sample:
            with problem.progress_bar("EM", plan.max_iter) as bar:
                slot = problem.slot("all rows")
                self.run(problem.data, plan.max_iter, plan.tol, bar.update, slot)
        values = jax.device_get(self.values)
        require_bounded(program, problem.data, values, self.history[-1])
        draws = as_draws(program, problem.sample, values)
        result = Result(draws, self.concerns(plan), np.array(self.history))
        found = self.latest
        assert found is not None
        if problem.earlier is not None and not self._keeps_statistics:
            return replace(
                result, statistics=expansion(problem, values, problem.earlier.statistics)
            )
        if found.remainder is not None or not self._keeps_statistics:
            return result
        return replace(result, statistics=[np.array(x) for x in jax.tree.leaves(found.statistics)])

    def log_joint(self) -> Floats:
        """Give `log p(x, k)` at the latest values, as `[component, row]` for the sample's rows."""
        padded = _log_joint(self.problem.program, self.values, self.sample)
        return np.asarray(padded)[:, : len(self.problem.sample_rows)]

    def class_probs(self) -> Floats:
        """Give `p(t | x)` at the latest values, as `[row, class]` for the sample's rows."""
        padded = _class_probs(self.problem.program, self.values, self.sample)
        return np.asarray(padded)[: len(self.problem.sample_rows)]

    @property
    def _keeps_statistics(self) -> bool:
        assert self.problem.program.mixture is not None
        return e_step.keeps_statistics(self.problem.program.mixture)

    def _energy(self, data: Data, names: tuple[str, ...], found: Expectation) -> Energy:
        """Build what a numerical M-step lowers over the sites `names`."""
        program = self.problem.program
        assert program.mixture is not None
        bound = Partial(_swept_again, self.stage.assignment)
        if program.mixture.is_exponential:
            bound = Partial(_expected, found.values, found.statistics)
            data = data if program.pool_terms else self.sample
        terms = (bound,) if found.remainder is None else (bound, found.remainder)
        energy = self.problem.energy(data=replace(data, own_centres=self.own_centres))
        return replace(energy, names=names, fixed=self.values, surrogate=terms)


def _expected(values: Values, statistics: kernel.Statistics, program: Program, run: Run) -> Array:
    """Give the expected complete log likelihood, from statistics that were taken at `values`."""
    anchor = run_at(program.model, run.observation.data, values)
    return mixture_of(run).expected(statistics, mixture_of(anchor))


def _swept_again(assignment: Assignment, program: Program, run: Run) -> Array:
    """Without sufficient statistics, each value and gradient of the objective needs a sweep."""
    mixture = mixture_of(run)
    anchor = lax.stop_gradient(mixture)
    value, statistics = assignment.sweep(anchor, run.observation.data)
    bound = mixture.expected(statistics, anchor)
    return value + (bound - lax.stop_gradient(bound))


@partial(jax.jit, static_argnums=0)
def _at(program: Program, term: Surrogate, values: Values, data: Data) -> Array:
    return term(program, run_at(program.model, data, values))


@partial(jax.jit, static_argnums=0)
def _log_joint(program: Program, values: Values, data: Data) -> Array:
    return kernel.log_joint(mixture_of(run_at(program.model, data, values)), data)


@partial(jax.jit, static_argnums=0)
def _class_probs(program: Program, values: Values, data: Data) -> Array:
    return lax.exp(run_at(program.model, data, values).observation.class_log_probs()).T
