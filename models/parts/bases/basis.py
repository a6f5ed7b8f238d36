"""A basis is a function from rows to features, which a model learns once from the inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import ColumnsLike, Floats, HostArray, Matrix
from ssl_ppl.core.model import GRADIENT_BASED
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.models.parts import Accepts, Dataset, Model, Static, saved

#: A basis may also have an attribute `state`, with what the program needs besides the features.
type Basis = Callable[[Dataset], Matrix]
#: What a program needs of several bases: the number of features of each, and the state of each.
type BasesState = tuple[Static[tuple[int, ...]], list[Any]]


class BasisModel(Model):
    """The base of the classifiers whose program sees features in place of the table's columns.

    If `prepare` returns more than a basis, a subclass writes its own `encode`.
    """

    accepts = Accepts(missing_cells=True)
    back_ends: ClassVar[tuple[str, ...]] = GRADIENT_BASED

    def encode(self, dataset: Dataset, state: Any) -> tuple[Dataset, object]:
        return dataset.with_features(state(dataset)), state_of(state)


@saved("state.bases")
@dataclass(frozen=True, eq=False)
class Bases:
    """Puts the features of several bases side by side."""

    bases: Sequence[Basis]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, dataset: Dataset, bases: Sequence[Basis]) -> Bases:
        return cls(bases, tuple(basis(dataset[:1]).shape[1] for basis in bases))

    @property
    def state(self) -> BasesState:
        return Static(self.widths), [state_of(basis) for basis in self.bases]

    def __call__(self, dataset: Dataset) -> Floats:
        return joined([basis(dataset) for basis in self.bases])


def state_of(basis: Basis) -> object:
    return getattr(basis, "state", None)


def joined(blocks: Sequence[Floats]) -> Floats:
    """Put blocks of features side by side. If any lies on the device, so does the result."""
    return (jnp if any(isinstance(block, Array) for block in blocks) else np).hstack(blocks)


def by_basis(array: Array, state: BasesState, axis: int = -1) -> list[Array]:
    """Split an array with an entry for each feature into the parts that belong to each basis."""
    return jnp.split(array, np.cumsum(state[0].value)[:-1], axis)


@saved("state.on-columns")
@dataclass(frozen=True, eq=False)
class OnColumns:
    """Applies a basis to some of the columns only."""

    columns: tuple[int, ...]
    features: Basis

    def __call__(self, dataset: Dataset) -> Floats:
        return self.features(dataset.select(self.columns))


def view_columns(
    model: Model, views: Sequence[ColumnsLike], dataset: Dataset
) -> tuple[tuple[int, ...], ...]:
    """Find the column numbers of each of a model's views, of which it needs at least two."""
    if len(views) < 2:
        name = type(model).__name__
        raise ValueError(f"{name} needs two or more views: {name}(views=[columns, columns]).")
    return tuple(dataset.column_numbers(view) for view in views)


def view_bases(
    columns: Sequence[tuple[int, ...]], dataset: Dataset, learn: Callable[[Dataset], Basis]
) -> Bases:
    """Learn a basis on the `columns` of each view, and put their features side by side."""
    rows, _ = dataset.sample(10_000)
    return Bases.of(dataset, [OnColumns(own, learn(rows.select(own))) for own in columns])


def padded(array: HostArray, axis: int = 0, least: int = 0, **options: Any) -> HostArray:
    """Lengthen an axis with `np.pad` to one of a few sizes, so that fits share compiled code."""
    extra = padded_size(max(array.shape[axis], least)) - array.shape[axis]
    return np.pad(array, [(0, extra * (own == axis)) for own in range(array.ndim)], **options)
