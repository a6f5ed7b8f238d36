"""The marginal of any program, by a nested Laplace approximation.

With the energy `E(h, w)` of strengths `h` and other sites `w`, whose mode given `h` is `w*` with
Hessian `H`, the log density of `h` is about `-E(h, w*) - log det(H) / 2`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.inference.curvature import Whitening, hessian_products, whiten
from ssl_ppl.inference.descent import minimise, require_finite
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence.approximation import Approximation
from ssl_ppl.inference.evidence.marginal import Marginal, strength_entries
from ssl_ppl.inference.problem import Problem

#: Each step of the search factorises a Hessian, in full up to this size. Beyond it the determinant
#: is too rough for an evidence.
EXACT_LIMIT = 1000
_PROBES = 64  # random directions that stand in for all of them, beyond that size
_STEP = 0.02  # of a difference of gradients, in posterior standard deviations
_WIDEST = 4.0  # the most standard deviations of the prior that one of the posterior may span


class _InnerMode(NamedTuple):
    """The mode of the other sites at given strengths."""

    energy: Energy
    whitening: Whitening
    is_peak: bool  #: if not, the log density is no evidence
    log_density: float  #: of `h`


class NestedMarginal(Marginal):
    """An optimiser finds each mode, from the one before unless that leads to a saddle."""

    def __init__(self, problem: Problem, start: Values) -> None:
        program = problem.program
        others = {name: start[name] for name in program.sites if name not in program.strengths}
        super().__init__(problem, problem.sample, others)
        self.start = start
        self.latest: _InnerMode | None = None

    def log_posterior(self, h: Floats) -> tuple[float, Floats]:
        mode = self._mode(h)
        return mode.log_density, -self._gradient(h, mode.whitening)

    def approximation(self, h: Floats) -> Approximation:
        energy, whitening, is_peak, log_density = self._mode(h)
        log_integral = log_density if is_peak else None
        return Approximation.of(energy, whitening)._replace(log_integral=log_integral)

    def is_misleading(self) -> bool:
        """Whether the Gaussian is much wider than the prior in some direction.

        Where modes branch, as a network's do from zero, the curvature vanishes and the Gaussian's
        volume has no bound. The search is drawn to such a point, though it holds little mass.
        """
        assert self.latest is not None
        program, (energy, whitening, _, _) = self.problem.program, self.latest
        if not (program.strengths and program.is_diagnostic and whitening.is_dense):
            return False
        roots = whitening.roots(energy.rng(), _PROBES)
        prior = replace(energy, data=energy.data.without_labels())
        squares = (roots * hessian_products(prior, whitening.centre, roots)).sum(1)
        return bool(squares.max() > _WIDEST**2)

    def _mode(self, h: Floats) -> _InnerMode:
        strengths, log_jacobian = self.run(h, None)[:2] if len(h) else ({}, 0.0)
        energy = self.problem.energy(jacobian=True, strengths=strengths)
        before = [self.latest.whitening.centre] if self.latest else []
        for start in [*before, energy.vector(self.start)]:
            mode = minimise(energy, start, tol=1e-3)
            require_finite(energy, mode.vector, mode.value)
            on_sample = replace(energy, data=self.data)
            whitening, is_peak = whiten(on_sample, mode.vector, mode.scale, EXACT_LIMIT, exact=True)
            if is_peak:
                break
        log_volume = whitening.log_volume + len(start) * np.log(2 * np.pi) / 2
        log_density = float(log_volume + log_jacobian - mode.value)
        self.latest = _InnerMode(energy, whitening, is_peak, log_density)
        return self.latest

    def _gradient(self, h: Floats, whitening: Whitening) -> Floats:
        """Differentiate `E + log det(H) / 2` in `h`, by differences of the energy's gradient."""
        is_strength, mode = strength_entries(self.problem.program), whitening.centre
        joint = self.problem.energy(jacobian=True, data=self.data)

        def slope(offset: Floats) -> Floats:
            vector = np.empty(len(is_strength))
            vector[is_strength], vector[~is_strength] = h, mode + offset
            return joint.value_and_grad(vector)[1]

        # With H^-1 = sum r r^T held fixed, log det(H) changes as sum r^T H r does.
        roots, middle = whitening.roots(joint.rng(), _PROBES), slope(0 * mode)
        bends = np.sum([slope(_STEP * r) + slope(-_STEP * r) - 2 * middle for r in roots], 0)
        of_determinant = bends / (2 * _STEP**2)
        # The mode moves with h, by -H^-1 d2E/dwdh.
        pull = whitening.pull_back(of_determinant[~is_strength])
        stride = _STEP / (np.linalg.norm(pull) + _STEP)
        shift = whitening(stride * pull) - mode
        through_mode = (slope(shift) - slope(-shift)) / (2 * stride)
        return (middle + of_determinant - through_mode)[is_strength]
