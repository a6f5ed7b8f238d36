"""Reasons to distrust a set of chains."""

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from ssl_ppl.core.arrays import HostArray
from ssl_ppl.inference.energy import Draws
from ssl_ppl.inference.gaussian import multimodality
from ssl_ppl.inference.problem import Problem

_MOST_WATCHED = 2000  # entries of each site


def sampler_concerns(
    problem: Problem, draws: Draws, stats: dict[str, HostArray]
) -> tuple[str, ...]:
    """Look for divergences, stuck chains, a high R-hat and a small effective sample size."""
    num_chains, num_samples = stats["lp"].shape
    if num_samples < 20:
        return (f"{num_samples} draws a chain are too few to judge convergence.",)
    concerns = []
    if (divergent := stats["diverging"].sum()) > 0.002 * stats["diverging"].size:
        concerns.append(
            f"{divergent} transitions diverged. Raise target_accept_prob, or reparameterise."
        )
    if (np.ptp(stats["lp"], axis=1) == 0).any():
        return (*concerns, "A chain never moved. Raise num_warmup.")

    watched = {"the log density": stats["lp"][..., None]} | _watched(problem, draws)
    watched = {name: x for name, x in watched.items() if x.shape[-1]}
    r_hat = {name: np.nanmax(split_gelman_rubin(x)) for name, x in watched.items()}
    if r_hat[worst := max(r_hat, key=r_hat.__getitem__)] > 1.05:
        concerns.append(
            f"The chains disagree: R-hat is {r_hat[worst]:.2f} for {worst}. "
            "Draw more samples; if it stays high, the posterior has several modes."
        )
    # The estimate is negative for chains that alternate, which are better than independent.
    sizes = {name: np.abs(effective_sample_size(x)).min() for name, x in watched.items()}
    if sizes[worst := min(sizes, key=sizes.__getitem__)] < 25 * num_chains:
        concerns.append(
            f"The effective sample size is only {sizes[worst]:.0f} for {worst}. Raise num_samples."
        )
    return tuple(concerns)


def _watched(problem: Problem, draws: Draws) -> dict[str, HostArray]:
    """Give the quantities on which chains must agree, each as `[chain, draw, entry]`.

    Usually they are the sites. But components with a table can swap, and factors can rotate,
    without changing the model. The chains must then agree on their predictions.
    """
    program = problem.program
    if program.mixture is not None and not problem.data.num_classes:
        return {}
    leading = next(iter(draws.values())).shape[:2]
    rotates = any(site.role and site.role.field == "loadings" for site in program.sites.values())
    if program.mixture is None or (program.mixture.table is None and not rotates):
        watched = {f"site '{name}'": draws[name].reshape(*leading, -1) for name in program.sites}
        watched = {name: x[..., :: 1 + x.shape[-1] // _MOST_WATCHED] for name, x in watched.items()}
        return {name: x[..., np.ptp(x, axis=(0, 1)) > 0] for name, x in watched.items()}
    flat = {name: draws[name].reshape(-1, *site.shape) for name, site in program.sites.items()}
    p = multimodality.predictions(problem, flat).reshape(*leading, -1)
    return {"the predictions": p[..., p.std((0, 1)) > 0.01]}
