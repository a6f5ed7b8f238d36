"""How each fit went: its objective, or its sampler's statistics."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from ssl_ppl.app.report.charts import lines
from ssl_ppl.core.arrays import HostArray
from ssl_ppl.fitting.posterior import Posterior

_MOST_SITES, _MOST_ENTRIES, _MOST_CHAINS = 20, 500, 8


class Mixing(NamedTuple):
    """How well the chains mixed in the worst entry of one site."""

    name: str
    size: int
    r_hat: float  #: the largest
    effective_size: float  #: the smallest


class Diagnostics:
    def __init__(self, name: str, posterior: Posterior) -> None:
        self.name, self.posterior = name, posterior
        self.chains, self.draws = next(iter(posterior.draws.values())).shape[:2]
        self.history = lines(np.asarray(posterior.history, float).reshape(1, -1))
        self.sampler = SamplerDiagnostics(posterior) if posterior.sample_stats else None


class SamplerDiagnostics:
    """What the page shows of a sampler: its health, its trace, and the sites that mixed worst."""

    def __init__(self, posterior: Posterior) -> None:
        stats, program = posterior.sample_stats, posterior._program
        self.divergences = int(stats["diverging"].sum())
        self.acceptance = (
            float(stats["acceptance_rate"].mean()) if "acceptance_rate" in stats else None
        )
        self.steps = float(np.mean(stats.get("n_steps", 1)))  #: leapfrog steps a draw
        self.trace = lines(stats["lp"][:_MOST_CHAINS])
        watched = {"log density": stats["lp"]} | {n: posterior.draws[n] for n in program.sites}
        mixing = [found for name, draws in watched.items() if (found := _mixing(name, draws))]
        self.mixing = sorted(mixing, key=lambda site: -site.r_hat)[:_MOST_SITES]
        #: whether chains may number the components differently
        self.can_swap = program.mixture is not None and program.mixture.table is not None


def _mixing(name: str, draws: HostArray) -> Mixing | None:
    """Measure a site's mixing, or return None if its draws are too few or never move."""
    flat = draws.reshape(*draws.shape[:2], -1)
    entries = flat[..., :: 1 + flat.shape[-1] // _MOST_ENTRIES].astype(float)
    entries = entries[..., (np.ptp(entries, axis=1) > 0).all(0)]
    if entries.shape[1] < 4 or not entries.size:
        return None
    sizes = np.abs(effective_sample_size(entries))  # Chains that alternate get negative estimates.
    return Mixing(name, flat.shape[-1], split_gelman_rubin(entries).max(), sizes.min())
