"""A model of which rows get labelled (Seeger 2002, section 5.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.mixture_sites import observe_selected
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Data, Dataset, Model, saved
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.mixture import MixtureModel, with_unlabeled_weight
from ssl_ppl.models.parts.fields import Prior, parameter, proportions


@saved("model.selected-labels")
@dataclass(frozen=True, kw_only=True)
class SelectedLabels(MixtureModel):
    """Each class is one cluster, and some classes are labelled more often than others.

    The other fields are `MixtureModel`'s.

    Args:
        label_rates: the prior of each class's chance of being labelled, or their known values.
            The default is a beta worth one label, with its mode at the share of labelled rows.
        num_components: if given, the classes share this many clusters through a table. It suits a
            class that stands for all else, as where only positive rows are labelled.
        table: the prior of that table, `P(t | k)`, or its known values.
    """

    family: Components | str = "auto"
    label_rates: Prior = None
    num_components: int | None = None
    table: Prior = None

    back_ends = Model.back_ends

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_components is not None:
            require_counts(num_components=self.num_components)
        elif self.table is not None:
            raise ValueError("table needs num_components, the number of its rows.")
        if (rates := self._known_rates) is not None and not ((rates >= 0) & (rates <= 1)).all():
            raise ValueError(f"label_rates must lie between 0 and 1, not {self.label_rates}.")

    def prepare(self, dataset: Dataset) -> tuple[object, float]:
        """Learn the components' state, and the odds against a row's having a label."""
        self._require_possible(dataset)
        weight = with_unlabeled_weight(dataset, self.unlabeled_weight).weight
        odds_against = (weight[dataset.y < 0].sum() + 1) / (weight[dataset.y >= 0].sum() + 1)
        return super().prepare(dataset), float(odds_against)

    def encode(self, dataset: Dataset, state: Any) -> tuple[Dataset, object]:
        return super().encode(dataset, state[0])[0], state

    def decode(self, X: Floats, state: Any) -> Floats:
        return super().decode(X, state[0])

    def program(self, data: Data) -> None:
        observe_selected(data, *self.sample_sites(data))

    def sample_sites(self, data: Data) -> tuple[Array, ComponentsLike, Array, Array | None]:
        """Sample the weights, the components, the rates and any table."""
        state, odds_against = data.state
        c, count, table = data.num_classes, self.num_components, None
        each = {"component": count} if count else {"class": c}
        weights = proportions("weights", self.weights, 2.0, data, **each)
        default = dist.Beta(2.0, 1 + odds_against)
        rates = parameter("label_rates", self.label_rates, default, data, class_=c)
        if count:
            table = proportions("table", self.table, 1 + 0.2 / c, data, **each, class_=c)
        return weights, self.components(data, state, **each), rates, table

    @property
    def _known_rates(self) -> Floats | None:
        is_known = isinstance(self.label_rates, float | int | list | tuple | np.ndarray)
        return np.asarray(self.label_rates, float) if is_known else None

    def _require_possible(self, dataset: Dataset) -> None:
        """Refuse rates of 0 or 1 that the labels contradict."""
        if (rates := self._known_rates) is None or rates.size not in (1, len(dataset.classes)):
            return
        counts = np.bincount(dataset.y + 1, dataset.weight, len(dataset.classes) + 1)
        if len(never := dataset.classes[(rates.ravel() == 0) & (counts[1:] > 0)]):
            raise ValueError(
                f"label_rates is 0 for the classes {never.tolist()}, but y labels rows with them. "
                f"The rates go in the order {dataset.classes.tolist()}."
            )
        if (rates == 1).all() and counts[0]:
            raise ValueError("label_rates is 1 for every class, but y has unlabelled rows.")
