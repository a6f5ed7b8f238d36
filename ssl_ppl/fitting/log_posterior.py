"""Hand a program's posterior density to another library, such as BlackJAX."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Scalar

from ssl_ppl.core.arrays import HostArray, LabelsLike, TableLike
from ssl_ppl.core.programs.simulation import prior_draws
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.fitting.single import ModelChoice, label_reader, require_classes, resolve
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.estimates import with_parameters_held
from ssl_ppl.inference.gaussian.modes import Modes
from ssl_ppl.inference.run import pose
from ssl_ppl.tables.datasets import read_dataset


@dataclass(frozen=True, eq=False)
class LogDensity:
    """The log posterior of one unconstrained vector, for `jax.jit`, `jax.grad` and `jax.vmap`.

    It has all its constants, so its integral is the probability of all that the program observes.
    """

    _energy: Energy
    _constant: float

    def __call__(self, vector: Float[Array, " parameter"]) -> Scalar:
        return self._constant - _value(self._energy, vector)

    def log_prior(self, vector: Float[Array, " parameter"]) -> Scalar:
        """The part that comes from the priors of the latent sites, with the Jacobian."""
        return _log_prior(self._energy, vector)

    def log_likelihood(self, vector: Float[Array, " parameter"]) -> Scalar:
        """The rest, which tempering brings in by degrees."""
        return self(vector) - self.log_prior(vector)

    def sample_prior(self, key: Array, count: int) -> Float[Array, "draw parameter"]:
        """Draw vectors from `log_prior`."""
        energy = self._energy
        draws = prior_draws(energy.program, jax.random.split(key, count), energy.data, {})
        return jax.vmap(energy.unconstrained)(draws)


class LogPosterior(NamedTuple):
    function: LogDensity
    start: Array  #: the heaviest mode
    #: turns vectors, with any leading axes, into the values of the sites by name
    constrain: Callable[[Array], dict[str, HostArray]]


def log_posterior(
    model: ModelChoice, X: TableLike, y: LabelsLike, **data_options: Any
) -> LogPosterior:
    """Give `(function, start, constrain)`: the density that our back ends use, for other samplers.

    It computes in JAX's present precision. Sums over many thousands of rows need its x64 mode.
    `data_options` are those of `fit` that describe the data, such as `extras` and `seed`.
    """
    dataset = read_dataset(X, y, more_labels=label_reader(model), **data_options)
    require_classes(dataset)
    prepared, problem, _ = pose(resolve(model), dataset)
    with full_precision():
        problem = replace(problem, program=prepared.bound.trace(problem.sample_rows))
        modes = Modes.of(with_parameters_held(problem), restarts=None)
        exact, start = modes.energy, modes.found[0].vector
        constant = float(_constant(exact, start))

    def constrain(vectors: Array) -> dict[str, HostArray]:
        with full_precision():
            return exact.draws(np.asarray(vectors, float))

    in_users_precision = jax.device_put(jax.device_get(exact))
    return LogPosterior(LogDensity(in_users_precision, constant), jnp.asarray(start), constrain)


@jax.jit
def _value(energy: Energy, vector: Array) -> Array:
    return energy(vector)


@jax.jit
def _log_prior(energy: Energy, vector: Array) -> Array:
    run, log_jacobian = energy.run(vector)
    return log_jacobian + sum(term for name, term in run.terms().items() if name in run.latent)


@jax.jit
def _constant(energy: Energy, vector: Array) -> Array:
    run, _ = energy.run(vector)
    return run.power * (run.observation.log_base() @ run.observation.data.weight)
