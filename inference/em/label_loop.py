"""EM on a diagnostic program, over the labels of the pool (Seeger 2002, section 2.4, eq. 13).

The labels are those of `Problem.sample_rows`. The strengths stay where the evidence of the given
labels puts them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.contract.observations import LabelObservation
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.inference.descent import descend, minimise
from ssl_ppl.inference.em.loop import STILL_CLIMBING, Loop
from ssl_ppl.inference.em.stages import Rule, Stage
from ssl_ppl.inference.energy import Energy, as_draws
from ssl_ppl.inference.evidence.solver import solve
from ssl_ppl.inference.problem import Problem, Result


@dataclass
class _LabelLoop(Loop):
    """Its statistics are the weight of each label of each row, `[class, row]`."""

    by_view: bool = False  #: whether each view must explain the labels by itself

    def e_steps(self, data: Data) -> Iterator[tuple[float, Any]]:
        while True:
            objective, targets = _impute(
                self.program, self.values, self.sample, data, self.stage.rule
            )
            yield float(objective), targets

    def maximise(self, data: Data, statistics: Any) -> None:
        strengths = {name: self.values[name] for name in self.program.strengths}
        energy = Energy.of(self.program, self.sample, jacobian=False, fixed=strengths)
        energy = replace(energy, bound=_Imputed(data, statistics, self.by_view))
        start, steps = energy.vector(self.values), self.stage.m_steps
        units = self.units_for(start)
        step = descend(energy, start, steps, units) if steps else minimise(energy, start, 1e-4)
        self.values, self.units = energy.values(step.vector), step.scale


def fill_in(problem: Problem, schedule: Sequence[Stage], max_iter: int, tol: float) -> Result:
    """Latent labels that follow the model's own beliefs. Plain EM only reaches the mode of MAP."""
    solution, pool = solve(problem), _pool(problem)
    values = {**solution.values, **(problem.init[0] if problem.init else {})}
    tol /= np.asarray(pool.weight).sum()  # The objective does not grow with the pool.
    loop = _LabelLoop(problem.program, problem.data, values)
    with problem.progress_bar("EM", max_iter) as bar:
        loop.approach(schedule, pool, tol).run(pool, max_iter, tol, bar.update)
    concerns = () if loop.converged else (STILL_CLIMBING.format(max_iter),)
    draws = as_draws(problem.program, problem.data, loop.values)
    return Result(draws, concerns, np.array(loop.history), evidence=solution.evidence)


def take_turns(problem: Problem, stage: Stage, rounds: int, quota: int | Sequence[int]) -> Result:
    """Blum and Mitchell's co-training: each view in turn labels the rows that it is surest of.

    Every view then learns from all the labels so far. With one view this is self-training.
    """
    program, pool, quotas = problem.program, _pool(problem), np.asarray(quota)
    if (
        quotas.shape not in ((), (pool.num_classes,))
        or quotas.dtype.kind != "i"
        or quotas.min() < 0
    ):
        raise ValueError(f"quota must be a count, or one for each of {pool.num_classes} classes.")
    labelled, weight = np.asarray(pool.y) >= 0, np.asarray(pool.weight)
    targets = weight * labelled * np.asarray(pool.label_likelihood(), float)
    waiting = ~labelled & (weight > 0)
    worth = stage.unlabeled_weight * (weight[labelled].mean() if labelled.any() else 1.0)

    solution = solve(problem)
    loop = _LabelLoop(program, problem.data, solution.values, stage, by_view=True)

    def learn() -> Any:
        loop.maximise(pool, targets)
        return np.asarray(_log_probs(program, True, pool, loop.values))

    log_p = learn()
    with problem.progress_bar("EM", rounds) as bar:
        for _ in range(rounds):
            for teacher in range(len(log_p)):
                for label, count in enumerate(np.broadcast_to(quotas, pool.num_classes)):
                    rows = np.flatnonzero(waiting)
                    surest = rows[np.argsort(-log_p[teacher, label, rows], kind="stable")[:count]]
                    targets[label, surest], waiting[surest] = worth, False
                log_p = learn()
            bar.update()
    return Result(as_draws(program, problem.data, loop.values), evidence=solution.evidence)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Imputed:
    """The log likelihood of the given and the imputed labels."""

    pool: Data
    targets: Any
    by_view: bool = static()

    def __call__(self, program: Program, run: Run) -> Array:
        return jnp.sum(self.targets * _log_probs(program, self.by_view, self.pool, run.values))


@partial(jit, static_argnums=(0, 1))
def _log_probs(program: Program, by_view: bool, data: Data, values: Values) -> Array:
    observation = run_at(program.model, data, values).observation
    assert isinstance(observation, LabelObservation)
    return observation.view_log_probs() if by_view else observation.class_log_probs()[None]


@partial(jit, static_argnums=0)
def _impute(
    program: Program, values: Values, data: Data, pool: Data, rule: Rule
) -> tuple[Array, Array]:
    """The objective, whose prior reads `data`, and the weight of each label of `pool`."""
    evidence = jnp.where(pool.y >= 0, safe_log(pool.label_likelihood()), 0)
    rows, targets = rule(_log_probs(program, False, pool, values)[0] + evidence, pool)
    run = run_at(program.model, data, values)
    return run.power * rows.sum() + run.log_prior(), targets


def _pool(problem: Problem) -> Data:
    """The labelled rows with a bounded sample of the others."""
    data = problem.data
    return Data.pack(problem.sample_rows, data.summary, data.rows.dtype, data.state)
