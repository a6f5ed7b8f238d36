"""Components that are continuous over the real columns, and categorical over the rest.

A normal component can shrink onto one value of a flag, and gain more by that than by any cluster.
A categorical one gains nothing from a category that is unrelated to the other columns.
"""

from dataclasses import dataclass, replace
from itertools import compress

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from scipy import sparse

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, saved
from ssl_ppl.models.parts.densities.categories import (
    CategoricalColumns,
    find_categories,
    real_columns,
)
from ssl_ppl.models.parts.densities.components import Categorical, Components
from ssl_ppl.models.parts.densities.gaussians import FactorAnalyser, suits_any_real_columns
from ssl_ppl.models.parts.densities.idle_columns import ColumnTests
from ssl_ppl.models.parts.densities.subspace import MOST_NARROW, ByShape, Subspace, SubspaceState

type Categories = tuple[CategoricalColumns, ...]

_NEARLY_ALL, _FEWEST_GRADES = 0.95, 5


@saved("state.split")
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ColumnSplit:
    """How a table's columns divide into real ones and categories."""

    state: object  #: what the continuous components learned of their columns
    real: tuple[int, ...] = static()
    idle: tuple[int, ...] = static()  #: columns of either kind that are alike in every component
    categories: Categories = static()  #: all of them, with the idle ones last

    @property
    def continuous(self) -> list[int]:
        """The real columns, with the idle ones last."""
        taken = {j for category in self.categories for j in category.columns}
        return [j for j in (*self.real, *self.idle) if j not in taken]

    def encode(self, dataset: Dataset) -> Dataset:
        """Lay out the real columns, and then one column of codes for each category."""
        X = dataset.X.tocsc() if dataset.is_sparse else dataset.X
        codes = np.column_stack([c.codes(X).astype(np.int16) for c in self.categories])
        parts = [X[:, self.continuous], sparse.csc_array(codes) if dataset.is_sparse else codes]
        firsts = [*self.continuous, *(category.columns[0] for category in self.categories)]
        return replace(
            dataset,
            X=sparse.hstack(parts, "csr") if dataset.is_sparse else np.hstack(parts),
            columns=dataset.columns and tuple(dataset.columns[j] for j in firsts),
        )

    def decode(self, encoded: Floats) -> Floats:
        """Undo `encode` along the last axis, which gives the table's own columns again."""
        real, *codes = np.split(encoded, len(self.continuous) + np.arange(len(self.categories)), -1)
        pairs = zip(self.categories, codes, strict=True)
        cells = [np.take(c.levels, code[..., 0].astype(int), 0, mode="clip") for c, code in pairs]
        order = np.argsort([*self.continuous, *(j for c in self.categories for j in c.columns)])
        return np.concatenate([real, *cells], -1)[..., order]


@dataclass(frozen=True)
class MixedColumns(Components):
    """Uses the family `part` on the real columns, and the sites `categories.*` on the categories.

    `part` covers all the columns if there is no category, or unless `suits_any_real_columns`.
    """

    part: Components
    #: Whether each component is a class. A column in which the labels show no difference may then
    #: be alike in all, so that its shape or its ties to others cannot split the pool another way.
    are_classes: bool = False

    def prepare(self, dataset: Dataset) -> object:
        part = self.part
        projects = isinstance(part, Subspace | ByShape)
        categories = find_categories(dataset) if projects or suits_any_real_columns(part) else ()
        # Components that share a column's variance cannot shrink onto one of its values.
        if projects or (isinstance(part, FactorAnalyser) and part.noise == "shared"):
            state = self._divided(dataset, fewer := _without_measurements(dataset, categories))
            if fewer == categories or not projects or subspace_of(state):
                return state
        return self._divided(dataset, categories)

    def _divided(self, dataset: Dataset, categories: Categories) -> object:
        if not categories:
            return self.part.prepare(dataset)
        tests = ColumnTests(dataset, categories)
        idle, is_alike = tests.idle_real_columns(), np.zeros(len(categories), bool)
        if self.are_classes:
            more = idle | tests.misleading_real_columns()
            if len(more) < len(tests.real) or not tests.is_alike.all():  # Some column must differ.
                idle, is_alike = more, tests.is_alike
        real = tuple(j for j in tests.real if j not in idle)
        state = self.part.prepare(dataset.select(real)) if real else None
        ordered = *compress(categories, ~is_alike), *compress(categories, is_alike)
        idle.update(*(category.columns for category in compress(categories, is_alike)))
        return ColumnSplit(state, real, tuple(sorted(idle)), ordered)

    def encode(self, dataset: Dataset, state: object) -> Dataset:
        laid_out = state.encode(dataset) if isinstance(state, ColumnSplit) else dataset
        return subspace.encode(laid_out) if (subspace := subspace_of(state)) else laid_out

    def decode(self, X: Floats, state: object) -> Floats:
        X = subspace.decode(X) if (subspace := subspace_of(state)) else X
        return state.decode(X) if isinstance(state, ColumnSplit) else X

    def __call__(self, data: Data, state: object, **each: int) -> ComponentsLike:
        if not isinstance(state, ColumnSplit):
            return self.part(data, state, **each)
        sizes = [category.size for category in state.categories]
        count = sum(category.columns[0] not in state.idle for category in state.categories)
        modelled = subspace.rank + 1 if (subspace := subspace_of(state)) else len(state.real)
        width = modelled + len(state.continuous) - len(state.real)
        # The encoded columns are real ones and then categories, each with the idle ones last.
        ends = [modelled, width, width + count]
        real, idle, own, alike = np.split(np.arange(width + len(sizes)), ends)
        pairs = [(real, self.part(data, state.state, **each))] if len(real) else []
        if len(idle):
            shared = dist.Normal(data.summary.mean[idle], data.summary.scale[idle])
            pairs.append((idle, shared.expand([*each.values(), len(idle)]).to_event(1)))
        with handlers.scope(prefix="categories", divider="."):
            for group, density in Categorical().groups(data, sizes[:count], **each):
                pairs.append((own[group], density))
        with handlers.scope(prefix="alike", divider="."):
            for group, density in Categorical().groups(data, sizes[count:]):
                pairs.append((alike[group], density.expand([*each.values()])))
        return pairs


def _without_measurements(dataset: Dataset, categories: Categories) -> Categories:
    """In a wide table, read a column as real if it has grades or is rarely on, as pixels are."""
    others = [c for c in categories if len(c.columns) > 1 or c.size < _FEWEST_GRADES]
    if not categories or len(real_columns(dataset, others)) <= MOST_NARROW:
        return categories
    X = dataset.sample(POOL_SAMPLE)[0].X
    return tuple(c for c in others if np.bincount(c.codes(X)).max() < _NEARLY_ALL * X.shape[0])


def subspace_of(state: object) -> SubspaceState | None:
    """Find the subspace in the state of `MixedColumns`, if its real columns have one."""
    own = state.state if isinstance(state, ColumnSplit) else state
    return own if isinstance(own, SubspaceState) else None
