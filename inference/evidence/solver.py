"""The evidence `log p(labels | all inputs)` of a diagnostic program, by Laplace's method."""

from dataclasses import replace

from numpyro.distributions import ImproperUniform

from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.inference import starts
from ssl_ppl.inference.descent import annealed
from ssl_ppl.inference.em.mixture_loop import climbs
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence import latent_gaussian, linear_gaussian, nested
from ssl_ppl.inference.evidence.strengths import Solution
from ssl_ppl.inference.problem import Problem


def has_evidence(program: Program) -> bool:
    is_tractable = program.is_latent_gaussian or program.size <= nested.EXACT_LIMIT
    is_improper = any(site.prior is ImproperUniform for site in program.sites.values())
    is_unnormalised = program.is_generalised or program.is_tempered or is_improper
    return program.is_diagnostic and is_tractable and not is_unnormalised


def solve(problem: Problem) -> Solution:
    program, solution = problem.program, _solve(problem)
    if not has_evidence(program):
        return solution._replace(evidence=None)
    if program.has_other_terms and solution.evidence is not None:
        # That integral holds the inputs' density, or the like, so take away the one with no labels.
        blind = replace(
            problem, data=problem.data.without_labels(), sample=problem.sample.without_labels()
        )
        of_rest = _solve(blind, solution.values).evidence
        return solution._replace(evidence=None if of_rest is None else solution.evidence - of_rest)
    return solution


def _solve(problem: Problem, start: Values | None = None) -> Solution:
    if problem.program.is_latent_gaussian:
        return (latent_gaussian if problem.data.target is None else linear_gaussian).solve(problem)
    return nested.solve(problem, start or first_guess(problem, jitter=0.1))


def first_guess(problem: Problem, jitter: float, restarts: int | None = None) -> Values:
    """The user's values, or else where EM gets to; failing both, from near the prior's centre.

    Terms on the pool are then annealed in.
    """
    program = problem.program
    if program.mixture is not None and not problem.init_is_complete:
        return climbs(problem, restarts, max_iter=20, tol=1e-5)[0].values
    start = starts.near_the_prior(problem, jitter)[0]
    if problem.init or not program.pool_terms:
        return start
    energy = Energy.of(program, problem.sample, False, {n: start[n] for n in program.strengths})
    return energy.values(annealed(energy, energy.vector(start)))
