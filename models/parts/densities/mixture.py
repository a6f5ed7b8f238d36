"""The base of the zoo's mixtures, and a mixture that models the inputs alone."""

from dataclasses import dataclass, replace

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.sites import observe_mixture
from ssl_ppl.core.model import Accepts, Model
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.families import as_components
from ssl_ppl.models.parts.densities.gaussians import Covariance, Gaussian
from ssl_ppl.models.parts.densities.mixed_columns import MixedColumns
from ssl_ppl.models.parts.priors import Prior, proportions
from ssl_ppl.storage.forms import saved


@dataclass(frozen=True, kw_only=True)
class MixtureModel(Model):
    """A mixture whose components come from one family of densities.

    Args:
        family: the component densities and their priors: a part such as `Gaussian(...)`, or one
            of "gaussian", "student-t", "factor-analyser", "multinomial", "bernoulli",
            "categorical", "poisson". A continuous family covers the real columns, and categories
            and flags get shares of their levels.
        covariance: short for `family=Gaussian(covariance)`.
        weights: the prior of the mixing weights, or their known values.
        unlabeled_weight: how much an unlabelled row counts, where a labelled row counts 1.
    """

    family: Components | str = "gaussian"
    covariance: Covariance | None = None
    weights: Prior = None
    unlabeled_weight: float = 1.0

    back_ends = (*Model.back_ends, "gibbs")
    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        _ = self.components  # Building them checks the fields.

    @property
    def components(self) -> MixedColumns:
        part = as_components(self.family)
        if self.covariance is None:
            return MixedColumns(part)
        if not isinstance(part, Gaussian):
            raise ValueError(f"covariance= applies to Gaussian components, not to {self.family!r}.")
        return MixedColumns(replace(part, covariance=self.covariance))

    def prepare(self, dataset: Dataset) -> object:
        return self.components.prepare(dataset)

    def encode(self, dataset: Dataset, state: object) -> tuple[Dataset, object]:
        encoded = self.components.encode(dataset, state)
        return with_unlabeled_weight(encoded, self.unlabeled_weight), state

    def decode(self, X: Floats, state: object) -> Floats:
        return self.components.decode(X, state)


def with_unlabeled_weight(dataset: Dataset, weight: float) -> Dataset:
    """Multiply the weights of the unlabelled rows by `weight`."""
    if not 0 <= weight < np.inf:
        raise ValueError(f"unlabeled_weight must be zero or more, not {weight}.")
    if weight == 1:
        return dataset
    return replace(dataset, weight=dataset.weight * np.where(dataset.y < 0, weight, 1))


@saved("model.mixture-density")
@dataclass(frozen=True, kw_only=True)
class MixtureDensity(MixtureModel):
    """`p(x) = sum_k weights_k p(x | k)`, with no classes. The other fields are `MixtureModel`'s."""

    num_components: int = 8

    def program(self, data: Data) -> None:
        k = self.num_components
        weights = proportions("weights", self.weights, 2.0, data, component=k)
        observe_mixture(data, weights, self.components(data, data.state, component=k))
