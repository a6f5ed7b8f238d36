"""The Laplace approximation at a mode."""

from typing import Any, NamedTuple

import numpy as np

from ssl_ppl.inference.curvature import Geometry, whiten
from ssl_ppl.inference.descent import Descent
from ssl_ppl.inference.energy import Energy

DENSE_LIMIT = 4000


class Gaussian(NamedTuple):
    energy: Energy
    geometry: Geometry
    log_integral: float  #: of `exp(-energy)`
    concerns: tuple[str, ...]

    @classmethod
    def at(
        cls,
        energy: Energy,
        mode: Descent,
        dense_limit: int | None = None,
        rough: Energy | None = None,
    ) -> "Gaussian":
        """`rough`, if given, is a cheaper energy with about the same curvature."""
        limit = DENSE_LIMIT if dense_limit is None else dense_limit
        geometry, is_peak = whiten(rough or energy, mode.vector, mode.scale, limit, exact=True)
        concerns = []
        if mode.slope > 0.5:
            concerns.append("The search for the posterior mode did not settle. Try method='nuts'.")
        if not is_peak:
            concerns.append(
                "The posterior is flat or curves upward at its mode. Try method='nuts'."
            )
        log_volume = np.log(np.sqrt(2 * np.pi) * geometry.scale).sum() + np.log(geometry.gain).sum()
        return cls(energy, geometry, float(log_volume - mode.value), tuple(concerns))

    def draw(self, rng: np.random.Generator, count: int) -> dict[str, Any]:
        noise = rng.normal(size=(1, count, len(self.geometry.centre)))
        return self.energy.draws(self.geometry(noise))
