"""How a zoo model turns one of its fields into a site."""

from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from ssl_ppl.core.rows.data import Data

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


def positive(
    name: str, prior: Prior, median: float, spread: float, data: Data, **dims: int
) -> Array:
    """A strength, or a shape of a spectrum. The default prior is log-normal."""
    return parameter(name, prior, dist.LogNormal(np.log(median), spread), data, **dims)


def spectrum(strength: Array, log_variance: Array, power: Any = 1.0) -> Array:
    """Scales that share `strength` squared among features of variance `power`."""
    relative = jnp.exp((log_variance - log_variance.max()) / 2)
    return strength * relative / jnp.sqrt(jnp.sum(relative**2 * power))


def scaled_normal(
    name: str, scale_name: str, scale: Prior, default: float, data: Data, **dims: int
) -> Array:
    """Normal weights in non-centred form: the site `name` is standard normal."""
    standard = parameter(name, None, dist.Normal(), data, **dims)
    return parameter(scale_name, scale, default, data) * standard


def word_concentration(mean: Any, pseudo_count: Any) -> Any:
    """A Dirichlet's, with about `pseudo_count` a word, spread as the words' `mean` weights are."""
    usage = mean / (mean.mean() + np.finfo(np.float32).tiny)
    return 1 + pseudo_count * (usage + 0.1)
