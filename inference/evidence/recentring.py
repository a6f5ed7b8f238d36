"""Move the centre of a Laplace approximation to where the posterior's mass lies.

Where classes separate, the likelihood is flat on one side of the mode and falls like a cliff on the
other. A Gaussian at the mode then puts most of its draws over the cliff, and they predict at
random. The correction keeps the covariance, and takes the centre at which the draws have the
lowest mean energy. Of all such Gaussians, that one is the nearest in the variational sense.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from ssl_ppl.core.arrays import Floats
from ssl_ppl.inference.energy import Energy

_WORTHWHILE = 0.25  # nats; for a smaller gain the centre stays at the mode


class Draws(NamedTuple):
    values: dict[str, Any]  #: {site: [1, draw, ...]}
    concerns: tuple[str, ...] = ()


def recentred(energy: Energy, mode: Floats, offsets: Callable[[int], Floats], count: int) -> Draws:
    """`count` draws, given a function that draws from the Gaussian about zero."""
    num_pairs = int(
        np.clip(2**15 // energy.data.num_rows, 8, 64 if energy.program.is_diagnostic else 16)
    )
    half, kept = np.split(offsets(num_pairs + count), [num_pairs])
    pairs, unit = np.concatenate([half, -half]), np.sqrt(np.mean(half**2, 0))
    # The draws' mean energy if the posterior were this Gaussian.
    floor = energy.mean_value_and_grad(mode + 0 * pairs)[0] + len(mode) / 2

    def excess(z: Floats) -> tuple[float, Floats]:
        value, slope = energy.mean_value_and_grad(mode + unit * z + pairs)
        return value - floor, unit * slope

    z = np.zeros(len(mode))
    misfit, slope = excess(z)
    if np.mean((half @ (slope / unit)) ** 2) / 2 > _WORTHWHILE:  # Newton's estimate of the gain.
        options = {"maxfun": 60, "ftol": 1e-3}
        found = optimize.minimize(excess, z, jac=True, method="L-BFGS-B", options=options)
        z, misfit = found.x, found.fun
    draws = energy.draws(mode + unit * z + kept[None])
    return Draws(draws, () if misfit < 5 + len(mode) / 2 else (_MISFIT,))


_MISFIT = (
    "The posterior is far from Gaussian: many draws fall where it has next to no mass. "
    "Try method='svi' or 'nuts'."
)
