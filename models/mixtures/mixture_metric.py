"""Distances from a fitted mixture, after Tipping and Rattray (Seeger 2002, section 2.1)."""

from dataclasses import dataclass
from numbers import Real

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.tree_util import Partial

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.runtime.rowwise import namespace
from ssl_ppl.models.parts import Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import padded
from ssl_ppl.models.parts.classifiers.neighbour_rule import (
    Metric,
    NearestExamples,
    NeighbourModel,
    Voters,
)
from ssl_ppl.models.parts.densities.clusters import (
    ClusterModel,
    Clusters,
    Gaussians,
    responsibilities,
)
from ssl_ppl.models.parts.fields import Prior, parameter, positive

_POWER = 6.0


@saved("model.mixture-metric")
@dataclass(frozen=True, kw_only=True)
class MixtureMetric(NeighbourModel, ClusterModel):
    """Rows are near, and share a label, if a chain of overlapping clusters joins them.

    A step is measured by the precision of the components at its ends, and a path may stop at any
    of their centres. The labels then amend that distance: it is `path ** (1 - straight) * line **
    straight`, where `line` is the straight distance along the principal axes. By default there are
    six components for each class, or one for every 30 rows if that is fewer.

    Args:
        power: a path's length is this norm of its steps. Above one, many short steps along a
            cluster cost less than a leap across a gap. It may be a prior.
        straight: the prior of the line's share. At zero, the paths alone count.
        relevance: the prior of how much each axis counts in the line.
    """

    power: Prior = _POWER
    straight: Prior = None
    relevance: Prior = None

    def distances(self, dataset: Dataset, examples: Dataset) -> Metric:
        power = float(self.power) if isinstance(self.power, Real) else _POWER
        if not 1 <= power <= 10:
            raise ValueError(f"power must be from 1 to 10, not {self.power}.")
        count = min(6 * len(dataset.classes), 1 + len(dataset) // 30)
        clusters = self.clusters(dataset, count)
        scores = clusters.principal(examples)
        return Paths(clusters, power, scores, _from_centres(clusters.gaussians, power, scores))

    def start(self, state: NearestExamples, rng: np.random.Generator) -> Values:
        assert isinstance(state.distances, Paths)
        return state.distances.clusters.start or {}

    def log_odds(self, data: Data, voters: Voters) -> Array:
        examples, scores = data.state[0], voters.details
        straight = parameter("straight", self.straight, dist.Beta(3.0, 3.0), data)
        relevance = positive("relevance", self.relevance, 1.0, 0.15, data, axis=scores.shape[1])
        gaps = scores[:, None] - jnp.asarray(examples)[voters.place]
        log_line = jnp.log(gaps**2 @ relevance**2 + 1e-20) / 2
        log_distance = (1 - straight) * self._log_path(data, voters) + straight * log_line
        return -positive("sharpness", self.sharpness, 4.0, 0.7, data) * log_distance

    def _log_path(self, data: Data, voters: Voters) -> Array:
        """Find the paths to the voters again if they depend on a site. Otherwise they are known."""
        (examples, mode, sampled), scores = data.state, voters.details
        if sampled is None and isinstance(self.power, Real):
            return voters.log_distance
        power = parameter("power", self.power, _POWER, data)
        mixture = self.sample_mixture(data, scores, sampled) if sampled else Gaussians.of(*mode)
        costs = _costs(mixture, power, examples, _from_centres(mixture, power, examples), scores)
        return jnp.log(jnp.take_along_axis(costs, voters.place, 1) + 1e-30) / power


@saved("state.paths")
@dataclass(frozen=True, eq=False)
class Paths:
    """Finds the shortest paths from rows to examples. A step costs its length to the `power`."""

    clusters: Clusters
    power: float
    examples: Floats  #: [example, axis]
    onward: Floats  #: [component, example]: the least cost from each centre

    @property
    def state(self) -> object:
        found = self.clusters
        return padded(self.examples), (found.weights, found.loc, found.precision), found.state

    def vectors(self, dataset: Dataset) -> Floats:
        return self.clusters.principal(dataset)

    @property
    def to_examples(self) -> Partial:
        return Partial(_lengths, self.clusters.gaussians, self.power, self.examples, self.onward)

    @property
    def details(self) -> Partial:
        return Partial(_own_scores)


def _own_scores(scores: Floats, place: Indices, distance: Floats) -> Floats:
    return scores


def _lengths(
    mixture: Gaussians, power: float, examples: Floats, onward: Floats, scores: Floats
) -> Floats:
    return _costs(mixture, power, examples, onward, scores)[..., None] ** (1 / power)


def _costs(
    mixture: Gaussians, power: float | Array, examples: Floats, onward: Floats, scores: Matrix
) -> Floats:
    """Find the least cost from each row to each example, directly or by way of the centres."""
    by_centres = _cheapest(_steps(mixture, scores, mixture.loc) ** power, onward)
    return namespace(scores).minimum(_steps(mixture, scores, examples) ** power, by_centres)


def _from_centres(mixture: Gaussians, power: float | Array, examples: Floats) -> Floats:
    """Find the least cost from each centre to each example, by Floyd and Warshall's algorithm."""
    between = _steps(mixture, mixture.loc, mixture.loc) ** power
    for k in range(len(between)):
        between = namespace(between).minimum(between, between[:, k, None] + between[k])
    return _cheapest(between, _steps(mixture, mixture.loc, examples) ** power)


def _cheapest(first: Floats, second: Floats) -> Floats:
    """Find the cheapest way in two legs: `min_k first[i, k] + second[k, j]`."""
    return (first.T[:, :, None] + second[:, None]).min(0)


def _steps(mixture: Gaussians, A: Floats, B: Floats) -> Floats:
    """Measure from each of `A` to each of `B`, by the mean of their local Mahalanobis metrics."""
    squares = (_local_squares(mixture, A, B) + _local_squares(mixture, B, A).T) / 2
    return squares.clip(1e-20, 1e30) ** 0.5


def _local_squares(mixture: Gaussians, A: Floats, B: Floats) -> Floats:
    # (a - b)' G(a) (a - b), where G(a) = sum_k P(k | a) precision_k
    xp = namespace(A)
    G = xp.tensordot(responsibilities(A, mixture), mixture.root @ mixture.root.mT, 1)
    GA, BB = xp.einsum("aij,aj->ai", G, A), xp.einsum("bi,bj->bij", B, B)
    return (GA * A).sum(1, keepdims=True) - 2 * GA @ B.T + xp.tensordot(G, BB, ((1, 2), (1, 2)))
