"""Strengths, evidence and draws, all exact, for real targets under `observe_features`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.compiling import jit
from ssl_ppl.core.data import Data
from ssl_ppl.core.families.multivariate import log_diagonal
from ssl_ppl.core.observations import TargetObservation
from ssl_ppl.core.program import Program
from ssl_ppl.core.sites import COEFFICIENTS
from ssl_ppl.core.tracing import run_at
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.strengths import Solution, as_values, climb_evidence

_SEARCH_ROWS = 2048  # With more targets, a sample of them sets the strengths.


class _Exact(NamedTuple):
    """The coefficients' posterior at given strengths."""

    mean: Any
    root: Any  #: the Cholesky factor of its precision
    log_evidence: Any
    log_prior: Any  #: of the log strengths
    gradients: Any = None  #: of those two, in the log strengths


def solve(problem: Problem) -> Solution:
    program, data = problem.program, problem.data
    few, count = data, int(np.sum(np.asarray(data.y) >= 0))
    if count > _SEARCH_ROWS:
        few = data.take(jnp.asarray(np.random.default_rng(0).permutation(count)[:_SEARCH_ROWS]))

    def density(evidence: float, h: Floats) -> tuple[float, Floats]:
        at = jax.device_get(_exact(program, few, h))
        value, slope = evidence * at.log_evidence + at.log_prior, [evidence, 1] @ at.gradients
        return (float(value), slope) if np.isfinite(value + slope.sum()) else (-1e30, 0 * h)

    size = sum(program.sites[name].size for name in program.strengths)
    h, log_prior_mass = climb_evidence(
        partial(density, 0), partial(density, 1), size, 0.01, problem.exact_evidence
    )
    found, strengths = jax.device_get(_exact(program, data, h)), as_values(program, np.exp(h))
    if not np.isfinite(found.log_evidence):
        raise ValueError("The features are not finite. ssl_ppl.check(model, X, y) may say why.")

    def draw(count: int) -> dict[str, Any]:
        noise = problem.rng.normal(size=(len(found.mean), -(-count // 2)))
        offsets = solve_triangular(found.root.T, noise).T
        # Opposite pairs make the mean prediction exact.
        pairs = np.stack([offsets, -offsets], 1).reshape(-1, len(found.mean))[:count]
        return Energy.of(program, data, False, strengths).draws((found.mean + pairs)[None])

    values = strengths | {COEFFICIENTS: found.mean[:, None]}
    return Solution(values, float(found.log_evidence) + log_prior_mass, (), draw)


@partial(jit, static_argnums=0)
def _exact(program: Program, data: Data, h: Array) -> _Exact:
    def at(h: Array, which: int) -> tuple[Array, _Exact]:
        zero = {COEFFICIENTS: jnp.zeros(program.sites[COEFFICIENTS].shape)}
        run = run_at(program.model, data, as_values(program, jnp.exp(h)) | zero)
        observed = run.observation
        assert isinstance(observed, TargetObservation) and observed.design is not None
        assert data.target is not None
        design, normal = observed.design, observed.distribution
        weight, residual = data.weight * (data.y >= 0), data.target - normal.loc
        weighted = design.T * (weight / normal.scale**2)
        root = jnp.linalg.cholesky(jnp.eye(design.shape[1]) + weighted @ design)
        mean = jax.scipy.linalg.cho_solve((root, True), weighted @ residual)
        peak = normal.log_prob(data.target - design @ mean) @ weight - mean @ mean / 2
        log_prior = h.sum() + sum(x for name, x in run.terms().items() if name != COEFFICIENTS)
        both = peak - log_diagonal(root), log_prior
        return both[which], _Exact(mean, root, *both)

    (of_evidence, found), (of_prior, _) = (jax.grad(at, has_aux=True)(h, i) for i in (0, 1))
    return found._replace(gradients=jnp.stack([of_evidence, of_prior]))
