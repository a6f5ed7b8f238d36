"""The base of the zoo's mixtures, and the ways in which a user may give their components."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpyro import handlers

from ssl_ppl.core.arrays import ColumnsLike, Floats
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Static, saved
from ssl_ppl.models.parts.densities import components, gaussians
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.gaussians import Covariance, Gaussian
from ssl_ppl.models.parts.densities.mixed_columns import MixedColumns
from ssl_ppl.models.parts.densities.subspace import ByShape, Subspace
from ssl_ppl.models.parts.fields import Prior, proportions

FAMILIES: dict[str, type[Components]] = {
    "auto": ByShape,
    "gaussian": gaussians.Gaussian,
    "student-t": gaussians.StudentT,
    "factor-analyser": gaussians.FactorAnalyser,
    "subspace": Subspace,
    "multinomial": components.Multinomial,
    "bernoulli": components.Bernoulli,
    "categorical": components.Categorical,
    "poisson": components.Poisson,
}
#: The column numbers of each group, and what each group's family learned of them.
type ProductState = tuple[Static[tuple[tuple[int, ...], ...]], list[object]]


def as_components(family: Components | str) -> Components:
    """Return the family itself, or the one of this name with its default priors."""
    if isinstance(family, Components):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise ValueError(f"family must be one of {list(FAMILIES)} or a part, not {family!r}.")
    return FAMILIES[family]()


@saved("family.product")
@dataclass(frozen=True)
class Product(Components):
    """Components that are products over groups of columns, given as `(columns, family)` pairs.

    The sites of the first group are named `group0.loc` and so on.
    """

    groups: Sequence[tuple[ColumnsLike, Components | str]] = field(default_factory=list)

    def prepare(self, dataset: Dataset) -> ProductState:
        if any(isinstance(as_components(part), Subspace | ByShape) for _, part in self.groups):
            raise ValueError("The families 'auto' and 'subspace' cannot be part of a Product.")
        groups = tuple(dataset.column_numbers(columns) for columns, _ in self.groups)
        pairs = zip(groups, self.groups, strict=True)
        states = [as_components(part).prepare(dataset.select(own)) for own, (_, part) in pairs]
        return Static(groups), states

    def __call__(self, data: Data, state: ProductState, **each: int) -> ComponentsLike:
        groups, pairs = zip(state[0].value, self.groups, state[1], strict=True), []
        for index, (columns, (_, part), own) in enumerate(groups):
            with handlers.scope(prefix=f"group{index}", divider="."):
                pairs.append((columns, as_components(part)(data, own, **each)))
        return pairs


@dataclass(frozen=True, kw_only=True)
class MixtureModel(Model):
    """A mixture whose components come from one family of densities.

    Args:
        family: the component densities and their priors: a part such as `Gaussian(...)`, or one
            of "gaussian", "student-t", "factor-analyser", "subspace", "multinomial", "bernoulli",
            "categorical", "poisson". A continuous family covers the real columns, and categories
            and flags get shares of their levels. "auto" is "subspace" for over 48 real columns
            that go together, and otherwise "gaussian".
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
        part = Gaussian() if isinstance(part, ByShape) else part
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
    """A mixture of the inputs alone, `p(x) = sum_k weights_k p(x | k)`, for priors to build on."""

    num_components: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(num_components=self.num_components)

    def program(self, data: Data) -> None:
        k = self.num_components
        weights = proportions("weights", self.weights, 2.0, data, component=k)
        observe_mixture(data, weights, self.components(data, data.state, component=k))
