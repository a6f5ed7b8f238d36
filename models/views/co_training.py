"""The compatibility prior between views of a row (Seeger 2002, sections 2.4 and 3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import ColumnsLike, Floats, Mask
from ssl_ppl.core.geometry.distances import affine, squared_norms
from ssl_ppl.core.runtime.rowwise import rowwise
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import Basis, joined, view_columns
from ssl_ppl.models.parts.bases.scaling import PCA
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.fields import Prior, positive, spectrum

_SAMPLE, _OWN, _PER_VIEW, _SHARED = 10_000, 384, 128, 64
#: This share of a view's largest variance is added to all, as minor axes agree only by chance.
_RIDGE = 0.3


@saved("model.co-training")
@dataclass(frozen=True)
class CoTraining(FeatureModel):
    """Linear functions on which the views agree across the pool get more prior variance.

    They are the canonical directions between the views' principal components. These have mean
    zero on the pool, so constant classifiers gain nothing by agreeing.

    A row may lack views: those whose cells are all NaN, those of word counts with no word, and
    those marked in `extras["absent"]`, of shape `[rows, views]`.

    Args:
        views: the columns of each view, as slices or as lists of numbers or names.
        agreement: the prior of the agreeing functions' size relative to the views' own. At zero
            the views are independent. Its posterior falls if they share something other than the
            class.
        decay: the prior of the power of a direction's correlation that gives its variance.
    """

    views: Sequence[ColumnsLike] = ()
    agreement: Prior = None
    decay: Prior = None

    def prepare(self, dataset: Dataset) -> Basis:
        columns = list(view_columns(self, self.views, dataset))
        return dataset.studied(("views", *columns), lambda pool: _Views.of(pool, columns))

    def prior(self, data: Data, features: Array, state: _Agreement) -> tuple[Array, Array]:
        # A few labels always favour a steeper function, which along a few directions overfits.
        strength = positive("strength", self.strength, 4.0, 0.5, data)
        # The agreeing functions' share of the variance is then about uniform from zero to one.
        agreement = positive("agreement", self.agreement, 1.0, 1.0, data)
        decay = positive("decay", self.decay, 4.0, 0.7, data)
        shared = spectrum(agreement, decay * jnp.log(state.correlation), state.power)
        scale = strength / jnp.sqrt(1 + agreement**2) * jnp.concatenate([state.own, shared])
        return state.features(features), scale

    def features_by_view(self, data: Data) -> list[Array]:
        return [data.state.features(data.X * member) for member in data.state.members]


@saved("state.agreement")
class _Agreement(NamedTuple):
    """The canonical directions of the views' scores, along which the views agree."""

    members: Floats  #: [view, score]: which scores are each view's
    own: Floats  #: the scale of each score that gives the views equal shares of a variance of one
    directions: Floats  #: [score, direction]
    correlation: Floats  #: how well the views agree along each direction, relative to the best
    power: Floats  #: the pool's variance along each direction

    @classmethod
    def of(cls, scores: Floats, weight: Floats, views: Sequence[PCA]) -> _Agreement:
        sizes = [len(view.variance) for view in views]
        members = np.repeat(np.eye(len(views)), sizes, 1)
        own = np.repeat([(len(views) * view.variance.sum()) ** -0.5 for view in views], sizes)
        whiten = np.concatenate([(v.variance + _RIDGE * v.variance[0]) ** -0.5 for v in views])
        covariance = (scores.T * (weight / weight.sum())) @ scores
        between = whiten[:, None] * covariance * whiten * (1 - members.T @ members)
        values, vectors = np.linalg.eigh(between)
        top = np.argsort(-values)[: min(_SHARED, sum(sizes) - max(sizes))]
        directions = whiten[:, None] * vectors[:, top]
        power = np.maximum((directions * (covariance @ directions)).sum(0), 1e-12)
        correlation = np.clip(values[top] / (values[-1] or 1), 1e-6, 1)
        return cls(members, own, directions, correlation, power)

    def features(self, scores: Array) -> Array:
        """Append the canonical scores. A row's views are scaled up for any that it lacks."""
        present = (jnp.abs(scores) @ self.members.T > 0).sum(1, keepdims=True)
        scores = scores * len(self.members) / jnp.maximum(present, 1)
        return jnp.hstack([scores, scores @ self.directions])


@saved("state.views")
@dataclass(frozen=True, eq=False)
class _Views:
    """Gives each view's principal scores, which are exactly zero where the view is absent."""

    columns: Sequence[tuple[int, ...]]
    principals: Sequence[PCA]
    state: _Agreement | None = None

    @classmethod
    def of(cls, pool: Dataset, columns: Sequence[tuple[int, ...]]) -> _Views:
        rows, _ = pool.sample(_SAMPLE)
        size = min(_PER_VIEW, _OWN // len(columns))
        principals = [PCA.of(rows.select(own), "standard", size) for own in columns]
        views = cls(columns, principals)
        return replace(views, state=_Agreement.of(views(rows), rows.weight, principals))

    def __call__(self, dataset: Dataset) -> Floats:
        shape = len(dataset), len(self.columns)
        absent = np.array(dataset.extras.get("absent", np.zeros(shape)), bool)
        if absent.shape != shape:
            raise ValueError(f"extras['absent'] must have shape {shape}, not {absent.shape}.")
        scores = []
        for columns, principal, gone in zip(self.columns, self.principals, absent.T, strict=True):
            view = dataset.select(columns)
            points = principal.scaler(view)
            if principal.scaler.is_text:
                gone |= squared_norms(points) == 0
            elif view.has_missing:
                gone |= np.isnan(view.X).all(1)
            scores.append(_unless_absent((affine(points, principal.axes, principal.offset), gone)))
        return joined(scores)


@rowwise()
def _unless_absent(rows: tuple[Floats, Mask]) -> Floats:
    scores, is_absent = rows
    return scores * ~is_absent[:, None]
