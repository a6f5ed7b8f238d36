"""Simulate parameters from the prior, and rows and labels from parameters."""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random
from jaxtyping import Int
from numpyro import handlers

from ssl_ppl.core.contract.observations import MixtureObservation, TargetObservation
from ssl_ppl.core.families import Multinomial, as_family, unwrap
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run, run_at, unvalidated
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.validation import column_numbers
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import safe_log


@partial(jit, static_argnums=0)
def prior_draws(program: Program, keys: Array, data: Data) -> dict[str, Array]:
    def draw(key: Array) -> dict[str, Array]:
        return run(handlers.seed(program.model, key), data, lambda *_: None).values

    return lax.map(draw, keys)


@partial(jit, static_argnums=0)
def replicate(
    program: Program, keys: Array, draws: Values, data: Data
) -> tuple[Array | None, Array]:
    """Simulate rows and their labels at each draw. A diagnostic program gives only the labels."""

    def one(key: Array, values: Values) -> tuple[Array | None, Array]:
        observation = run_at(program.model, data, values).observation
        if isinstance(observation, TargetObservation):
            return None, observation.distribution.expand([data.num_rows]).sample(key)
        if not isinstance(observation, MixtureObservation):
            return None, random.categorical(key, observation.class_log_probs(), axis=0)
        mixture, keys = observation.population, random.split(key, 3)
        k = random.categorical(keys[0], safe_log(mixture.weights), shape=(data.num_rows,))
        t = k if mixture.table is None else random.categorical(keys[1], safe_log(mixture.table[k]))
        like = data.rows.block(jnp.int32(0), data.num_rows).dense().x.T
        with unvalidated():
            return _rows(keys[2], observation.components, k, like), t

    return lax.map(lambda pair: one(*pair), (keys, draws))


def _rows(key: Array, components: ComponentsLike, k: Int[Array, " row"], like: Array) -> Array:
    """Draw row i from component `k[i]`. Multinomial rows keep the totals of the rows of `like`."""
    if isinstance(components, Sequence):
        X = jnp.zeros(like.shape)
        for index, (columns, part) in enumerate(components):
            group = np.asarray(column_numbers(columns, like.shape[1]))
            X = X.at[:, group].set(_rows(random.fold_in(key, index), part, k, like[:, group]))
        return X
    shape = (components.batch_shape[0], like.shape[1])
    if isinstance(as_family(components, shape), Multinomial):
        probs = jnp.broadcast_to(unwrap(components).probs, shape)[k]
        return random.multinomial(key, jnp.round(like.sum(1)).astype(probs.dtype), probs)
    return components.sample(key, k.shape)[jnp.arange(len(k)), k].astype(float)
