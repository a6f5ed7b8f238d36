"""EM on a diagnostic program, over the labels of the pool (Seeger 2002, section 2.4, eq. 13).

The strengths stay where the evidence of the given labels puts them.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.em.e_step import Assignment
from ssl_ppl.inference.em.loop import Loop, Plan
from ssl_ppl.inference.energy import as_draws
from ssl_ppl.inference.evidence.solver import solve
from ssl_ppl.inference.problem import Problem, Result


class Imputation(NamedTuple):
    """What an E-step over labels finds."""

    objective: float
    targets: Float[Array, "class row"]  #: the weight of each label of each row


@dataclass
class LabelLoop(Loop[Imputation]):
    """The M-step fits the program to the given and the imputed labels."""

    evidence: float | None = None  #: of the given labels

    def expect(self, data: Data, assignment: Assignment) -> Imputation:
        program = self.problem.program
        objective, targets = _impute(program, self.values, self.sample, data, assignment.assign)
        return Imputation(float(objective), targets)

    def maximise(self, data: Data, found: Imputation) -> None:
        self.learn(Partial(_log_likelihood, data, found.targets))

    def learn(self, log_likelihood: Partial) -> None:
        """Take an M-step with `log_likelihood` in place of the program's own."""
        energy = self.problem.energy(strengths=self.values)
        self.lower(replace(energy, surrogate=(log_likelihood,)), self.stage.m_steps)

    def finish(self, plan: Plan) -> Result:
        draws = as_draws(self.problem.program, self.sample, self.values)
        return Result(draws, self.concerns(plan), np.array(self.history), evidence=self.evidence)


def fill_in_labels(problem: Problem, plan: Plan) -> LabelLoop:
    """Run EM with labels that follow the model's own beliefs. Plain EM ends where MAP does."""
    solution, pool = solve(problem), rows_to_label(problem)
    values = {**solution.values, **(problem.init[0] if problem.init else {})}
    # The objective does not grow with the pool, so neither does the tolerance.
    plan = plan._replace(tol=plan.tol / np.asarray(pool.weight).sum())
    loop = LabelLoop(problem, problem.data, values, evidence=solution.evidence)
    with problem.progress_bar("EM", plan.max_iter) as bar:
        return loop.approach(plan, pool).run(pool, plan.max_iter, plan.tol, bar.update)


def rows_to_label(problem: Problem) -> Data:
    """Pack the labelled rows with a bounded sample of the others."""
    data = problem.data
    return Data.pack(problem.sample_rows, data.summary, data.rows.dtype, data.state)


@partial(jax.jit, static_argnums=0)
def class_log_probs(program: Program, values: Values, data: Data) -> Float[Array, "class row"]:
    return run_at(program.model, data, values).observation.class_log_probs()


def _log_likelihood(pool: Data, targets: Array, program: Program, run: Run) -> Array:
    return jnp.sum(targets * _with_labels(program, run.values, pool))


def _with_labels(program: Program, values: Values, pool: Data) -> Float[Array, "class row"]:
    return run_at(program.model, pool, values).observation.class_and_label_log_probs()


@partial(jax.jit, static_argnums=0)
def _impute(
    program: Program, values: Values, data: Data, pool: Data, assign: kernel.Assign
) -> tuple[Array, Float[Array, "class row"]]:
    """Give the objective, whose prior reads `data`, and the weight of each label of `pool`."""
    rows, targets = assign(_with_labels(program, values, pool), pool, jnp.int32(0))
    run = run_at(program.model, data, values)
    return run.power * rows.sum() + run.log_prior(), targets
