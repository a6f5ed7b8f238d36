"""A Gaussian with the curvature of the posterior mode, in unconstrained coordinates."""

from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.evidence.solver import solve
from ssl_ppl.inference.gaussian.modes import Modes
from ssl_ppl.inference.problem import Problem, Result


def laplace(problem: Problem, *, num_samples: int = 500, restarts: int | None = None) -> Result:
    """Draws from the Laplace approximation.

    The Hessian is exact up to 4,000 parameters, and diagonal plus low rank beyond. Where the
    posterior is skewed, the centre moves from the mode towards the mass. Strengths stay where the
    evidence puts them.

    Args:
        num_samples: how many draws to keep.
        restarts: how many starts to try; by default as in EM, or 3 for a diagnostic program.
    """
    require_counts(num_samples=num_samples)
    problem.require_memory(4 * num_samples + 100, "Lower num_samples, or use method='em' or 'map'.")
    if problem.program.is_latent_gaussian:
        solution = solve(problem)
        assert solution.draw is not None
        draws = solution.draw(num_samples)
        return Result(*draws, evidence=solution.evidence, left_out=solution.left_out)
    landscape = Modes.of(problem, restarts)
    values, concerns = landscape.gaussian().draw(problem.rng, num_samples)
    concerns += landscape.doubts + landscape.concerns(values)
    return Result(values, concerns, evidence=landscape.evidence)
