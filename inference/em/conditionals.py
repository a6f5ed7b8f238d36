"""The full conditionals of conjugate sites. EM takes the mode, and Gibbs sampling a draw."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, random
from jax.scipy.linalg import solve_triangular

_FLOOR = 1e-12  # A mode on the boundary stops here, where every density is still finite.
_LEAST_DRAW = 1e-100  # Likewise for a draw, which a small concentration can take much lower.


class FullConditional(Protocol):
    """The distribution of one site, given the statistics and all the other sites."""

    def mode(self) -> Array: ...

    def draw(self, key: Array) -> Array: ...


class Dirichlet(NamedTuple):
    concentration: Array

    def mode(self) -> Array:
        mass = jnp.maximum(self.concentration - 1, _FLOOR)
        return mass / mass.sum(-1, keepdims=True)

    def draw(self, key: Array) -> Array:
        return jnp.maximum(jax.nn.softmax(random.loggamma(key, self.concentration)), _LEAST_DRAW)


class Beta(NamedTuple):
    yes: Array
    no: Array

    def mode(self) -> Array:
        return jnp.minimum(Dirichlet(jnp.stack(self, -1)).mode()[..., 0], 1 - _FLOOR)

    def draw(self, key: Array) -> Array:
        return jnp.minimum(Dirichlet(jnp.stack(self, -1)).draw(key)[..., 0], 1 - _FLOOR)


class Gamma(NamedTuple):
    concentration: Array
    rate: Array

    def mode(self) -> Array:
        return jnp.maximum(self.concentration - 1, _FLOOR) / self.rate

    def draw(self, key: Array) -> Array:
        return jnp.maximum(random.gamma(key, self.concentration), _LEAST_DRAW) / self.rate


class InverseGamma(NamedTuple):
    concentration: Array
    rate: Array

    def mode(self) -> Array:
        return self.rate / (self.concentration + 1)

    def draw(self, key: Array) -> Array:
        return 1 / Gamma(*self).draw(key)


class IndependentNormal(NamedTuple):
    """Normal entries, each given by its precision and the slope of its log density at `value`."""

    value: Array
    slope: Array
    precision: Array

    def mode(self) -> Array:
        return self.value + self.slope / self.precision

    def draw(self, key: Array) -> Array:
        return self.mode() + random.normal(key, self.value.shape) / jnp.sqrt(self.precision)


class JointNormal(IndependentNormal):
    """Normal entries that depend on each other: the precision is a matrix over the last axis."""

    def mode(self) -> Array:
        return self.value + jnp.linalg.solve(self.precision, self.slope[..., None])[..., 0]

    def draw(self, key: Array) -> Array:
        noise = random.normal(key, (*self.value.shape, 1))
        return self.mode() + solve_triangular(jnp.linalg.cholesky(self.precision).mT, noise)[..., 0]


class InverseWishart(NamedTuple):
    freedom: Array  #: of shape [matrix, 1, 1]
    scale: Array
    #: The present covariance. It stays if the statistics are indefinite, as they can be when they
    #: were taken very far from a component's rows. Those of the next step are then not.
    value: Array

    def mode(self) -> Array:
        return self._if_definite(self.scale / (self.freedom + self.scale.shape[-1] + 1))

    def draw(self, key: Array) -> Array:
        # Bartlett: scale = L L^T gives L (A A^T)^-1 L^T, for a random lower triangle A.
        keys, size = random.split(key), self.scale.shape[-1]
        squares = Gamma((self.freedom - jnp.arange(size)) / 2, jnp.array(0.5)).draw(keys[0])
        below = jnp.tril(random.normal(keys[1], self.scale.shape), -1)
        A = below + jnp.eye(size) * jnp.sqrt(squares)
        root = solve_triangular(A, jnp.linalg.cholesky(self.scale).mT, lower=True)
        return self._if_definite(root.mT @ root)

    def _if_definite(self, covariance: Array) -> Array:
        definite = jnp.isfinite(jnp.linalg.cholesky(covariance)).all((1, 2), keepdims=True)
        return jnp.where(definite, covariance, self.value)
