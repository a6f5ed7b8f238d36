"""Strengths and evidence for any program, by a nested Laplace approximation.

With the energy `E(h, w)` of strengths `h` and other sites `w`, whose mode given `h` is `w*` with
Hessian `H`, the log density of `h` is about `-E(h, w*) - log det(H) / 2`.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.inference.curvature import hessian_products
from ssl_ppl.inference.descent import Descent, minimise, require_finite
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence.approximation import Gaussian
from ssl_ppl.inference.evidence.strengths import Solution, climb_evidence, strength_entries
from ssl_ppl.inference.problem import Problem

#: Each step of the search factorises a Hessian, in full up to this size. Beyond it the determinant
#: is too rough for an evidence.
EXACT_LIMIT = 1000
_PROBES = 64  # random directions that stand in for all of them, beyond that size
_STEP = 0.02  # of a difference of gradients, in posterior standard deviations
_WIDEST = 4.0  # the most standard deviations of the prior that one of the posterior may span
_UNCHOSEN = (
    "The posterior is too far from Gaussian for the evidence to choose the strengths, so they "
    "stand at the centre of their prior. Try method='nuts' or 'svi', which infer them."
)


def solve(problem: Problem, start: Values) -> Solution:
    search, program = _Search(problem, start), problem.program
    h, log_volume = climb_evidence(
        search.prior, search.posterior, program, 0.01, problem.exact_evidence
    )
    peak = search.given(h)
    evidence, concerns = peak.log_density + log_volume if peak.gaussian.is_peak else None, []
    if program.strengths and program.is_diagnostic and _is_wider_than_its_prior(peak):
        typical, _ = climb_evidence(search.prior, search.prior, program, 0.01, exact=False)
        peak, evidence, concerns = _Search(problem, start).given(typical), None, [_UNCHOSEN]
    return Solution(peak.energy.values(peak.mode.vector), evidence, tuple(concerns))


class _Peak(NamedTuple):
    """The posterior of the other sites at given strengths."""

    energy: Energy
    mode: Descent
    gaussian: Gaussian
    log_density: float  #: of `h`


def _is_wider_than_its_prior(peak: _Peak) -> bool:
    """Where modes branch, as a network's do from zero, the curvature vanishes and the Gaussian's
    volume has no bound. The search is drawn to such a point, though it holds little mass."""
    if not peak.gaussian.geometry.is_dense:
        return False
    roots, at = peak.gaussian.geometry.roots(_PROBES), peak.mode.vector
    prior = replace(peak.energy, data=peak.energy.data.without_labels())
    return bool((roots * hessian_products(prior, at, roots)).sum(1).max() > _WIDEST**2)


@dataclass
class _Search:
    """Each mode starts from the one before, unless that leads to a saddle."""

    problem: Problem
    start: Values
    latest: Floats = field(default_factory=lambda: np.zeros(0))

    def prior(self, h: Floats) -> tuple[float, Floats]:
        (log_prior, _), gradient = self._prior(h)
        return float(log_prior), gradient

    def posterior(self, h: Floats) -> tuple[float, Floats]:
        peak = self.given(h)
        return peak.log_density, -self._gradient(h, peak)

    def given(self, h: Floats) -> _Peak:
        strengths, log_jacobian = self._prior(h)[0][1] if len(h) else ({}, 0.0)
        energy = Energy.of(self.problem.program, self.problem.data, True, strengths)
        for start in filter(np.size, [self.latest, energy.vector(self.start)]):
            mode = minimise(energy, start, tol=1e-3)
            require_finite(energy, mode.vector, mode.value)
            rough = replace(energy, data=self.problem.sample)
            if (gaussian := Gaussian.at(energy, mode, EXACT_LIMIT, rough)).is_peak:
                break
        self.latest = mode.vector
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
