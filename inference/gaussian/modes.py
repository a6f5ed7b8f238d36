"""The modes from which the back ends that draw from the posterior set out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference import starts
from ssl_ppl.inference.curvature import Whitening, natural_scale, whiten
from ssl_ppl.inference.descent import Descent, minimise, require_finite
from ssl_ppl.inference.em.mixture_loop import climbs
from ssl_ppl.inference.energy import Energy, needs_own_centres
from ssl_ppl.inference.evidence.approximation import Gaussian
from ssl_ppl.inference.evidence.solver import first_guess, solve
from ssl_ppl.inference.evidence.strengths import Solution, strength_entries
from ssl_ppl.inference.gaussian import multimodality
from ssl_ppl.inference.problem import Problem

_NEGLIGIBLE = 20  # A mode this many nats below the best holds no mass to speak of.
_EM_STEPS = 100
DENSE_MASS_LIMIT = 1000


def starting_values(problem: Problem, restarts: int | None) -> list[Values]:
    """The user's values; else, best first, where EM gets to; else near the prior's centre."""
    if problem.program.mixture is None or problem.init_is_complete:
        return starts.near_the_prior(problem, jitter=0.5)
    best, *others = climbs(problem, restarts, _EM_STEPS, tol=1e-5)
    others += [] if problem.init else multimodality.relabelled(problem, best, _EM_STEPS)
    close = [climb for climb in others if climb.history[-1] > best.history[-1] - _NEGLIGIBLE]
    return [climb.values for climb in (best, *close)]


@dataclass(frozen=True)
class Modes:
    """The posterior's energy in unconstrained coordinates, and where its mass lies."""

    problem: Problem
    energy: Energy
    modes: list[Descent]  #: those that predict differently, the heaviest first
    evidence: float | None = None
    shares: tuple[float, ...] = (1.0,)  #: of the mass, by Laplace's method
    at_modes: Any = None  #: if there are several, their `multimodality.predictions`
    doubts: tuple[str, ...] = ()  #: about the strengths, for a back end that holds them

    @classmethod
    def of(cls, problem: Problem, restarts: int | None) -> "Modes":
        program = problem.program
        if program.is_diagnostic or program.strengths:
            energy = Energy.of(program, problem.data, jacobian=True)
            solution, modes = _given_strengths(problem, energy, restarts)
            found = cls(problem, energy, modes, solution.evidence, doubts=solution.concerns)
            return found._weighed()
        return cls.below(problem, starting_values(problem, restarts))

    @classmethod
    def below(cls, problem: Problem, candidates: list[Values]) -> "Modes":
        """With the modes to which these values lead."""
        energy = Energy.of(problem.program, problem.data, jacobian=True)
        energy = energy.with_own_centres(
            needs_own_centres(problem.program, problem.sample, candidates)
        )
        return cls(problem, energy, _modes(energy, candidates))._weighed()

    def allotted(self, num_chains: int) -> list[int]:
        """The mode at which each chain starts, so that modes get chains as they have mass."""
        quantiles = (np.arange(num_chains) + 0.5) / num_chains
        return np.searchsorted(np.cumsum(self.shares), quantiles).tolist()

    def concerns(self, draws: dict[str, Any]) -> tuple[str, ...]:
        if len(self.modes) == 1:
            return ()
        return multimodality.left_out(self.problem, self.at_modes, self.shares, draws)

    def gaussian(self) -> Gaussian:
        """At the heaviest mode, with the strengths held."""
        mode, free = self.modes[0], ~strength_entries(self.problem.program)
        energy = self._held(mode, self.energy.data)
        return Gaussian.at(energy, mode._replace(vector=mode.vector[free], scale=mode.scale[free]))

    def geometry(self, mode: Descent, dense_limit: int = DENSE_MASS_LIMIT) -> Whitening:
        """The curvature at `mode`, from the bounded sample. Strengths keep their own axes."""
        program = self.problem.program
        free = ~strength_entries(program)
        energy = self._held(
            mode, replace(self.problem.sample, own_centres=self.energy.data.own_centres)
        )
        # Standard normal coefficients stay so, but for the few directions that labels inform.
        units = np.ones(free.sum()) if program.is_latent_gaussian else mode.scale[free]
        inner, _ = whiten(energy, mode.vector[free], units, dense_limit)
        scale, axes = mode.scale.copy(), np.zeros((len(inner.gain), len(free)))
        scale[free], axes[:, free] = inner.scale, inner.axes
        geometry = Whitening(mode.vector, scale, axes, inner.gain)
        return geometry.pruned() if program.is_latent_gaussian else geometry

    def _held(self, mode: Descent, data: Data) -> Energy:
        program = self.problem.program
        fixed = {name: self.energy.values(mode.vector)[name] for name in program.strengths}
        return Energy.of(program, data, jacobian=True, fixed=fixed)

    def _log_mass(self, mode: Descent) -> float:
        """Beyond the dense limit the volume is too rough to help, and only the depth counts."""
        if self.problem.program.size > DENSE_MASS_LIMIT:
            return -mode.value
        of_strengths = np.log(mode.scale[strength_entries(self.problem.program)]).sum()
        return self.geometry(mode).log_volume - of_strengths - mode.value

    def _weighed(self) -> "Modes":
        """With one mode for each way of predicting, and its share of the mass."""
        if len(self.modes) == 1 or not self.problem.data.num_classes:
            return replace(self, modes=self.modes[:1])
        values = self.energy.draws(np.array([mode.vector for mode in self.modes]))
        p = multimodality.predictions(
            self.problem, {n: values[n] for n in self.problem.program.sites}
        )
        kept = multimodality.distinct(p)
        if len(kept) == 1:
            return replace(self, modes=self.modes[:1])
        shares = softmax([self._log_mass(self.modes[index]) for index in kept])
        order = np.argsort(-shares, kind="stable")
        modes = [self.modes[i] for i in kept[order]]
        return replace(self, modes=modes, shares=tuple(shares[order]), at_modes=p[kept[order]])


