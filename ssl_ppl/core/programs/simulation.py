"""Simulate parameters from the prior, and rows and labels from parameters."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random
from jaxtyping import Int
from numpyro import handlers
from numpyro.distributions import MultinomialLogits, MultinomialProbs

from ssl_ppl.core.contract.observations import MixtureObservation, TargetObservation
from ssl_ppl.core.families.base import ComponentsLike, unwrap
from ssl_ppl.core.families.by_row import depends_on_rows
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run, run_at, unvalidated
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.validation import column_numbers
from ssl_ppl.core.runtime.numerics import safe_log


@partial(jax.jit, static_argnums=0)
def prior_draws(program: Program, keys: Array, data: Data, estimates: Values) -> dict[str, Array]:
    """Draw the sites from their priors. Parameters have none, and keep their `estimates`."""

    def draw(key: Array) -> dict[str, Array]:
        seeded = handlers.seed(program.model, key)
        return run(seeded, data, lambda name, _: estimates.get(name)).values

    return lax.map(draw, keys)


@partial(jax.jit, static_argnums=(0, 1))
def replicate(
    program: Program, given_rows: bool, keys: Array, draws: Values, data: Data
) -> tuple[Array | None, Array]:
    """Simulate rows and their labels at each draw.

    With `given_rows`, or without a distribution over rows, it draws labels for the rows of `data`.
    """

    def one(key: Array, values: Values) -> tuple[Array | None, Array]:
        observation = run_at(program.model, data, values).observation
        if isinstance(observation, TargetObservation):
            return None, observation.distribution.expand([data.num_rows]).sample(key)
        if given_rows or not (isinstance(observation, MixtureObservation) and observation.given):
            return None, random.categorical(key, observation.class_log_probs(), axis=0)
        mixture, keys = observation.population, random.split(key, 3)
        weights, components = observation.given
        k = random.categorical(keys[0], safe_log(weights), shape=(data.num_rows,))
        t = k if mixture.table is None else random.categorical(keys[1], safe_log(mixture.table[k]))
        like = data.rows.block(jnp.int32(0), data.num_rows).dense().x.T
        with unvalidated():
            return _rows(keys[2], components, k, like), t

    return lax.map(lambda pair: one(*pair), (keys, draws))


def _rows(key: Array, components: ComponentsLike, k: Int[Array, " row"], like: Array) -> Array:
    """Draw row i from component `k[i]`. Multinomial rows keep the totals of the rows of `like`."""
    if isinstance(components, Sequence):
        X = jnp.zeros(like.shape)
        for index, (columns, part) in enumerate(components):
            group = np.asarray(column_numbers(columns, like.shape[1]))
            X = X.at[:, group].set(_rows(random.fold_in(key, index), part, k, like[:, group]))
        return X
    rows, shape = jnp.arange(len(k)), (len(k), components.batch_shape[-1])
    k = jnp.minimum(k, shape[1] - 1)  # An axis of length one stands for every component.
    if isinstance(base := unwrap(components), MultinomialProbs | MultinomialLogits):
        probs = jnp.broadcast_to(base.probs, (*shape, like.shape[1]))[rows, k]
        return random.multinomial(key, jnp.round(like.sum(1)).astype(probs.dtype), probs)
    each = () if depends_on_rows(components) else k.shape
    return components.sample(key, each)[rows, k].astype(float)


@partial(jax.jit, static_argnums=0)
def log_priors(program: Program, draws: Values, data: Data) -> dict[str, Array]:
    """Give each sampled site's log prior density at each draw."""

    def one(values: Values) -> dict[str, Array]:
        terms = run_at(program.model, data, values).terms()
        return {name: terms[name] for name in program.sites if name not in program.parameters}

    return lax.map(one, draws)
