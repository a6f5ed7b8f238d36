"""Strengths and evidence for any program, by a nested Laplace approximation.

With the energy `E(h, w)` of strengths `h` and other sites `w`, whose mode given `h` is `w*` with
Hessian `H`, the log density of `h` is about `-E(h, w*) - log det(H) / 2`.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.compiling import jit
from ssl_ppl.core.data import Data
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Values
from ssl_ppl.inference.descent import Descent, minimise, require_finite
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.gaussian import Gaussian
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.strengths import Solution, climb_evidence, num_strengths, strength_entries

#: Each step of the search factorises a Hessian, in full up to this size. Beyond it the determinant
#: is too rough for an evidence.
EXACT_LIMIT = 1000
_PROBES = 64  # random directions that stand in for all of them, beyond that size
_STEP = 0.02  # of a difference of gradients, in posterior standard deviations


def solve(problem: Problem, start: Values) -> Solution:
    search = _Search(problem, start)
    h, log_volume = climb_evidence(
        search.prior, search.posterior, num_strengths(problem.program), 0.01, problem.exact_evidence
    )
    peak = search.given(h)
    values = peak.energy.values(peak.mode.vector)
    evidence = peak.log_density + log_volume if peak.gaussian.is_peak else None
    return Solution(values, evidence, peak.gaussian.concerns)


class _Peak(NamedTuple):
    """The posterior of the other sites at given strengths."""

    energy: Energy
    mode: Descent
    gaussian: Gaussian
    log_density: float  #: of `h`


@dataclass
class _Search:
    """Each mode starts from the one before."""

    problem: Problem
    start: Values
    latest: Floats | None = None

    def prior(self, h: Floats) -> tuple[float, Floats]:
        (log_prior, _), gradient = self._prior(h)
        return float(log_prior), gradient

    def posterior(self, h: Floats) -> tuple[float, Floats]:
        peak = self.given(h)
        return peak.log_density, -self._gradient(h, peak)

    def given(self, h: Floats) -> _Peak:
        strengths, log_jacobian = self._prior(h)[0][1] if len(h) else ({}, 0.0)
        energy = Energy.of(self.problem.program, self.problem.data, True, strengths)
        start = energy.vector(self.start) if self.latest is None else self.latest
        mode = minimise(energy, start, tol=1e-3)
        require_finite(energy, mode.vector, mode.value)
        self.latest = mode.vector
        gaussian = Gaussian.at(energy, mode, EXACT_LIMIT, replace(energy, data=self.problem.sample))
        return _Peak(energy, mode, gaussian, gaussian.log_integral + float(log_jacobian))

    def _prior(self, h: Floats) -> Any:
        program = self.problem.program
        others = {name: self.start[name] for name in program.sites if name not in program.strengths}
        return jax.device_get(_prior(program, self.problem.sample, h, others))

    def _gradient(self, h: Floats, peak: _Peak) -> Floats:
        """Of `E + log det(H) / 2` in `h`, from differences of the energy's own gradient."""
        is_strength, geometry = strength_entries(self.problem.program), peak.gaussian.geometry
        joint = Energy.of(self.problem.program, self.problem.sample, jacobian=True)

        def slope(offset: Floats) -> Floats:
            vector = np.empty(len(is_strength))
            vector[is_strength], vector[~is_strength] = h, geometry.centre + offset
            return joint.value_and_grad(vector)[1]

        # With H^-1 = sum r r^T held fixed, log det(H) changes as sum r^T H r does.
        roots, middle = geometry.roots(_PROBES), slope(0 * geometry.centre)
        bends = np.sum([slope(_STEP * r) + slope(-_STEP * r) - 2 * middle for r in roots], 0)
        of_determinant = bends / (2 * _STEP**2)
        # The mode moves with h, by -H^-1 d2E/dwdh.
        pull = geometry.pull_back(of_determinant[~is_strength])
        stride = _STEP / (np.linalg.norm(pull) + _STEP)
        shift = geometry(stride * pull) - geometry.centre
        through_mode = (slope(shift) - slope(-shift)) / (2 * stride)
        return (middle + of_determinant - through_mode)[is_strength]


@partial(jit, static_argnums=0)
def _prior(program: Program, data: Data, h: Array, others: Values) -> Any:
    """The log prior of `h`, with the strengths and their log Jacobian; and its gradient."""

    def at(h: Array) -> tuple[Array, Any]:
        run, log_jacobian = Energy(program, data, program.strengths, True, others).run(h)
        terms = run.terms()
        strengths = {name: run.values[name] for name in program.strengths}
        return log_jacobian + sum(terms[name] for name in strengths), (strengths, log_jacobian)

    return jax.value_and_grad(at, has_aux=True)(h)
