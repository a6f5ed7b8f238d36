"""Softmax regression: a labels-only baseline (Seeger 2002, section 1.3.2)."""

from dataclasses import dataclass

from jax import Array

from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.kernels import LinearBasis, linear_basis
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.fields import positive


@saved("model.logistic")
@dataclass(frozen=True, kw_only=True)
class Logistic(FeatureModel):
    """The logits are linear in the columns. Unlabelled rows set only the columns' units."""

    scaling: Scaling = "standard"

    def prepare(self, dataset: Dataset) -> LinearBasis:
        return linear_basis(dataset, self.scaling)

    def prior(self, data: Data, features: Array, state: None) -> tuple[Array, Array]:
        return features, positive("strength", self.strength, 5.0, 0.5, data)
