"""Components that have a continuous density over real columns, and shares of levels over the rest.

A normal component can shrink onto one value of a flag, and gain more by that than by any cluster.
Shares of levels gain nothing from a category that is unrelated to the other columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray
from numpyro import handlers
from scipy import sparse

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.models.parts.densities.categories import (
    CategoricalColumns,
    find_categories,
    real_columns,
)
from ssl_ppl.models.parts.densities.components import Categorical, Components
from ssl_ppl.models.parts.densities.idle_columns import (
    alike_in_all_classes,
    idle_real_columns,
    misleading_real_columns,
)
from ssl_ppl.storage.forms import saved


@saved("state.split")
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Split:
    """A table's columns as real ones and categories."""

    state: Any  #: what the continuous components learned of their columns
    real: tuple[int, ...] = static()
    idle: tuple[int, ...] = static()  #: columns of either kind that are alike in every component
    categories: tuple[CategoricalColumns, ...] = static()  #: the idle ones last

    @property
    def continuous(self) -> list[int]:
        taken = {j for category in self.categories for j in category.columns}
        return [j for j in (*self.real, *self.idle) if j not in taken]

    def encode(self, dataset: Dataset) -> Dataset:
        """The real columns, and then one column of codes for each category."""
        X = dataset.X.tocsc() if dataset.is_sparse else dataset.X
        codes = np.column_stack(
            [category.codes(X).astype(np.int16) for category in self.categories]
        )
        parts = [X[:, self.continuous], sparse.csc_array(codes) if dataset.is_sparse else codes]
        firsts = [*self.continuous, *(category.columns[0] for category in self.categories)]
        return replace(
            dataset,
            X=sparse.hstack(parts, "csr") if dataset.is_sparse else np.hstack(parts),
            columns=dataset.columns and tuple(dataset.columns[j] for j in firsts),
        )

    def decode(self, encoded: Floats) -> Floats:
        """The table's own columns again, along the last axis."""
        real, *codes = np.split(encoded, len(self.continuous) + np.arange(len(self.categories)), -1)
        pairs = zip(self.categories, codes, strict=True)
        cells = [np.take(c.levels, code[..., 0].astype(int), 0, mode="clip") for c, code in pairs]
        order = np.argsort([*self.continuous, *(j for c in self.categories for j in c.columns)])
        return np.concatenate([real, *cells], -1)[..., order]


@dataclass(frozen=True)
class MixedColumns(Components):
    """`part` on the real columns, beside categorical components whose sites are `categories.*`.

    A part that does not suit any real columns, or a table with no category, is left as it is.
    """

    part: Components
    #: Whether each component is a class. A column in which the labels show no difference may then
    #: be alike in all, so that its shape or its ties to others cannot split the pool another way.
    are_classes: bool = False

    def prepare(self, dataset: Dataset) -> Any:
        categories = find_categories(dataset) if self.part.suits_any_real_columns else ()
        if not categories:
            return self.part.prepare(dataset)
        idle, is_alike = self._shared(dataset, categories)
        real = tuple(j for j in real_columns(dataset, categories) if j not in idle)
        state = self.part.prepare(dataset.select(real)) if real else None
        ordered = *compress(categories, ~is_alike), *compress(categories, is_alike)
        idle.update(*(category.columns for category in compress(categories, is_alike)))
        return Split(state, real, tuple(sorted(idle)), ordered)

    def _shared(
        self, dataset: Dataset, categories: Sequence[CategoricalColumns]
    ) -> tuple[set[int], NDArray[np.bool_]]:
        """The real columns and the categories that are alike in every component; never them all."""
        idle = set(idle_real_columns(dataset, categories))
        if self.are_classes:
            more = idle.union(misleading_real_columns(dataset, categories))
            is_alike = alike_in_all_classes(dataset, categories)
            if len(more) < len(real_columns(dataset, categories)) or not is_alike.all():
                return more, is_alike
        return idle, np.zeros(len(categories), bool)

    def encode(self, dataset: Dataset, state: Any) -> Dataset:
        return state.encode(dataset) if isinstance(state, Split) else dataset

    def decode(self, X: Floats, state: Any) -> Floats:
        return state.decode(X) if isinstance(state, Split) else X

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        if not isinstance(state, Split):
            return self.part(data, state, **each)
        sizes = [category.size for category in state.categories]
        count = sum(category.columns[0] not in state.idle for category in state.categories)
        width = len(state.continuous)
        ends = [len(state.real), width, width + count]
        real, idle, own, alike = np.split(np.arange(width + len(sizes)), ends)
        pairs = [(real, self.part(data, state.state, **each))] if len(real) else []
        if len(idle):
            shared = dist.Normal(data.summary.mean[idle], data.summary.scale[idle])
            pairs.append((idle, shared.expand([*each.values(), len(idle)]).to_event(1)))
        with handlers.scope(prefix="categories", divider="."):
            groups = Categorical().groups(data, sizes[:count], **each)
        with handlers.scope(prefix="alike", divider="."):
            shared_groups = Categorical().groups(data, sizes[count:])
        pairs += [(own[group], several) for group, several in groups]
        return pairs + [
            (alike[group], one.expand([*each.values()])) for group, one in shared_groups
        ]
