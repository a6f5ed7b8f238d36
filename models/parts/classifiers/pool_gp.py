"""A Gaussian process on landmarks from the whole pool."""

from dataclasses import dataclass

from jax import Array

from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.kernels import kernel_basis
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.priors import parameter
from ssl_ppl.storage.forms import saved


@saved("model.pool-gp")
@dataclass(frozen=True, kw_only=True)
class PoolGP(FeatureModel):
    """A Gaussian process with a fixed RBF kernel, on landmarks from the whole pool.

    Args:
        length_scale: in units of the pool's root-mean-square radius.
    """

    length_scale: float = 1.0
    scaling: Scaling = "capped"

    def prepare(self, dataset: Dataset) -> Basis:
        return kernel_basis(dataset, "rbf", self.scaling, self.length_scale)

    def prior(self, data: Data, features: Array, state: None) -> tuple[Array, Array]:
        return features, parameter("strength", self.strength, 10.0, data)
