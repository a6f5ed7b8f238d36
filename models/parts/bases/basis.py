"""A basis turns rows into features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.storage.forms import saved


class Basis(Protocol):
    @property
    def state(self) -> Any:
        """The arrays that the program needs."""

    def __call__(self, dataset: Dataset) -> Floats:
        """The features of each row."""


@saved("state.bases")
@dataclass(frozen=True, eq=False)
class Bases:
    bases: Sequence[Basis]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, dataset: Dataset, bases: Sequence[Basis]) -> "Bases":
        return cls(bases, tuple(basis(dataset[:1]).shape[1] for basis in bases))

    @property
    def state(self) -> Any:
        return Static(self.widths), [basis.state for basis in self.bases]

    def __call__(self, dataset: Dataset) -> Floats:
        return np.hstack([basis(dataset) for basis in self.bases])
