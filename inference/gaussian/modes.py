"""The modes from which the back ends that draw from the posterior set out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import softmax

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.inference import starts
from ssl_ppl.inference.curvature import Whitening, natural_scale, whiten
from ssl_ppl.inference.descent import Descent, minimise, require_finite
from ssl_ppl.inference.em.loop import Plan
from ssl_ppl.inference.em.restarts import Restarts
from ssl_ppl.inference.energy import Energy, needs_own_centres
from ssl_ppl.inference.evidence.marginal import strength_entries
from ssl_ppl.inference.evidence.solver import Solution, solve
from ssl_ppl.inference.gaussian import matchings, multimodality
from ssl_ppl.inference.gaussian.proportion import DrawAtMode, in_proportion
from ssl_ppl.inference.mass import masses
from ssl_ppl.inference.problem import Problem, Result

_NEGLIGIBLE = 20  # A mode this many nats below the best holds no mass to speak of.
#: Up to this many parameters, the whole Hessian whitens a sampler's coordinates and weighs modes.
DENSE_MASS_LIMIT = 1000
#: Up to this many, it gives the covariance of the Laplace approximation and of the "full" guide.
DENSE_LIMIT = 4000
_MOST_TEMPERED = 100  # With more parameters, particles weigh modes no better than Laplace does.


def start_by_em(problem: Problem, restarts: int | None = None) -> Values | None:
    """For a mixture that the user gave no complete start, find where a short run of EM ends."""
    if problem.program.mixture is None or problem.init_is_complete:
        return None
    return Restarts(problem).best(Plan(max_iter=20, restarts=restarts)).values


def starting_values(problem: Problem, restarts: int | None) -> list[Values]:
    """Give the user's values, or else where runs of EM end, or else the prior's centre."""
    if problem.program.mixture is None or problem.init_is_complete:
        return starts.near_the_prior(problem, jitter=0.5)
    starter, plan = Restarts(problem), Plan(max_iter=100, restarts=restarts)
    runs = starter.runs(plan)
    heights = np.array([run.history[-1] if run.history else 0.0 for run in runs])
    # A run that ends as high as the one before it has found the same mode, or a copy of it.
    is_new = (-np.diff(heights, prepend=np.inf) > 0.05) & (heights > heights[0] - _NEGLIGIBLE)
    for run in () if problem.init else list(compress(runs, is_new)):
        for guess in matchings.relabelled(starter, run.log_joint()):
            runs.append(starter.start_from(guess).run(run.sample, plan.max_iter, plan.tol))
    close = [run for run in runs[1:] if run.history[-1] > heights[0] - _NEGLIGIBLE]
    return [*(run.values for run in (runs[0], *close)), *problem.known_modes]


@dataclass(frozen=True)
class Modes:
    """The posterior's energy in unconstrained coordinates, and where its mass lies."""

    problem: Problem
    energy: Energy
    found: list[Descent]  #: the modes that predict differently, the heaviest first
    evidence: float | None = None
    strength_concerns: tuple[str, ...] = ()  #: for a back end that holds the strengths
    masses: tuple[float, ...] = (1.0,)  #: the share of each mode
    predictions: Floats | None = None  #: at each mode, if there are several

    @classmethod
    def of(cls, problem: Problem, restarts: int | None) -> Modes:
        """Search for the modes of any program."""
        if not (problem.program.is_diagnostic or problem.program.strengths):
            return cls.below(problem, starting_values(problem, restarts))
        energy, solution = problem.energy(jacobian=True), solve(problem, start_by_em(problem))
        if problem.program.is_latent_gaussian:  # It has one mode.
            found = [_at(energy, solution.values)]
        else:
            candidates = [solution.values, *_other_starts(problem, solution, restarts)]
            found = minima_given_strengths(energy, solution.values, candidates)
        return cls(problem, energy, found, solution.evidence, solution.concerns)._weighed()

    @classmethod
    def below(cls, problem: Problem, candidates: list[Values]) -> Modes:
        """Find the modes to which these values lead."""
        own_centres = needs_own_centres(problem.program, problem.sample, candidates)
        energy = problem.energy(jacobian=True).with_own_centres(own_centres)
        return cls(problem, energy, _distinct_minima(energy, candidates))._weighed()

    def in_proportion(self, num_samples: int, draw: DrawAtMode) -> Result:
        """Draw from each mode as its mass asks, and give a concern if the draws then miss one."""
        result = in_proportion(self.problem, self.masses, num_samples, draw)
        concerns = result.concerns
        if (p := self.predictions) is not None:
            concerns += multimodality.missed_mode(self.problem, p, self.masses, result.draws)
        if self.problem.program.mixture is not None and np.sum(np.array(self.masses) > 0.03) > 2:
            heaviest = self.energy.values(self.found[0].vector)
            concerns += matchings.untried(Restarts(self.problem), heaviest)
        return replace(result, concerns=concerns, evidence=self.evidence)

    def holding_strengths(self, mode: Descent) -> tuple[Energy, Descent]:
        """Give the energy of the other sites with the strengths of `mode`, and their part of it."""
        program, free = self.problem.program, ~strength_entries(self.problem.program)
        values = self.energy.values(mode.vector) if program.strengths else {}
        energy = self.energy.holding({name: values[name] for name in program.strengths})
        return energy, mode._replace(vector=mode.vector[free], scale=mode.scale[free])

    def whitening(self, mode: Descent, dense_limit: int = DENSE_MASS_LIMIT) -> Whitening:
        """Measure the curvature at `mode` on the bounded sample. Strengths keep their own axes."""
        program = self.problem.program
        inner = self._curvature(*self.holding_strengths(mode), dense_limit)
        free = ~strength_entries(program)
        scale, axes = mode.scale.copy(), np.zeros((len(inner.gain), len(free)))
        scale[free], axes[:, free] = inner.scale, inner.axes
        whole = Whitening(mode.vector, scale, axes, inner.gain)
        return whole.pruned() if program.is_latent_gaussian else whole

    def _log_masses(self, found: list[Descent]) -> Floats:
        """Weigh modes by Laplace's method, and then by particles where that can add to it.

        Beyond the dense limit the volume is too rough to help, and only the depth counts.
        """
        size, depths = self.problem.program.size, np.array([-mode.value for mode in found])
        if size > DENSE_MASS_LIMIT:
            return depths
        held = [self.holding_strengths(mode) for mode in found]
        gaussians = [self._curvature(energy, mode, DENSE_MASS_LIMIT) for energy, mode in held]
        rough = depths + [gaussian.log_volume for gaussian in gaussians]
        if size > _MOST_TEMPERED or len(rivals := np.flatnonzero(softmax(rough) > 1e-3)) == 1:
            return rough
        weighed, close = np.full(len(found), -np.inf), [gaussians[index] for index in rivals]
        weighed[rivals] = [mass.log_total for mass in masses(held[0][0], close)]
        return rough if np.isnan(weighed).any() else weighed

    def _curvature(self, held: Energy, mode: Descent, dense_limit: int) -> Whitening:
        held = replace(held, data=self.problem.sample).with_own_centres(held.data.own_centres)
        # Standard normal coefficients stay so, but for the few directions that labels inform.
        units = np.ones(len(mode.scale)) if self.problem.program.is_latent_gaussian else mode.scale
        return whiten(held, mode.vector, units, dense_limit)[0]

    def _weighed(self) -> Modes:
        """Keep one mode for each way of predicting, and work out its share of the mass."""
        if len(self.found) == 1 or not self.problem.data.num_classes:
            return replace(self, found=self.found[:1])
        values = self.energy.draws(np.array([mode.vector for mode in self.found]))
        p = multimodality.predictions(self.problem, values)
        if len(kept := multimodality.distinct(p)) == 1:
            return replace(self, found=self.found[:1])
        shares = softmax(self._log_masses([self.found[index] for index in kept]))
        order = np.argsort(-shares, kind="stable")
        found = [self.found[index] for index in kept[order]]
        return replace(self, found=found, masses=tuple(shares[order]), predictions=p[kept[order]])


