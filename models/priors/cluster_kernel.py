"""Rows that share a cluster share a label (Seeger 2002, sections 2.1 and 3.5)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import unit_rows
from ssl_ppl.core.model import Accepts
from ssl_ppl.core.programs.prediction import at_each_draw
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.densities.inputs import FittedInputs
from ssl_ppl.models.parts.priors import positive
from ssl_ppl.storage.forms import saved

_SAMPLE, _STEPS = 4000, 30
_TEMPERATURE = 3.0  # Spherical clusters are a rough model, and too sure of their borders.


@saved("model.cluster-kernel")
@dataclass(frozen=True, kw_only=True)
class ClusterKernel(FeatureModel):
    """Two rows covary by how often plausible mixtures put them in the same component.

    The default mixtures are spherical, of several sizes and from several starts, which reaches
    modes that one chain would not. Each size has its own strength.

    Args:
        sizes: the numbers of components.
        restarts: how many mixtures of each size.
        input_model: instead, any program that ends in `observe_mixture`. The kernel averages over
            16 draws from its posterior, by `input_method`.
    """

    sizes: tuple[int, ...] = (2, 4, 8, 16, 32)
    restarts: int = 4
    scaling: Scaling = "none"
    input_model: ModelLike | None = None
    input_method: str = "laplace"

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        return Accepts.of(self.input_model) if self.input_model else FeatureModel.accepts

    def prepare(self, dataset: Dataset) -> Basis:
        if self.input_model is not None:  # `FittedInputs` knows which such fits can be kept.
            return self._memberships(dataset.pool)
        key = ("clusters", tuple(self.sizes), self.restarts, self.scaling)
        return dataset.cached_for_pool(key, self._memberships)

    def _memberships(self, dataset: Dataset) -> Basis:
        rows, _ = dataset.sample(_SAMPLE)
        memberships: Callable[[Dataset], list[Floats]]
        if self.input_model is None:
            principal = PCA.of(dataset, self.scaling)
            memberships = _Spheres.of(principal, rows, self.sizes, self.restarts)
        else:
            memberships = _Draws(FittedInputs.of(self.input_model, dataset, self.input_method, 16))
        share, groups = rows.weight / rows.weight.sum(), memberships(rows)
        means = [share @ r for r in groups]
        spreads = [
            np.sqrt(share @ ((r - m) ** 2).sum(1) + 1e-6)
            for r, m in zip(groups, means, strict=True)
        ]
        widths = tuple(map(len, means))
        return _Memberships(
            memberships, np.concatenate(means), np.repeat(spreads, widths), Static(widths)
        )

    def prior(self, data: Data, features: Array, state: Any) -> tuple[Array, Array]:
        count = len(state.value)
        strength = positive("strength", self.strength, 3 / count**0.5, 1.0, data, size=count)
        return features, strength[np.repeat(np.arange(count), state.value)]


@saved("state.memberships")
@dataclass(frozen=True, eq=False)
class _Memberships:
    """Responsibilities, centred on the pool, with total variance one in each group."""

    memberships: Callable[[Dataset], list[Floats]]
    mean: Floats
    spread: Floats
    state: Static

    def __call__(self, dataset: Dataset) -> Floats:
        return (np.hstack(self.memberships(dataset)) - self.mean) / self.spread


@saved("state.drawn-clusters")
@dataclass(frozen=True, eq=False)
class _Draws:
    fitted: FittedInputs

    def __call__(self, dataset: Dataset) -> list[Floats]:
        log_r = self.fitted.evaluate(_log_responsibilities, dataset, self.fitted.draws)
        return [np.exp(log_r).reshape(-1, log_r.shape[-1]).T[: len(dataset)]]


def _log_responsibilities(program: Program, data: Data, draws: Any) -> Array:
    return at_each_draw(program, "class_log_probs", draws, data)


@saved("state.spheres")
@dataclass(frozen=True, eq=False)
class _Spheres:
    """Soft k-means on the principal components. The log joint of a row is linear in `[x, 1]`."""

    principal: PCA
    limits: Floats
    slopes: list[Floats]  #: for each size, [restart, component, column + 1]

    @classmethod
    def of(cls, principal: PCA, rows: Dataset, sizes: tuple[int, ...], restarts: int) -> "_Spheres":
        # One wild row would otherwise set the variance of every cluster.
        limits = np.quantile(_scores(principal, rows), [0.001, 0.999], axis=0, method="nearest")
        points, rng = cls(principal, limits, [])._points(rows), np.random.default_rng(0)
        weight = rows.weight.astype(np.float32)
        return cls(
            principal, limits, [_soft_k_means(points, weight, (restarts, k), rng) for k in sizes]
        )

    def __call__(self, dataset: Dataset) -> list[Floats]:
        points = self._points(dataset) / _TEMPERATURE
        return [_responsibilities(s, points).reshape(-1, len(points)).T for s in self.slopes]

    def _points(self, dataset: Dataset) -> Floats:
        scores = np.clip(_scores(self.principal, dataset), *self.limits)
        return np.column_stack([scores, np.ones(len(scores))]).astype(np.float32)


def _scores(principal: PCA, dataset: Dataset) -> Floats:
    scores = principal(dataset)
    return unit_rows(scores + principal.offset) if principal.space.is_text else scores


def _responsibilities(slopes: Floats, points: Floats) -> Floats:
    logits = (slopes.reshape(-1, points.shape[1]) @ points.T).reshape(*slopes.shape[:2], -1)
    logits -= logits.max(1, keepdims=True)
    odds = np.exp(np.maximum(logits, -40, out=logits), out=logits)  # Denormal numbers are slow.
    return np.divide(odds, odds.sum(1, keepdims=True), out=odds)


def _soft_k_means(
    points: Floats, weight: Floats, shape: tuple[int, int], rng: np.random.Generator
) -> Floats:
    """Mixtures with one variance for all their components, from random rows."""
    X, weighted = points[:, :-1], points * weight[:, None]
    total = float(weight @ (X * X).sum(1)) + 1e-20
    seeds = [rng.choice(len(X), shape[1], replace=len(X) < shape[1]) for _ in range(shape[0])]
    loc = X[np.array(seeds)]
    count: Floats = np.ones((*shape, 1), np.float32)
    variance = np.float32(1e-4 * total / (weight.sum() * X.shape[1]))
    for _ in range(_STEPS + 1):
        squares = (loc * loc).sum(2, keepdims=True)
        slopes = np.concatenate([loc / variance, np.log1p(count) - squares / (2 * variance)], 2)
        sums = (_responsibilities(slopes, points).reshape(-1, len(X)) @ weighted).reshape(
            *shape, -1
        )
        count = sums[..., -1:] + 1e-6
        loc = sums[..., :-1] / count
        within = total - (count * loc * loc).sum((1, 2), keepdims=True)
        variance = np.maximum(within, 1e-4 * total) / (weight.sum() * X.shape[1])
    return slopes
