"""How a zoo model turns one of its fields into a site."""

from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from ssl_ppl.core.data import Data

#: None for the default; a NumPyro distribution, which is expanded to the parameter's shape; a
#: fixed value; or a function of `data` that returns either, and may sample sites of its own.
Prior: TypeAlias = Any


def parameter(name: str, prior: Prior, default: Any, data: Data, **dims: int) -> Array:
    """The parameter `name`, with the named axes `dims`."""
    shape = tuple(dims.values())
    if callable(prior) and not isinstance(prior, dist.Distribution):
        prior = prior(data)
    prior = default if prior is None else prior
    is_sampled = isinstance(prior, dist.Distribution)
    own = prior.shape() if is_sampled else np.shape(prior)
    if len(own) > len(shape) or any(
        a not in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"'{name}' has the axes {dims}, but what was given for it has shape {own}."
        )
    if not is_sampled:
        return jnp.broadcast_to(jnp.asarray(prior, float), shape)
    batch = shape[: len(shape) - prior.event_dim]
    names = [axis.rstrip("_") for axis in dims]
    return numpyro.sample(name, prior.expand(batch).to_event(len(batch)), infer={"dims": names})


def proportions(name: str, prior: Prior, concentration: Any, data: Data, **dims: int) -> Array:
    """Shares that sum to one along the last axis. The default prior is a Dirichlet."""
    if isinstance(prior, list | tuple | np.ndarray):
        shares = np.asarray(prior, float)
        if not ((shares >= 0).all() and np.allclose(shares.sum(-1), 1, atol=0.02)):
            raise ValueError(f"'{name}' must hold shares that sum to one, but it is {prior}.")
        prior = shares / shares.sum(-1, keepdims=True)
    default = dist.Dirichlet(jnp.full(list(dims.values())[-1], concentration))
    return parameter(name, prior, default, data, **dims)
