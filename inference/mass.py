"""The posterior's mass around each of several modes, by sequential Monte Carlo.

Particles start from Laplace's Gaussian, and are tempered towards the posterior. Where the Gaussian
is good, that is one step of importance sampling. Each mode keeps its particles in its own cell of
the space, so that no mass counts twice.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from ssl_ppl.core.arrays import Floats, Mask
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.runtime.numerics import floor_power_of_two
from ssl_ppl.inference.curvature import Whitening
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.relabelling import Relabelling

_MOST_STAGES = 100
_KEPT = 0.6  # the effective share of the particles that survives a stage
_LEAPS = 4


class Mass(NamedTuple):
    """The integral of `exp(-energy)` over one cell, and weighted draws from that cell."""

    log_total: float  #: NaN if the particles did not reach the posterior
    vectors: Floats
    log_weights: Floats


def masses(
    energy: Energy, gaussians: Sequence[Whitening], relabelling: Relabelling | None = None
) -> list[Mass]:
    """Integrate over the points that are nearest to each mode.

    With a `relabelling`, a cell holds only the points whose components are numbered as its mode's.
    """
    work = energy.data.num_rows * len(gaussians[0].centre)
    count = int(np.clip(floor_power_of_two(2**22 / work), 64, 1024))
    near = [energy.draws(g.centre + g.offsets(energy.rng(), count)) for g in gaussians]
    variances = {n: np.mean([own[n].var(0) for own in near], 0) for n in energy.names}
    scales = {name: np.sqrt(x + 1e-300) for name, x in variances.items()}
    scales = relabelling.pooled(variances) if relabelling else scales
    centres = [energy.values(gaussian.centre) for gaussian in gaussians]

    def cells(vectors: Floats) -> Floats:
        """Give the number of each point's nearest mode, or -1 if it must be renumbered for that."""
        draws = energy.draws(vectors)
        found = [_distances(draws, centre, scales, relabelling) for centre in centres]
        distance, is_in_order = map(np.array, zip(*found, strict=True))
        nearest = distance.argmin(0)
        return np.where(is_in_order[nearest, np.arange(len(vectors))], nearest, -1)

    return [
        _temper(energy, gaussian, lambda x, own=index: cells(x) == own, count)  # type: ignore[misc]
        for index, gaussian in enumerate(gaussians)
    ]


def _distances(
    draws: Values, centre: Values, scales: Values, relabelling: Relabelling | None
) -> tuple[Floats, Mask]:
    is_in_order: Mask = np.ones(len(next(iter(draws.values()))), bool)
    if relabelling:
        orders = relabelling.matched(draws, centre, scales)
        draws = relabelling.reordered(draws, orders)
        is_in_order = np.all(np.diff(orders) > 0, axis=1)
    gaps = (((draws[n] - centre[n]) / x).reshape(len(is_in_order), -1) for n, x in scales.items())
    return np.sum([np.square(gap).sum(1) for gap in gaps], 0), is_in_order


class _Particles(NamedTuple):
    z: Floats  #: in whitened coordinates
    excess: Floats  #: the energy, less that of a standard normal
    slope: Floats  #: of the excess


@np.errstate(over="ignore", invalid="ignore")
def _temper(
    energy: Energy, whitening: Whitening, is_inside: Callable[[Floats], Mask], count: int
) -> Mass:
    """Move through the densities `N(z) exp(-power excess(z))`, as the power goes from 0 to 1."""
    rng, size = energy.rng(), len(whitening.centre)
    whitening = whitening.widened(1 + 0.3 / size**0.5)  # A light tail would make weights erratic.

    def at(z: Floats) -> _Particles:
        values, slopes = energy.each_value_and_grad(whitening(z))
        excess = np.nan_to_num(values - np.square(z).sum(1) / 2, nan=np.inf, posinf=np.inf)
        return _Particles(z, excess, np.nan_to_num(whitening.pull_back(slopes) - z))

    now, power, step = at(rng.normal(size=(count, size))), 0.0, min(0.4, size**-0.25)
    log_total = whitening.log_volume + size * np.log(2 * np.pi) / 2
    alive = is_inside(whitening(now.z)) & np.isfinite(now.excess)
    for _ in range(_MOST_STAGES if alive.any() else 0):
        rise = _next_rise(now.excess[alive], 1 - power)
        log_weights = np.where(alive, -rise * now.excess, -np.inf)
        log_total, power = log_total + logsumexp(log_weights) - np.log(count), power + rise
        if power > 1 - 1e-9:
            return Mass(log_total, whitening(now.z), log_weights - logsumexp(log_weights))
        places = (np.arange(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(softmax(log_weights)), places).clip(0, count - 1)
        now, alive = _Particles(*(x[chosen] for x in now)), np.ones(count, bool)
        trial, gain = _leap(at, now, power, step * rng.uniform(0.5, 1.5, (count, 1)), rng)
        accepted = (np.log(rng.random(count)) < gain) & is_inside(whitening(trial.z))
        now = _Particles(*(np.where(accepted, a.T, b.T).T for a, b in zip(trial, now, strict=True)))
        step = min(step * np.exp(np.mean(gain > -0.5) - 0.65), 0.4)
    return Mass(np.nan, whitening(now.z), np.full(count, -np.log(count)))


def _next_rise(excess: Floats, most: float) -> float:
    """Find how far the power can rise before too few particles carry the weight."""

    def spare(log_rise: float) -> float:
        return 1 / np.square(softmax(-np.exp(log_rise) * excess)).sum() - _KEPT * len(excess)

    if spare(np.log(most)) >= 0:
        return most
    return np.exp(brentq(spare, -700, np.log(most), xtol=0.01))


def _leap(
    at: Callable[[Floats], _Particles],
    start: _Particles,
    power: float,
    step: Floats,
    rng: np.random.Generator,
) -> tuple[_Particles, Floats]:
    """Make a Hamiltonian proposal for each particle, and give the log of its acceptance ratio."""

    def total(now: _Particles, momentum: Floats) -> Floats:
        return (np.square(now.z) + np.square(momentum)).sum(1) / 2 + power * now.excess

    now, momentum = start, rng.normal(size=start.z.shape)
    before = total(now, momentum)
    for _ in range(_LEAPS):
        momentum = momentum - step / 2 * (now.z + power * now.slope)
        now = at(now.z + step * momentum)
        momentum = momentum - step / 2 * (now.z + power * now.slope)
    return now, np.nan_to_num(before - total(now, momentum), nan=-np.inf)
