"""The modes from which the gradient-based back ends set out."""

from dataclasses import dataclass, replace

import numpy as np

from ssl_ppl.core.tracing import Values
from ssl_ppl.inference import starts
from ssl_ppl.inference.climb import climbs
from ssl_ppl.inference.curvature import Geometry, natural_scale, whiten
from ssl_ppl.inference.descent import Descent, minimise, require_finite
from ssl_ppl.inference.energy import Energy, needs_care
from ssl_ppl.inference.evidence import first_guess, solve
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.strengths import strength_entries

_NEGLIGIBLE = 20  # A mode this many nats below the best holds no mass to speak of.


def starting_values(problem: Problem, restarts: int | None, em_steps: int) -> list[Values]:
    """The user's values; else, best first, where EM gets to; else near the prior's centre."""
    program = problem.program
    if program.is_diagnostic:
        return [first_guess(problem)]
    if program.mixture is None or problem.init_is_complete:
        return starts.near_the_prior(problem, jitter=0.5)
    best, *others = climbs(problem, restarts, em_steps, tol=1e-5)
    rivals = [climb for climb in others if climb.history[-1] > best.history[-1] - _NEGLIGIBLE]
    return [climb.values for climb in (best, *rivals)]


@dataclass(frozen=True)
class Landscape:
    """The posterior's energy in unconstrained coordinates, and where its mass lies."""

    problem: Problem
    energy: Energy
    modes: list[Descent]  #: the deepest first
    evidence: float | None = None

    @classmethod
    def of(cls, problem: Problem, restarts: int | None) -> "Landscape":
        program = problem.program
        energy = Energy.of(program, problem.data, jacobian=True)
        if program.is_diagnostic:  # The joint mode over strengths and weights is far from typical.
            solution = solve(problem)
            vector = energy.vector(solution.values)
            centre = Descent(vector, 0.0, natural_scale(energy, vector), 0.0)
            return cls(problem, energy, [centre], solution.evidence)
        candidates = starting_values(problem, restarts, em_steps=100)
        energy = energy.careful(needs_care(program, problem.sample, candidates))
        modes = [minimise(energy, energy.vector(values)) for values in candidates]
        modes.sort(key=lambda mode: np.nan_to_num(mode.value, nan=np.inf))
        require_finite(energy, modes[0].vector, modes[0].value)
        return cls(problem, energy, [m for m in modes if m.value < modes[0].value + _NEGLIGIBLE])

    def geometry(self, mode: Descent, dense_limit: int) -> Geometry:
        """The curvature at `mode`, from the bounded sample. Strengths keep their own axes."""
        program, values = self.problem.program, self.energy.values
        data = replace(self.problem.sample, careful=self.energy.data.careful)
        fixed = {name: values(mode.vector)[name] for name in program.strengths}
        free = ~strength_entries(program)
        energy = Energy.of(program, data, jacobian=True, fixed=fixed)
        # Standard normal coefficients stay so, but for the few directions that labels inform.
        units = np.ones(free.sum()) if program.is_latent_gaussian else mode.scale[free]
        inner, _ = whiten(energy, mode.vector[free], units, dense_limit)
        scale, axes = mode.scale.copy(), np.zeros((len(inner.gain), len(free)))
        scale[free], axes[:, free] = inner.scale, inner.axes
        geometry = Geometry(mode.vector, scale, axes, inner.gain)
        return geometry.pruned() if program.is_latent_gaussian else geometry
