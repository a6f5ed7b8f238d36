"""One basis for each view of a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ssl_ppl.core.arrays import (
    ColumnsLike,
    Floats,
)
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.basis import Bases, Basis
from ssl_ppl.storage.forms import saved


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
