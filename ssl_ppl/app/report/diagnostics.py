"""How each fit went: its objective, or its sampler's statistics."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from ssl_ppl.app.report.charts import Lines, lines
from ssl_ppl.core.arrays import (
    HostArray,
)
from ssl_ppl.fitting.posterior import Posterior

_MOST_SITES, _MOST_ENTRIES, _MOST_CHAINS = 20, 500, 8


class Mixing(NamedTuple):
    """How well the chains mixed in the worst entry of one site."""

    name: str
    size: int
    r_hat: float  #: the largest
    effective_size: float  #: the smallest


class Sampler(NamedTuple):
    divergences: int
    acceptance: float
    steps: float  #: leapfrog steps a draw
    trace: Lines | None  #: of the log density
    mixing: list[Mixing]  #: the worst first
    can_swap: bool  #: whether chains may number the components differently


class Diagnostics(NamedTuple):
    name: str
    posterior: Posterior
    chains: int
    draws: int
    history: Lines | None
    sampler: Sampler | None


def diagnose(name: str, posterior: Posterior) -> Diagnostics:
    chains, draws = next(iter(posterior.draws.values())).shape[:2]
    history = lines(np.asarray(posterior.history, float).reshape(1, -1))
    sampler = _sampler(posterior) if posterior.sample_stats else None
    return Diagnostics(name, posterior, chains, draws, history, sampler)


def _sampler(posterior: Posterior) -> Sampler:
    stats, program = posterior.sample_stats, posterior._program
    watched = {"log density": stats["lp"]} | {name: posterior.draws[name] for name in program.sites}
    mixing = [found for name, draws in watched.items() if (found := _mixing(name, draws))]
    return Sampler(
        int(stats["diverging"].sum()),
        float(stats["acceptance_rate"].mean()),
        float(stats["n_steps"].mean()),
        lines(stats["lp"][:_MOST_CHAINS]),
        sorted(mixing, key=lambda site: -site.r_hat)[:_MOST_SITES],
        program.mixture is not None and program.mixture.table is not None,
    )


def _mixing(name: str, draws: HostArray) -> Mixing | None:
    """Measure a site's mixing, or return None if its draws are too few or never move."""
    flat = draws.reshape(*draws.shape[:2], -1)
    entries = flat[..., :: 1 + flat.shape[-1] // _MOST_ENTRIES].astype(float)
    entries = entries[..., (np.ptp(entries, axis=1) > 0).all(0)]
    if entries.shape[1] < 4 or not entries.size:
        return None
    sizes = np.abs(effective_sample_size(entries))  # Chains that alternate get negative estimates.
    return Mixing(name, flat.shape[-1], split_gelman_rubin(entries).max(), sizes.min())
