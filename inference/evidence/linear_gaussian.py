"""Strengths, evidence and draws, all exact, for real targets under `observe_features`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.observations import TargetObservation
from ssl_ppl.core.contract.sites import COEFFICIENTS
from ssl_ppl.core.families.multivariate import log_diagonal
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence.recentring import Draws
from ssl_ppl.inference.evidence.strengths import Solution, climb_evidence, run_with
from ssl_ppl.inference.problem import Problem

_SEARCH_ROWS = 2048  # With more targets, a sample of them sets the strengths.


class _Exact(NamedTuple):
    """The coefficients' posterior at given strengths."""

    mean: Any
    root: Any  #: the Cholesky factor of its precision
    log_evidence: Any
    log_prior: Any  #: of the strengths `h`
    values: Values
    gradients: Any = None  #: of the two log densities, in `h`


def solve(problem: Problem) -> Solution:
    program, data = problem.program, problem.data
    few, count = data, int(np.sum(np.asarray(data.y) >= 0))
    if count > _SEARCH_ROWS:
        few = data.take(jnp.asarray(np.random.default_rng(0).permutation(count)[:_SEARCH_ROWS]))

    def density(evidence: float, h: Floats) -> tuple[float, Floats]:
        at = jax.device_get(_exact(program, few, h))
        value, slope = evidence * at.log_evidence + at.log_prior, [evidence, 1] @ at.gradients
        return (float(value), slope) if np.isfinite(value + slope.sum()) else (-1e30, 0 * h)

    h, log_volume = climb_evidence(
        partial(density, 0), partial(density, 1), program, 0.01, problem.exact_evidence
    )
    found = jax.device_get(_exact(program, data, h))
    strengths = {name: found.values[name] for name in program.strengths}
    if not np.isfinite(found.log_evidence):
        raise ValueError("The features are not finite. ssl_ppl.check(model, X, y) may say why.")

    def draw(count: int) -> Draws:
        noise = problem.rng.normal(size=(len(found.mean), -(-count // 2)))
        offsets = solve_triangular(found.root.T, noise).T
        # Opposite pairs make the mean prediction exact.
        pairs = np.stack([offsets, -offsets], 1).reshape(-1, len(found.mean))[:count]
        return Draws(Energy.of(program, data, False, strengths).draws((found.mean + pairs)[None]))

    values = strengths | {COEFFICIENTS: found.mean[:, None]}
    return Solution(values, float(found.log_evidence + found.log_prior) + log_volume, (), draw)


@partial(jit, static_argnums=0)
def _exact(program: Program, data: Data, h: Array) -> _Exact:
    def at(h: Array, which: int) -> tuple[Array, _Exact]:
        run, log_prior = run_with(program, data, h)
        observed = run.observation
        assert isinstance(observed, TargetObservation) and observed.design is not None
        assert data.target is not None
        design, normal = observed.design, observed.distribution
        weight, residual = data.weight * (data.y >= 0), data.target - normal.loc
        weighted = design.T * (weight / normal.scale**2)
        root = jnp.linalg.cholesky(jnp.eye(design.shape[1]) + weighted @ design)
        mean = jax.scipy.linalg.cho_solve((root, True), weighted @ residual)
        peak = normal.log_prob(data.target - design @ mean) @ weight - mean @ mean / 2
        both = peak - log_diagonal(root), log_prior
        return both[which], _Exact(mean, root, *both, run.values)

    (of_evidence, found), (of_prior, _) = (jax.grad(at, has_aux=True)(h, i) for i in (0, 1))
    return found._replace(gradients=jnp.stack([of_evidence, of_prior]))
