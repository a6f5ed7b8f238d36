"""The Laplace approximation at a mode."""

from typing import NamedTuple

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.inference.curvature import Whitening, whiten
from ssl_ppl.inference.descent import Descent
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence.recentring import Draws, recentred

DENSE_LIMIT = 4000


class Gaussian(NamedTuple):
    energy: Energy
    geometry: Whitening
    log_integral: float  #: of `exp(-energy)`
    is_peak: bool  #: if not, that integral means nothing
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
        log_integral = geometry.log_volume + len(mode.vector) * np.log(2 * np.pi) / 2 - mode.value
        return cls(energy, geometry, log_integral, is_peak, tuple(concerns))

    def draw(self, rng: np.random.Generator, count: int) -> Draws:
        mode = self.geometry.centre

        def offsets(count: int) -> Floats:
            return self.geometry(rng.normal(size=(count, len(mode)))) - mode

        values, concerns = recentred(self.energy, mode, offsets, count)
        return Draws(values, self.concerns + concerns)
