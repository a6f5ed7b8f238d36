"""The pool may hold classes that no label shows (Miller and Browning 2003)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.scipy.special import rel_entr

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.amending import Amended
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.contract.novelty import NovelObservation
from ssl_ppl.models.labels.selected_labels import SelectedLabels
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Static, saved
from ssl_ppl.models.parts.densities.categories import find_categories, real_columns
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.gaussians import Gaussian
from ssl_ppl.models.parts.densities.subspace import MOST_NARROW, Subspace
from ssl_ppl.models.parts.fields import Prior, parameter

_LABELS_EACH = 4  # A component must expect about this many labels for their absence to tell.
_MARGIN = 1e-6  # It keeps a probability's entropy differentiable.
#: The state of `SelectedLabels`; then the number of components, and whether the table is wide.
type _State = tuple[Any, Static[tuple[int, bool]]]


@saved("model.novel-class")
@dataclass(frozen=True, kw_only=True)
class NovelClass(Model):
    """Some clusters may be of a class that no label shows, and `novelty` finds their rows.

    The other fields are `SelectedLabels`'s.

    Args:
        family: by default normal components with one covariance matrix, in a `Subspace` if the
            table is wide. With matrices of their own, a broad one gathers odd rows of all classes.
        num_components: by default one for every four labels, from two more than the classes up to
            three for each class and three more.
        novel_chance: the prior probability that a component is of no known class, or its prior.
    """

    family: Components | str | None = None
    num_components: int | None = None
    novel_chance: Prior = 0.1
    label_rates: Prior = None
    weights: Prior = None
    table: Prior = None

    needs_classes = True
    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        self._mixture(
            1 if self.num_components is None else self.num_components, False
        )  # It checks.
        if isinstance(self.novel_chance, float | int) and not 0 < self.novel_chance < 1:
            raise ValueError(f"novel_chance must be between 0 and 1, not {self.novel_chance}.")

    def prepare(self, dataset: Dataset) -> _State:
        c, num_labels = len(dataset.classes), dataset.weight @ (dataset.y >= 0)
        count = self.num_components or int(np.clip(num_labels / _LABELS_EACH, c + 2, 3 * c + 3))
        is_wide = len(real_columns(dataset, find_categories(dataset))) > MOST_NARROW
        return self._mixture(count, is_wide).prepare(dataset), Static((count, is_wide))

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        return self._mixture(*state[1].value).encode(dataset, state[0])[0], state

    def decode(self, X: Floats, state: _State) -> Floats:
        return self._mixture(*state[1].value).decode(X, state[0])

    def program(self, data: Data) -> None:
        mixture, own = self._mixture(*data.state[1].value), replace(data, state=data.state[0])
        weights, components, rates, table = mixture.sample_sites(own)
        novel = self._natures(data, len(weights))
        numpyro.deterministic("novel_share", weights @ novel)
        with Amended(partial(NovelObservation.of, rates=rates, novel=novel)):
            observe_mixture(data, weights, components, table)

    def _mixture(self, count: int, is_wide: bool) -> SelectedLabels:
        usual = Subspace(within=Gaussian("tied")) if is_wide else Gaussian("tied")
        return SelectedLabels(
            family=self.family or usual,
            num_components=count,
            label_rates=self.label_rates,
            weights=self.weights,
            table=self.table,
        )

    def _natures(self, data: Data, count: int) -> Array:
        """Give each component's probability of being novel, which a variational bound sets.

        At its optimum the bound sums over both natures of each component. As the squared sine of
        an angle, a probability has the same curvature everywhere, and does not stick at 0 or 1.
        """
        chance = parameter("novel_chance", self.novel_chance, 0.1, data)
        angle = numpyro.param("novel_angle", jnp.full(count, 0.3))
        novel = _MARGIN + (1 - 2 * _MARGIN) * jnp.sin(angle) ** 2
        numpyro.factor(
            "natures", -(rel_entr(novel, chance) + rel_entr(1 - novel, 1 - chance)).sum()
        )
        return numpyro.deterministic("novel", novel)
