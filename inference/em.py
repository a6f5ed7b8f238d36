"""Expectation-maximisation of the posterior density (Seeger 2002, sections 2.2 and 2.4)."""

from collections.abc import Sequence

import jax
import numpy as np

from ssl_ppl.inference import latent_labels
from ssl_ppl.inference.climb import climbs
from ssl_ppl.inference.descent import require_bounded
from ssl_ppl.inference.energy import as_draws
from ssl_ppl.inference.problem import Problem, Result, require_counts


def em(
    problem: Problem,
    *,
    max_iter: int | None = None,
    tol: float = 1e-5,
    restarts: int | None = None,
    quota: int | Sequence[int] | None = None,
) -> Result:
    """The posterior mode, with each row's component or label as the latent variable.

    Args:
        max_iter: the most iterations of each run: by default 500, or 30 rounds with a quota.
        tol: stop when the objective changes by less than this a row. Zero runs `max_iter`.
        restarts: how many starts a mixture tries, keeping the highest mode; on large data they
            compete on a sample. The default is 1 when labels pin every component, and otherwise
            3: under a rough model a higher mode far from the labels is usually a worse classifier.
        quota: for a diagnostic program, the robust schedule: in each round every view in turn
            gives hard labels to this many of its most confident rows of each class.
    """
    program = problem.program
    max_iter = (500 if quota is None else 30) if max_iter is None else max_iter
    require_counts(max_iter=max_iter)
    if program.is_diagnostic:
        if quota is None:
            return latent_labels.soft(problem, max_iter, tol)
        return latent_labels.robust(problem, max_iter, quota)
    if program.mixture is None:
        raise ValueError("EM has no latent variable in this program. Use method='map'.")
    if quota is not None:
        raise ValueError("quota= applies to diagnostic programs, and this one is a mixture.")

    problem.require_memory(12, "Use fewer components, or a diagonal or tied covariance.")
    best = climbs(problem, restarts, max_iter, tol)[0]
    if problem.data is not problem.sample:
        with problem.progress_bar("EM", max_iter) as bar:
            best.run(problem.data, max_iter, tol, bar.update)
    values = jax.device_get(best.values)
    require_bounded(program, problem.data, values, best.history[-1])
    concerns = () if best.converged else (latent_labels.STILL_CLIMBING.format(max_iter),)
    return Result(as_draws(program, problem.sample, values), concerns, np.array(best.history))
