"""The modes from which the gradient-based back ends set out."""

from dataclasses import replace

import numpy as np

from ssl_ppl.core.tracing import Values
from ssl_ppl.inference import starts
from ssl_ppl.inference.descent import Descent, minimise
from ssl_ppl.inference.em import climbs
from ssl_ppl.inference.energy import Energy, needs_care
from ssl_ppl.inference.problem import Problem

_NEGLIGIBLE = 20  # A mode this many nats below the best holds no mass to speak of.


def starting_values(problem: Problem, restarts: int | None, em_steps: int) -> list[Values]:
    """The user's values; else, best first, where EM gets to; else near the prior's centre."""
    program = problem.program
    if problem.init_is_complete:
        return list(problem.init)
    if program.mixture is None:
        return [
            {**starts.prior_centre(problem, jitter=0.1)[0], **given}
            for given in problem.init or [{}]
        ]
    best, *others = climbs(problem, restarts, em_steps, tol=1e-5)
    rivals = [climb for climb in others if climb.history[-1] > best.history[-1] - _NEGLIGIBLE]
    return [climb.values for climb in (best, *rivals)]


def posterior_modes(problem: Problem, restarts: int | None) -> tuple[Energy, list[Descent]]:
    """The posterior's energy in unconstrained coordinates, and its deepest minima, best first."""
    candidates = starting_values(problem, restarts, em_steps=100)
    energy = Energy.of(problem.program, problem.data, jacobian=True)
    energy = energy.careful(needs_care(problem.program, problem.sample, candidates))
    modes = [minimise(energy, energy.vector(values)) for values in candidates]
    modes = sorted((mode for mode in modes if np.isfinite(mode.value)), key=lambda m: m.value)
    if not modes:
        raise ValueError(
            "The log density is not finite at any start. ssl_ppl.check(model, X, y) may say why."
        )
    return energy, [mode for mode in modes if mode.value < modes[0].value + _NEGLIGIBLE]


def on_sample(problem: Problem, energy: Energy) -> Energy:
    """The same energy from the bounded sample: enough to measure curvature."""
    return replace(energy, data=problem.sample).careful(energy.data.careful)
