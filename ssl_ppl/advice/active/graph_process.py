"""A Gaussian process on the shortlist's neighbour graph, which says what a label would teach.

Its covariance depends on where the labels are and not on what they say. So it serves every
model, and it can count a row as labelled as soon as that row joins the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ssl_ppl.advice.active.shortlist import NODES, Shortlist
from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import squared_norms, unit_rows
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases import graphs
from ssl_ppl.models.priors.graph_prior import GraphPrior

NOISE = 0.25  #: the variance of a label about the function, whose prior variance is one
_FUNCTIONS, _NEIGHBOURS, _CLOSEST = 128, 20, 6
_OFFSET, _DECAY = 2e-3, 1.5  # An eigenfunction has variance (eigenvalue + offset)^-decay.


@dataclass(frozen=True, eq=False)
class GraphProcess:
    """What is still unknown of a smooth function: `features @ w`, with `w` standard normal."""

    features: Floats  #: [row, basis]
    radius: Floats  #: each row's distance to its few closest neighbours

    @classmethod
    def of(cls, shortlist: Shortlist) -> Self:
        values, functions, radius = _spectrum(shortlist)
        functions = functions - functions.mean(0)
        functions /= np.maximum(functions.std(0), 1e-30)
        prior = unit_rows(functions * (values + _OFFSET) ** (-_DECAY / 2))
        known = prior[shortlist.anchors]
        precision = np.eye(prior.shape[1]) + known.T @ known / NOISE
        return cls(prior @ np.linalg.cholesky(np.linalg.inv(precision)), radius)

    @cached_property
    def variance(self) -> Floats:
        return squared_norms(self.features) + 1e-12

    def crowding(self, share: float) -> Floats:
        """Score each row's density: one for the densest `share` of the rows, less elsewhere."""
        return np.minimum(np.quantile(self.radius, share) / self.radius, 1) ** 2

    @property
    def typicality(self) -> Floats:
        """A weight that is one for most rows, and near zero for an outlier."""
        return self.crowding(0.9) ** 2

    def novelty(self, row: int) -> Floats:
        """Give the share of each row's variance that the function's value at `row` leaves open."""
        covariance = self.features @ self.features[row]
        return np.maximum(1 - covariance**2 / (self.variance * self.variance[row]), 1e-6)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw `count` departures from the posterior mean function, as `[row, count]`."""
        return self.features @ rng.normal(size=(self.features.shape[1], count))


class VarianceReduction:
    """How much a label at each row would lower `sum_j weight[j] var f(x_j)` (Cohn et al. 1996).

    With features `a`, weights of covariance `S` and `M = sum_j weight[j] a_j a_j^T`, that is
    `a^T S M S a / (a^T S a + noise)`.
    """

    def __init__(self, features: Floats, weight: Floats) -> None:
        self._features, self._M = features, features.T * weight @ features
        self._S = np.eye(features.shape[1])
        self._variance = squared_norms(features)
        self._numerator = np.einsum("ij,ij->i", features @ self._M, features)

    @property
    def gain(self) -> Floats:
        return np.maximum(self._numerator, 0) / (self._variance + NOISE)

    def observe(self, row: int) -> None:
        """Count `row` as labelled, by the update `S <- S - s s^T`."""
        s = self._S @ self._features[row] / np.sqrt(self._variance[row] + NOISE)
        change, cross = np.stack([s, self._S @ (self._M @ s)]) @ self._features.T
        self._numerator += change * (change * (s @ self._M @ s) - 2 * cross)
        self._variance -= change**2
        self._S -= np.outer(s, s)


def _spectrum(shortlist: Shortlist) -> tuple[Floats, Floats, Floats]:
    """Give the graph's lowest eigenvalues, and each row's eigenfunction values and radius."""
    table, rows = shortlist.table, shortlist.rows
    if "graph" in table.extras and table.extras["graph"].shape == (len(table), len(table)):
        basis = GraphPrior(scaling="capped").prepare(table)
        return np.asarray(basis.state), basis(rows).astype(float), np.ones(len(rows))
    graph = rows[:NODES].studied("graph process", _Graph.of)
    points = graph.embed(rows)
    functions = graph.neighbours.links(points).average(graph.at_nodes)
    return graph.values, functions, _radius(graph.neighbours, points)


class _Graph(NamedTuple):
    """A neighbour graph, with its lowest eigenvalues and its eigenfunctions at the nodes."""

    embed: Callable[[Dataset], Floats]
    neighbours: graphs.Neighbours
    values: Floats
    at_nodes: Floats

    @classmethod
    def of(cls, nodes: Dataset) -> _Graph:
        for _ in range(2):  # A wild row would set the columns' units, so look again without it.
            embed = graphs.embedding(nodes, "capped")
            points, weight = embed(nodes), nodes.weight
            neighbours = graphs.Neighbours.of(points, nodes, _NEIGHBOURS)
            radius = _radius(neighbours, points)
            if (is_typical := radius <= 5 * np.quantile(radius, 0.9)).all():
                break
            nodes = nodes[np.flatnonzero(is_typical)]
        spectrum = neighbours.spectrum(neighbours.links(points), weight, _FUNCTIONS)
        return cls(embed, neighbours, *spectrum)


def _radius(neighbours: graphs.Neighbours, points: Floats) -> Floats:
    return replace(neighbours, count=min(_CLOSEST, neighbours.count)).links(points).radius
