"""A classifier whose function is the sum of several parts' functions."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.contract.sites import COEFFICIENTS, observe_features
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import POOL_SAMPLE, Dataset
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.models.parts.bases.basis import Bases, BasesState, joined
from ssl_ppl.models.parts.classifiers.composite import Composite, DrawnPart, Recorder
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.priors import parameter
from ssl_ppl.storage.forms import saved


@saved("model.combined")
@dataclass(frozen=True)
class Combined(Composite, FeatureModel):  # type: ignore[override]
    """The sum of several parts' functions. A part's penalties act on its own function.

    Args:
        strength: if given, it multiplies them all.
        bias_scale: of the intercept that they share. By default, the largest of the parts'.
    """

    parts: Sequence[FeatureModel]
    _: KW_ONLY
    bias_scale: float | None = None  # type: ignore[assignment]

    @property
    def back_ends(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(b for b in super().back_ends if all(b in p.back_ends for p in self.parts))

    @property
    def needs_classes(self) -> bool:  # type: ignore[override]
        return any(part.needs_classes for part in self.parts)

    @property
    def pool_rows(self) -> int:  # type: ignore[override]
        return max(part.pool_rows or POOL_SAMPLE for part in self.parts)

    @property
    def intercept_scale(self) -> float:
        if self.bias_scale is None:
            return max(part.intercept_scale for part in self.parts)
        return self.bias_scale

    def prepare(self, dataset: Dataset) -> Bases:
        return self.bases(dataset, least=1)

    def encode(self, dataset: Dataset, state: Bases) -> tuple[Dataset, object]:  # type: ignore[override]
        pairs = zip(self.parts, state.bases, strict=True)
        blocks, states = zip(*(part.encode(dataset, basis) for part, basis in pairs), strict=True)
        extras = {name: extra for block in blocks for name, extra in block.extras.items()}
        rows = dataset.with_features(joined([block.X for block in blocks]), **extras)
        return rows, (Static(tuple(block.num_features for block in blocks)), list(states))

    def start(self, state: Bases, rng: np.random.Generator) -> Values:
        return self.starts_of_parts(state, rng)

    def prior(self, data: Data, features: Array, state: BasesState) -> tuple[Array, Array]:
        parts = self.draw_parts(data, features, state)
        return _joined(parts, parameter("strength", self.strength, 1.0, data))

    def program(self, data: Data) -> None:
        parts = self.draw_parts(data, data.X, data.state)
        strength, bias_scale = parameter("strength", self.strength, 1.0, data), self.intercept_scale
        with Recorder() as recorder:
            prior = _joined(parts, strength)
            observe_features(data, *prior, bias_scale=bias_scale, views=_views(parts))
        ends = np.cumsum([len(part.scale) for part in parts])
        *slopes, bias = jnp.split(recorder.values[COEFFICIENTS], ends)
        for part, own in zip(parts, slopes, strict=True):
            part.add_own_sites(strength * own, bias_scale * bias, **recorder.values)


def _joined(parts: Sequence[DrawnPart], strength: Array) -> tuple[Array, Array]:
    features = jnp.hstack([part.features for part in parts])
    return features, strength * jnp.concatenate([part.scale for part in parts])


def _views(parts: Sequence[DrawnPart]) -> list[Array]:
    """Each view of a part that has any, beside the other parts' features."""
    return [
        jnp.hstack([view if other is drawn else other.features for other in parts])
        for drawn in parts
        for view in drawn.part.features_by_view(drawn.data)
    ]
