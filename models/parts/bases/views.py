"""One basis for each view of a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.basis import Bases, Basis
from ssl_ppl.storage.forms import saved


@saved("state.on-columns")
@dataclass(frozen=True, eq=False)
class OnColumns:
    columns: tuple[int, ...]
    features: Callable[[Dataset], Floats]
    state = None

    def __call__(self, dataset: Dataset) -> Floats:
        return self.features(dataset.select(self.columns))


def view_bases(
    model: Any, dataset: Dataset, learn: Callable[[Dataset], Callable[[Dataset], Floats]]
) -> Basis:
    """Side by side, the features that `learn` makes of each of `model.views`."""
    if len(model.views) < 2:
        name = type(model).__name__
        raise ValueError(f"{name} needs two or more views: {name}(views=[columns, columns]).")
    rows, _ = dataset.sample(10_000)
    columns = [dataset.column_numbers(view) for view in model.views]
    return Bases.of(dataset, [OnColumns(own, learn(rows.select(own))) for own in columns])
