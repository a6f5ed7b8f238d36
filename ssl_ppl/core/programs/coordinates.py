"""The unconstrained coordinates of a site."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import log_ndtr, ndtri
from jax.scipy.stats import norm
from numpyro.distributions import biject_to

from ssl_ppl.core.families import unwrap

#: From a site's prior to a transform from real numbers onto its support.
Coordinates: TypeAlias = Callable[[Any], Any]


def standard(prior: Any) -> Any:
    """NumPyro's own choice, which depends on the support alone."""
    return biject_to(prior.support)


def smooth(prior: Any) -> Any:
    """The same, except that a Laplace prior becomes a standard normal one.

    A Hessian sees no curvature at that prior's sharp peak, and so takes it to be flat.
    """
    base = unwrap(prior)
    return _FromNormal(base.loc, base.scale) if type(base) is dist.Laplace else standard(prior)


@dataclass(frozen=True)
class _FromNormal:
    """Takes each quantile of a standard normal to the same quantile of a Laplace distribution."""

    loc: Any
    scale: Any

    def __call__(self, z: Array) -> Array:
        side = jnp.where(z < 0, -1, 1)
        return self.loc - side * self.scale * (log_ndtr(-side * z) + jnp.log(2.0))

    def inv(self, x: Array) -> Array:
        distance = jnp.minimum(jnp.abs(x - self.loc) / self.scale, 700)  # Beyond, exp underflows.
        return -jnp.sign(x - self.loc) * ndtri(jnp.exp(-distance) / 2)

    def log_abs_det_jacobian(self, z: Array, x: Array) -> Array:
        return norm.logpdf(z) - dist.Laplace(self.loc, self.scale, validate_args=False).log_prob(x)
