"""The evidence `log p(labels | all inputs)` of a diagnostic program, by Laplace's method."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Values
from ssl_ppl.inference import latent_gaussian, linear_gaussian, starts
from ssl_ppl.inference.descent import Descent, annealed, minimise, require_finite
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.gaussian import Gaussian
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.strengths import Solution, as_values, log_peak_volume

#: Each step of the search factorises a Hessian, in full up to this size. Beyond it the determinant
#: is too rough for an evidence.
_SEARCH_LIMIT = 1000


def has_evidence(program: Program) -> bool:
    is_tractable = program.is_latent_gaussian or program.size <= _SEARCH_LIMIT
    return program.is_diagnostic and is_tractable and not program.is_generalised


def solve(problem: Problem) -> Solution:
    program = problem.program
    if program.is_latent_gaussian:
        return (latent_gaussian if problem.data.target is None else linear_gaussian).solve(problem)
    solution = _solve_any(problem, first_guess(problem))
    if not has_evidence(program):
        return solution._replace(evidence=None)
    if program.pool_terms:  # That was log p(labels, inputs), so take away log p(inputs).
        blind = replace(
            problem, data=problem.data.without_labels(), sample=problem.sample.without_labels()
        )
        of_inputs = _solve_any(blind, solution.values).evidence
        assert solution.evidence is not None and of_inputs is not None
        return solution._replace(evidence=solution.evidence - of_inputs)
    return solution


def first_guess(problem: Problem) -> Values:
    """The user's values; else from near the prior's centre, with the pool annealed in."""
    program, start = problem.program, starts.near_the_prior(problem, jitter=0.1)[0]
    if problem.init or not program.pool_terms:
        return start
    energy = Energy.of(program, problem.sample, False, {n: start[n] for n in program.strengths})
    return energy.values(annealed(energy, energy.vector(start)))


def _solve_any(problem: Problem, start: Values) -> Solution:
    program = problem.program
    h = np.log(np.concatenate([np.zeros(0), *(np.ravel(start[n]) for n in program.strengths)]))
    latest = start

    def given(h: Floats) -> tuple[Energy, Descent, Gaussian]:
        nonlocal latest
        energy = Energy.of(program, problem.data, True, as_values(program, np.exp(h)))
        mode = minimise(energy, energy.vector(latest), tol=1e-3)
        require_finite(energy, mode.vector, mode.value)
        latest = energy.values(mode.vector)
        rough = replace(energy, data=problem.sample)
        return energy, mode, Gaussian.at(energy, mode, _SEARCH_LIMIT, rough)

    def surprise(h: Floats) -> float:
        return -given(h)[2].log_integral - float(h.sum())

    log_width = 0.0
    if len(h):
        options = {"initial_tr_radius": 1.0, "final_tr_radius": 0.03, "maxfev": 30 * len(h)}
        bounds = optimize.Bounds(h - 20, h + 20)
        h = optimize.minimize(surprise, h, method="COBYQA", bounds=bounds, options=options).x
        steps, middle = 0.3 * np.eye(len(h)), surprise(h)
        bends = [surprise(h + step) + surprise(h - step) - 2 * middle for step in steps]
        log_width = log_peak_volume(np.diag(bends) / 0.3**2)

    energy, mode, gaussian = given(h)

    def draw(count: int) -> dict[str, Floats]:
        is_final = len(mode.vector) <= _SEARCH_LIMIT and problem.sample is problem.data
        return (gaussian if is_final else Gaussian.at(energy, mode)).draw(problem.rng, count)

    evidence = gaussian.log_integral + float(h.sum()) + log_width
    return Solution(latest, evidence, gaussian.concerns, draw)
