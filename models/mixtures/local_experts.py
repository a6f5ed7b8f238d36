"""A logistic expert for each cluster of the inputs (Seeger 2002, sections 2.1 and 2.3)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import squared_distances
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import joined
from ssl_ppl.models.parts.bases.kernels import LinearBasis, linear_basis
from ssl_ppl.models.parts.classifiers.experts import ExpertModel, observe_experts
from ssl_ppl.models.parts.densities.clusters import ClusterModel, Clusters


@saved("state.regions")
class Regions(NamedTuple):
    """The clusters that gate the experts, and where each lies among the experts' features."""

    clusters: Clusters
    basis: LinearBasis
    centres: Floats  #: [component, basis]
    width: float  #: the root-mean-square distance from a row to its centre


@saved("model.local-experts")
@dataclass(frozen=True, kw_only=True)
class LocalExperts(ClusterModel, ExpertModel):
    """Within each cluster of the inputs the classes are split by a plane, or not at all.

    The gate is a mixture fitted without the labels, by default with two components for each class.
    """

    def prepare(self, dataset: Dataset) -> Regions:
        clusters = self.clusters(dataset, 2 * len(dataset.classes) or 4)
        basis = linear_basis(dataset, self.scaling)
        rows, _ = dataset.sample(POOL_SAMPLE)
        features, mass = basis(rows), clusters.memberships(rows) * rows.weight[:, None] + 1e-300
        centres = (mass / mass.sum(0)).T @ features
        variance = np.average(squared_distances(features, centres), weights=mass)
        return Regions(clusters, basis, centres, max(float(variance), 1e-4) ** 0.5)

    def encode(self, dataset: Dataset, state: Regions) -> tuple[Dataset, object]:
        X = joined([state.clusters(dataset), state.basis(dataset)])
        return dataset.with_features(X), (state.centres, state.width, state.clusters.state)

    def start(self, state: Regions, rng: np.random.Generator) -> Values:
        return state.clusters.start or {}

    def program(self, data: Data) -> None:
        centres, width, mixture = data.state
        clustered, features = jnp.split(data.X, [-centres.shape[1]], 1)
        gate = safe_log(self.memberships(data, clustered, mixture))
        observe_experts(data, gate, self.experts(data, features, centres, width))
