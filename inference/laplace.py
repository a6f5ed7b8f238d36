"""A Gaussian at the posterior mode, in unconstrained coordinates."""

from ssl_ppl.inference.curvature import whiten
from ssl_ppl.inference.modes import posterior_modes
from ssl_ppl.inference.problem import Problem, Result, require_counts

DENSE_LIMIT = 4000


def laplace(problem: Problem, *, num_samples: int = 500, restarts: int | None = None) -> Result:
    """Draws from the Laplace approximation.

    The Hessian is exact up to 4,000 parameters, and diagonal plus low rank beyond.

    Args:
        num_samples: how many draws to keep.
        restarts: how many starts a mixture chooses from, as in EM.
    """
    require_counts(num_samples=num_samples)
    problem.require_memory(4 * num_samples + 100, "Lower num_samples, or use method='em' or 'map'.")
    energy, (mode, *_) = posterior_modes(problem, restarts)
    geometry, is_peak = whiten(energy, mode.vector, mode.scale, DENSE_LIMIT, exact=True)
    concerns = []
    if mode.slope > 0.5:
        concerns.append("The search for the posterior mode did not settle. Try method='nuts'.")
    if not is_peak:
        concerns.append("The posterior is flat or curves upward at its mode. Try method='nuts'.")
    noise = problem.rng.normal(size=(1, num_samples, problem.program.size))
    return Result(energy.draws(geometry(noise)), tuple(concerns))
