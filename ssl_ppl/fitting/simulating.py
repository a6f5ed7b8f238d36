"""Simulate data sets from a fit's program, at draws from its posterior or its prior."""

from typing import NamedTuple

import jax
import numpy as np

from ssl_ppl.core.arrays import Floats, HostArray
from ssl_ppl.core.programs import simulation
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.numerics import full_precision


class Simulation(NamedTuple):
    """Simulated data sets, and the parameters from which each was drawn."""

    X: Floats | None  #: [draw, row, column]; None from a model that has no density over rows
    y: HostArray  #: [draw, row]
    parameters: dict[str, HostArray]  #: {site: [draw, ...]}


def from_prior(
    program: Program, data: Data, fitted: Values, count: int, seed: int
) -> dict[str, HostArray]:
    """Draw the sites from their priors. Each `numpyro.param` keeps the value that was `fitted`."""
    estimates = {name: fitted[name][0] for name in program.parameters}
    with full_precision():
        keys = jax.random.split(jax.random.key(seed), (2, count))[0]
        return jax.device_get(simulation.prior_draws(program, keys, data, estimates))


def simulate(
    program: Program, data: Data, size: int, draws: Values, seed: int, given_rows: bool = False
) -> Simulation:
    """Simulate `size` encoded rows and their class numbers or targets, once at each draw.

    With `given_rows`, even a mixture draws only labels, for the rows of `data`.
    """
    with full_precision():
        keys = jax.random.split(jax.random.key(seed), (2, len(next(iter(draws.values())))))[1]
        simulated = simulation.replicate(program, given_rows, keys, draws, data)
    cells, labels = jax.tree.map(lambda x: np.asarray(x)[:, :size], simulated)
    return Simulation(cells, labels, dict(draws))
