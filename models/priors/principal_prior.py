"""The classes differ along the directions in which the pool varies most."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import affine
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.fields import Prior, positive, spectrum


@saved("model.principal-prior")
@dataclass(frozen=True, kw_only=True)
class PrincipalPrior(FeatureModel):
    """The logits are linear, and each principal component counts by a power of its variance.

    Args:
        power: the prior of that power. A power of one gives plain logistic regression.
    """

    power: Prior = None
    scaling: Scaling = "standard"

    def prepare(self, dataset: Dataset) -> _Whitened:
        return _Whitened(PCA.of(dataset, self.scaling))

    def prior(self, data: Data, features: Array, state: Array) -> tuple[Array, Array]:
        strength = positive("strength", self.strength, 5.0, 0.5, data)
        power = positive("power", self.power, 1.5, 1.0, data)
        return features, spectrum(strength, power * jnp.log(state))


@saved("state.whitened")
@dataclass(frozen=True, eq=False)
class _Whitened:
    """Gives principal scores of variance one. The program sees the variances that they had."""

    principal: PCA

    @property
    def state(self) -> Floats:
        return self.principal.variance

    def __call__(self, dataset: Dataset) -> Floats:
        return affine(self.principal(dataset), self.principal.variance**-0.5, 0.0)