def _modes(energy: Energy, candidates: list[Values]) -> list[Descent]:
    """The distinct modes below these values that are deep enough to count, the deepest first."""
    found = [minimise(energy, energy.vector(values)) for values in candidates]
    found.sort(key=lambda mode: np.nan_to_num(mode.value, nan=np.inf))
    require_finite(energy, found[0].vector, found[0].value)
    modes: list[Descent] = []
    for mode in found:
        is_new = all(np.abs((mode.vector - m.vector) / m.scale).max() > 1 for m in modes)
        if is_new and mode.value < found[0].value + _NEGLIGIBLE:
            modes.append(mode)
    return modes


def _given_strengths(
    problem: Problem, energy: Energy, restarts: int | None
) -> tuple[Solution, list[Descent]]:
    """The joint mode over strengths and weights is far from typical, so hold the strengths."""
    program, solution = problem.program, solve(problem)

    def with_strengths(values: Values, value: float = 0.0, slope: float = 0.0) -> Descent:
        vector = energy.vector(values)
        return Descent(vector, value, natural_scale(energy, vector), slope)

    if program.is_latent_gaussian:  # It has one mode.
        return solution, [with_strengths(solution.values)]
    strengths = {name: solution.values[name] for name in program.strengths}
    held = Energy.of(program, problem.data, jacobian=True, fixed=strengths)
    modes = _modes(held, [solution.values, *_other_starts(problem, held, solution, restarts)])
    return solution, [with_strengths(held.values(m.vector), m.value, m.slope) for m in modes]


def _other_starts(
    problem: Problem, held: Energy, solution: Solution, restarts: int | None
) -> Iterator[Values]:
    """A mirror image of the known mode, which a symmetry would make another; and random ones."""
    if problem.init:
        return
    if problem.program.mixture is not None:
        yield from starting_values(problem, restarts)
    elif restarts != 1:
        vector: Floats = held.vector(solution.values)
        yield held.values(np.where(held.is_real, -vector, vector))
        yield from (first_guess(problem, jitter=1.0) for _ in range((restarts or 3) - 2))
