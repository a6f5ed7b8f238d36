"""EM on a diagnostic program, over the labels of the pool (Seeger 2002, section 2.4, eq. 13).

The strengths stay where the evidence of the given labels puts them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from ssl_ppl.core.data import Data
from ssl_ppl.core.observations import LabelObservation
from ssl_ppl.core.program import Program
from ssl_ppl.core.rows import static
from ssl_ppl.core.tracing import Run, Values, run_at
from ssl_ppl.inference.descent import minimise
from ssl_ppl.inference.energy import Energy, as_draws
from ssl_ppl.inference.evidence import solve
from ssl_ppl.inference.problem import Problem, Result

STILL_CLIMBING = "EM was still climbing after max_iter={} iterations."


def soft(problem: Problem, max_iter: int, tol: float) -> Result:
    """Latent labels that follow the model's own beliefs. This only reaches the mode of MAP."""
    solution = solve(problem)
    values = {**solution.values, **(problem.init[0] if problem.init else {})}
    pool, evidence = _pool(problem)
    energy = _energy(problem, pool, values)
    vector, weight = energy.vector(values), np.asarray(pool.weight)
    history = [-energy.value_and_grad(vector)[0]]
    converged = tol == 0
    with problem.progress_bar("EM", max_iter) as bar:
        for _ in range(max_iter):
            log_p = np.asarray(_log_probs(problem.program, False, pool, energy.values(vector)))[0]
            belief = special.softmax(log_p + np.log(np.maximum(evidence, 1e-300)), 0)
            bound = _Imputed(weight * belief, by_view=False)
            vector = minimise(replace(energy, bound=bound), vector, tol=1e-4).vector
            history.append(-energy.value_and_grad(vector)[0])
            bar.update()
            if abs(history[-1] - history[-2]) < tol:
                converged = True
                break
    concerns = () if converged else (STILL_CLIMBING.format(max_iter),)
    draws = as_draws(problem.program, problem.data, energy.values(vector))
    return Result(draws, concerns, np.array(history), evidence=solution.evidence)


def robust(problem: Problem, rounds: int, quota: int | Sequence[int]) -> Result:
    """Blum and Mitchell's co-training: each view in turn labels the rows that it is surest of.

    Every view then learns from all the labels so far. With one view this is self-training.
    """
    pool, evidence = _pool(problem)
    quotas = np.asarray(quota)
    if (
        quotas.shape not in ((), (pool.num_classes,))
        or quotas.dtype.kind != "i"
        or quotas.min() < 0
    ):
        raise ValueError(f"quota must be a count, or one for each of {pool.num_classes} classes.")
    labelled, weight = np.asarray(pool.y) >= 0, np.asarray(pool.weight)
    targets, waiting = weight * labelled * evidence, ~labelled & (weight > 0)
    worth = weight[labelled].mean() if labelled.any() else 1.0

    solution = solve(problem)
    energy = _energy(problem, pool, solution.values)

    def learn(vector: Any) -> tuple[Any, Any]:
        bound = _Imputed(targets, by_view=True)
        vector = minimise(replace(energy, bound=bound), vector, tol=1e-4).vector
        return vector, np.asarray(_log_probs(problem.program, True, pool, energy.values(vector)))

    vector, log_p = learn(energy.vector(solution.values))
    with problem.progress_bar("EM", rounds) as bar:
        for _ in range(rounds):
            for teacher in range(len(log_p)):
                for label, count in enumerate(np.broadcast_to(quotas, pool.num_classes)):
                    rows = np.flatnonzero(waiting)
                    surest = rows[np.argsort(-log_p[teacher, label, rows], kind="stable")[:count]]
                    targets[label, surest], waiting[surest] = worth, False
                vector, log_p = learn(vector)
            bar.update()
    draws = as_draws(problem.program, problem.data, energy.values(vector))
    return Result(draws, evidence=solution.evidence)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Imputed:
    """The log likelihood of the given and the imputed labels."""

    targets: Any  #: [class, row]: the weight of each label
    by_view: bool = static()

    def __call__(self, program: Program, run: Run) -> Array:
        return jnp.sum(self.targets * _of_run(run, self.by_view))


def _of_run(run: Run, by_view: bool) -> Array:
    assert isinstance(run.observation, LabelObservation)
    return run.observation.view_log_probs() if by_view else run.observation.class_log_probs()[None]


@partial(jax.jit, static_argnums=(0, 1))
def _log_probs(program: Program, by_view: bool, data: Data, values: Values) -> Array:
    return _of_run(run_at(program.model, data, values), by_view)


def _pool(problem: Problem) -> tuple[Data, Any]:
    """The labelled rows with a bounded sample of the others, and `p(label | class)` for each."""
    data = problem.data
    if not problem.program.pool_terms:
        data = Data.pack(problem.sample_rows, data.summary, data.rows.dtype, data.state)
    return data, np.where(np.asarray(data.y) >= 0, np.asarray(data.label_likelihood(), float), 1)


def _energy(problem: Problem, pool: Data, values: Values) -> Energy:
    strengths = {name: values[name] for name in problem.program.strengths}
    return Energy.of(problem.program, pool, jacobian=False, fixed=strengths)
