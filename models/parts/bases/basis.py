"""A basis is a function from rows to features, which a model learns once from the inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import ColumnsLike, Floats, Matrix
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.storage.forms import saved

#: From rows to the vectors on which a basis is built, such as scaled columns or their scores.
Embedding: TypeAlias = Callable[[Dataset], Matrix]
#: What a program needs of several bases: the number of features of each, and the state of each.
BasesState: TypeAlias = tuple[Static[tuple[int, ...]], list[Any]]


class Basis(Protocol):
    @property
    def state(self) -> object:
        """The arrays that the program needs besides the features."""

    def __call__(self, dataset: Dataset) -> Floats:
        """The features of each row."""


@saved("state.bases")
@dataclass(frozen=True, eq=False)
class Bases:
    """Several bases whose features stand side by side."""

    bases: Sequence[Basis]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, dataset: Dataset, bases: Sequence[Basis]) -> "Bases":
        return cls(bases, tuple(basis(dataset[:1]).shape[1] for basis in bases))

    @property
    def state(self) -> BasesState:
        return Static(self.widths), [basis.state for basis in self.bases]

    def __call__(self, dataset: Dataset) -> Floats:
        return joined([basis(dataset) for basis in self.bases])


def joined(blocks: Sequence[Floats]) -> Floats:
    """Put blocks of features side by side. If any lies on the device, so does the result."""
    return (jnp if any(isinstance(block, Array) for block in blocks) else np).hstack(blocks)


def by_basis(array: Array, state: BasesState, axis: int = -1) -> list[Array]:
    """Split an array with one entry a feature into the parts that belong to each basis."""
    return jnp.split(array, np.cumsum(state[0].value)[:-1], axis)


@saved("state.on-columns")
@dataclass(frozen=True, eq=False)
class OnColumns:
    """A basis that sees only some of the columns."""

    columns: tuple[int, ...]
    features: Callable[[Dataset], Floats]
    state = None

    def __call__(self, dataset: Dataset) -> Floats:
        return self.features(dataset.select(self.columns))


def view_bases(
    name: str,
    views: Sequence[ColumnsLike],
    dataset: Dataset,
    learn: Callable[[Dataset], Callable[[Dataset], Floats]],
) -> Basis:
    """Join the features that `learn` makes of each view of the model called `name`."""
    if len(views) < 2:
        raise ValueError(f"{name} needs two or more views: {name}(views=[columns, columns]).")
    rows, _ = dataset.sample(10_000)
    columns = [dataset.column_numbers(view) for view in views]
    return Bases.of(dataset, [OnColumns(own, learn(rows.select(own))) for own in columns])
