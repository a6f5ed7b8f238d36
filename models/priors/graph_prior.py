"""Functions that are smooth along dense regions (Seeger 2002, section 2.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.geometry.distances import unit_rows
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases import graphs
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaler, Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.priors import Prior, positive, spectrum
from ssl_ppl.storage.forms import saved

_SAMPLE = 30_000


@saved("model.graph-prior")
@dataclass(frozen=True, kw_only=True)
class GraphPrior(FeatureModel):
    """Near neighbours share a class, so boundaries run through the gaps between dense regions.

    An eigenfunction of a neighbour graph gets variance `(eigenvalue + offset)^-2`.

    To use a graph of your own, pass `extras={"graph": A}`, with `A[i, j]` the weight of the link
    from row i to training row j, to `fit` and to `predict`. X is then ignored.

    Args:
        offset: its prior. A small offset leaves only the very smoothest functions.
        num_neighbors: how many landmarks a row links to.
        num_functions: how many eigenfunctions to keep.
    """

    offset: Prior = None
    num_neighbors: int = 20
    num_functions: int = 128
    scaling: Scaling = "capped"

    def prepare(self, dataset: Dataset) -> Basis:
        units = Scaler.of(dataset, self.scaling).factor.tobytes()
        key = ("graph", units, self.num_neighbors, self.num_functions)
        return dataset.cached_for_pool(key, self._eigenfunctions)

    def _eigenfunctions(self, dataset: Dataset) -> Basis:
        links: Callable[[Dataset], Matrix]
        if "graph" in dataset.extras:
            rows, links = dataset, _GivenLinks(len(dataset))
            Z = links(rows)
            values, functions = graphs.given_spectrum(rows.extras["graph"], self.num_functions)
        else:
            rows, embed = dataset.sample(_SAMPLE)[0], embedding(dataset, self.scaling)
            points = embed(rows).astype(np.float32)
            neighbours = graphs.Neighbours.of(points, rows.weight, self.num_neighbors)
            links, (Z, radius) = _NearestLinks(embed, neighbours), neighbours.links(points)
            values, functions = graphs.landmark_spectrum(Z, radius, rows.weight, self.num_functions)
        share = rows.weight / rows.weight.sum()
        functions = functions - share @ Z @ functions
        variance = share @ (Z @ functions) ** 2
        functions /= np.sqrt(np.maximum(variance, 1e-12 * variance.max()) + 1e-300)
        return _Eigenfunctions(links, functions.astype(np.float32), values)

    def prior(self, data: Data, features: Array, state: Any) -> tuple[Array, Array]:
        strength = positive("strength", self.strength, 10.0, 1.0, data)
        offset = positive("offset", self.offset, 5e-5, 2.0, data)
        return features, spectrum(strength, -2 * jnp.log(jnp.maximum(state + offset, 1e-12)))


@saved("state.eigenfunctions")
@dataclass(frozen=True, eq=False)
class _Eigenfunctions:
    """Each has mean zero and variance one on the pool."""

    links: Callable[[Dataset], Matrix]
    at_nodes: Floats
    state: Floats  #: the eigenvalues

    def __call__(self, dataset: Dataset) -> Floats:
        return dataset.cached(self, lambda: self.links(dataset) @ self.at_nodes)


@saved("state.given-links")
@dataclass(frozen=True, eq=False)
class _GivenLinks:
    num_nodes: int

    def __call__(self, dataset: Dataset) -> Matrix:
        return graphs.given_links(dataset, "graph", self.num_nodes)


@saved("state.nearest-links")
@dataclass(frozen=True, eq=False)
class _NearestLinks:
    embed: Callable[[Dataset], Floats]
    neighbours: graphs.Neighbours

    def __call__(self, dataset: Dataset) -> Matrix:
        return self.neighbours.links(self.embed(dataset).astype(np.float32))[0]


def embedding(dataset: Dataset, scaling: Scaling) -> Callable[[Dataset], Floats]:
    """Where to look for neighbours. Long rows are first reduced to principal components."""
    space = Scaler.of(dataset, scaling)
    if space.is_text:
        return _Topics(PCA.of(dataset, scaling))
    return PCA.of(dataset, scaling) if space.is_sparse or dataset.num_features > 512 else space


@saved("state.topics")
@dataclass(frozen=True, eq=False)
class _Topics:
    """Documents are near when they agree on the main topics; the rest of the words is noise."""

    principal: PCA

    def __call__(self, dataset: Dataset) -> Floats:
        return unit_rows(self.principal(dataset)[:, :32])
