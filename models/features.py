"""One classifier for all the conditional priors: a Gaussian process on features of a row.

A prior `P(theta | mu)` is a part. From the pool it learns a `Basis`, which gives features for any
row, seen or new. In the program it samples its strengths and says how much variance each feature
gets. Every part is a model by itself, and `Combined` adds several up.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.model import Model
from ssl_ppl.core.rows import Fixed
from ssl_ppl.core.sites import observe_features
from ssl_ppl.models.priors import Prior, parameter


class Basis(Protocol):
    @property
    def state(self) -> Any:
        """The arrays that the program needs."""

    def __call__(self, dataset: Dataset) -> Floats:
        """The features of each row."""


@dataclass(frozen=True, kw_only=True)
class FeatureModel(Model):
    """
    Args:
        strength: the prior of the typical size of a logit, or its fixed value.
        bias_scale: the prior standard deviation of each class's intercept.
    """

    strength: Prior = None
    bias_scale: float = 1.0

    reads_pool = False
    takes_missing_cells = True

    @abstractmethod
    def prepare(self, dataset: Dataset) -> Basis: ...

    @abstractmethod
    def prior(self, data: Data, features: Array, state: Any) -> tuple[Array, Array]:
        """The features as the logits use them, and the prior standard deviation of each slope."""

    def encode(self, dataset: Dataset, state: Basis) -> tuple[Dataset, Any]:
        return dataset.with_features(state(dataset)), state.state

    @property
    def intercept_scale(self) -> float:
        return self.bias_scale

    def features_by_view(self, data: Data) -> list[Array]:
        """If rows have views: the features as each one sees them, for EM with quotas."""
        return []

    def program(self, data: Data) -> None:
        prior, views = self.prior(data, data.X, data.state), self.features_by_view(data)
        observe_features(data, *prior, bias_scale=self.bias_scale, views=views)


def positive(
    name: str, prior: Prior, median: float, spread: float, data: Data, **dims: int
) -> Array:
    """A strength, or a shape of a spectrum. The default prior is log-normal."""
    return parameter(name, prior, dist.LogNormal(np.log(median), spread), data, **dims)


def spectrum(strength: Array, log_variance: Array, power: Any = 1.0) -> Array:
    """Scales that share `strength` squared among features of variance `power`."""
    relative = jnp.exp((log_variance - log_variance.max()) / 2)
    return strength * relative / jnp.sqrt(jnp.sum(relative**2 * power))


@dataclass(frozen=True, eq=False)
class Bases:
    bases: Sequence[Basis]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, dataset: Dataset, bases: Sequence[Basis]) -> "Bases":
        return cls(bases, tuple(basis(dataset[:1]).shape[1] for basis in bases))

    @property
    def state(self) -> Any:
        return Fixed(self.widths), [basis.state for basis in self.bases]

    def __call__(self, dataset: Dataset) -> Floats:
        return np.hstack([basis(dataset) for basis in self.bases])