def _distinct_minima(energy: Energy, candidates: list[Values]) -> list[Descent]:
    """Descend from each candidate, and keep the modes that are deep enough, the deepest first."""
    found = [minimise(energy, energy.vector(values)) for values in candidates]
    found.sort(key=lambda mode: np.nan_to_num(mode.value, nan=np.inf))
    require_finite(energy, found[0].vector, found[0].value)
    modes: list[Descent] = []
    for mode in found:
        is_new = all(np.abs((mode.vector - m.vector) / m.scale).max() > 1 for m in modes)
        if is_new and mode.value < found[0].value + _NEGLIGIBLE:
            modes.append(mode)
    return modes


def minima_given_strengths(
    energy: Energy, strengths: Values, candidates: list[Values]
) -> list[Descent]:
    """Find modes with the strengths at these values, because the joint mode is far from typical."""
    if not (names := energy.program.strengths):
        return _distinct_minima(energy, candidates)
    held = energy.holding({name: strengths[name] for name in names})
    modes = _distinct_minima(held, candidates)
    return [_at(energy, held.values(mode.vector), mode.value, mode.slope) for mode in modes]


def _at(energy: Energy, values: Values, value: float = 0.0, slope: float = 0.0) -> Descent:
    vector = energy.vector(values)
    return Descent(vector, value, natural_scale(energy, vector), slope)


def _other_starts(problem: Problem, solution: Solution, restarts: int | None) -> Iterator[Values]:
    """Yield the known mode's mirror image, which a symmetry would make a mode, and random ones."""
    if problem.init:
        return
    if problem.program.mixture is not None:
        yield from starting_values(problem, restarts)
        return
    yield from problem.known_modes
    if restarts != 1:
        held, mode = solution.approximation.energy, solution.approximation.mode
        yield held.values(np.where(held.is_real, -mode, mode))
        yield from (starts.annealed_start(problem, jitter=1.0) for _ in range((restarts or 3) - 2))
