"""Distances from a fitted mixture, after Tipping and Rattray (Seeger 2002, section 2.1)."""

from dataclasses import dataclass

import numpy as np
from jax.tree_util import Partial

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.runtime.rowwise import namespace
from ssl_ppl.models.parts import Dataset, saved
from ssl_ppl.models.parts.classifiers.neighbour_rule import Metric, NeighbourModel
from ssl_ppl.models.parts.densities.clusters import (
    ClusterModel,
    Clusters,
    Gaussians,
    responsibilities,
)


@saved("model.mixture-metric")
@dataclass(frozen=True, kw_only=True)
class MixtureMetric(NeighbourModel, ClusterModel):
    """Rows are near, and share a label, if a chain of overlapping clusters joins them.

    A step is measured by the precision of the components at its ends, and a path may stop at any
    of their centres. By default there are six components for each class, or one for every 30 rows
    if that is fewer.

    Args:
        power: a path's length is this norm of its steps. Above one, many short steps along a
            cluster cost less than a leap across a gap.
    """

    power: float = 6.0

    def distances(self, dataset: Dataset, examples: Dataset) -> Metric:
        if not 1 <= self.power <= 10:
            raise ValueError(f"power must be from 1 to 10, not {self.power}.")
        count = min(6 * len(dataset.classes), 1 + len(dataset) // 30)
        return Paths.to(examples, self.clusters(dataset, count), self.power)


@saved("state.paths")
@dataclass(frozen=True, eq=False)
class Paths:
    """Finds the shortest paths from rows to examples. A step costs its length to the `power`."""

    clusters: Clusters
    power: float
    examples: Floats  #: [example, axis]
    onward: Floats  #: [component, example]: the least cost from each centre

    @classmethod
    def to(cls, examples: Dataset, clusters: Clusters, power: float) -> Paths:
        scores, mixture = clusters.principal(examples), clusters.gaussians
        between = _steps(mixture, mixture.loc, mixture.loc) ** power
        for k in range(len(between)):  # Floyd and Warshall's algorithm
            between = np.minimum(between, between[:, k, None] + between[k])
        onward = _cheapest(between, _steps(mixture, mixture.loc, scores) ** power)
        return cls(clusters, power, scores, onward)

    def vectors(self, dataset: Dataset) -> Floats:
        return self.clusters.principal(dataset)

    @property
    def to_examples(self) -> Partial:
        mixture = self.clusters.gaussians
        return Partial(_path_lengths, mixture, self.power, self.examples, self.onward)


def _path_lengths(
    mixture: Gaussians, power: float, examples: Floats, onward: Floats, scores: Floats
) -> Floats:
    direct = _steps(mixture, scores, examples) ** power
    by_centres = _cheapest(_steps(mixture, scores, mixture.loc) ** power, onward)
    return namespace(scores).minimum(direct, by_centres)[..., None] ** (1 / power)


def _cheapest(first: Floats, second: Floats) -> Floats:
    """Find the cheapest way in two legs: `min_k first[i, k] + second[k, j]`."""
    return (first.T[:, :, None] + second[:, None]).min(0)


def _steps(mixture: Gaussians, A: Floats, B: Floats) -> Floats:
    """Measure from each of `A` to each of `B`, by the mean of their local Mahalanobis metrics."""
    squares = (_local_squares(mixture, A, B) + _local_squares(mixture, B, A).T) / 2
    return squares.clip(0, 1e50) ** 0.5


def _local_squares(mixture: Gaussians, A: Floats, B: Floats) -> Floats:
    # (a - b)' G(a) (a - b), where G(a) = sum_k P(k | a) precision_k
    xp = namespace(A)
    G = xp.tensordot(responsibilities(A, mixture), mixture.root @ mixture.root.mT, 1)
    GA, BB = xp.einsum("aij,aj->ai", G, A), xp.einsum("bi,bj->bij", B, B)
    return (GA * A).sum(1, keepdims=True) - 2 * GA @ B.T + xp.tensordot(G, BB, ((1, 2), (1, 2)))
