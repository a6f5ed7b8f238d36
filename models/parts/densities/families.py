"""The families of component densities by name, and their product over groups of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from numpyro import handlers

from ssl_ppl.core.arrays import ColumnsLike
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.models.parts.densities import components, gaussians
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.storage.forms import saved

FAMILIES: dict[str, type[Components]] = {
    "gaussian": gaussians.Gaussian,
    "student-t": gaussians.StudentT,
    "factor-analyser": gaussians.FactorAnalyser,
    "multinomial": components.Multinomial,
    "bernoulli": components.Bernoulli,
    "categorical": components.Categorical,
    "poisson": components.Poisson,
}
#: The column numbers of each group, and what each group's family learned of them.
ProductState: TypeAlias = tuple[Static[tuple[tuple[int, ...], ...]], list[object]]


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
    """Independent groups of columns, as `(columns, components)` pairs.

    The sites of the first group are named `group0.loc` and so on.
    """

    groups: Sequence[tuple[ColumnsLike, Components | str]] = field(default_factory=list)

    def prepare(self, dataset: Dataset) -> ProductState:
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
