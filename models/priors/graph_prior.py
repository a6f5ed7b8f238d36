"""Functions that are smooth along dense regions (Seeger 2002, section 2.1)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases import graphs
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.scaling import Scaler, Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.fields import Prior, positive, spectrum

_SAMPLE = 30_000


@saved("model.graph-prior")
@dataclass(frozen=True, kw_only=True)
class GraphPrior(FeatureModel):
    """Near neighbours share a class, so boundaries run through the gaps between dense regions.

    An eigenfunction of a neighbour graph gets variance `(eigenvalue + offset)^-2`.

    To use a graph of your own, pass `extras={"graph": A}`, with `A[i, j]` the weight of the link
    from row i to training row j, to `fit` and to `predict`. X is then ignored.

    Args:
        offset: the prior of that offset. A small one leaves only the very smoothest functions.
        num_neighbors: how many landmarks a row links to.
        num_functions: how many eigenfunctions to keep.
    """

    offset: Prior = None
    num_neighbors: int = 20
    num_functions: int = 128
    scaling: Scaling = "auto"

    def __post_init__(self) -> None:
        require_counts(num_neighbors=self.num_neighbors, num_functions=self.num_functions)

    def prepare(self, dataset: Dataset) -> _Eigenfunctions:
        units = Scaler.of(dataset, self.scaling).key
        key = ("graph", units, self.num_neighbors, self.num_functions)
        return dataset.studied(key, self._eigenfunctions)

    def _eigenfunctions(self, dataset: Dataset) -> _Eigenfunctions:
        source: _GivenLinks | _NearestLinks
        if "graph" in dataset.extras:
            rows, source, size = dataset, _GivenLinks(len(dataset)), self.num_functions
            Z = graphs.given_links(rows, "graph", len(rows))
            values, functions = graphs.given_spectrum(rows.extras["graph"], size, rows.rng())
        else:
            rows, embed = dataset.sample(_SAMPLE)[0], graphs.embedding(dataset, self.scaling)
            points = embed(rows).astype(np.float32)
            neighbours = graphs.Neighbours.of(points, rows, self.num_neighbors)
            source, links = _NearestLinks(embed, neighbours), neighbours.links(points)
            values, functions = neighbours.spectrum(links, rows.weight, self.num_functions)
            Z = links.matrix(len(functions))
        share = rows.weight / rows.weight.sum()
        functions = functions - share @ Z @ functions
        variance = share @ (Z @ functions) ** 2
        functions /= np.sqrt(np.maximum(variance, 1e-12 * variance.max()) + 1e-300)
        return _Eigenfunctions(source, functions.astype(np.float32), values)

    def prior(self, data: Data, features: Array, state: Array) -> tuple[Array, Array]:
        strength = positive("strength", self.strength, 10.0, 1.0, data)
        offset = positive("offset", self.offset, 5e-5, 2.0, data)
        return features, spectrum(strength, -2 * jnp.log(jnp.maximum(state + offset, 1e-12)))


@saved("state.given-links")
@dataclass(frozen=True, eq=False)
class _GivenLinks:
    """Averages values at the training rows along the user's own links."""

    num_nodes: int

    def average(self, dataset: Dataset, values: Floats) -> Floats:
        return graphs.given_links(dataset, "graph", self.num_nodes) @ values


@saved("state.nearest-links")
@dataclass(frozen=True, eq=False)
class _NearestLinks:
    """Averages values at the landmarks over each row's nearest ones."""

    embed: Basis
    neighbours: graphs.Neighbours

    def average(self, dataset: Dataset, values: Floats) -> Floats:
        return self.neighbours.links(self.embed(dataset).astype(np.float32)).average(values)


@saved("state.eigenfunctions")
@dataclass(frozen=True, eq=False)
class _Eigenfunctions:
    """Gives the graph's smoothest functions, each with mean zero and variance one on the pool."""

    links: _GivenLinks | _NearestLinks
    at_nodes: Floats  #: [node, function]
    state: Floats  #: the eigenvalues

    def __call__(self, dataset: Dataset) -> Floats:
        return dataset.cached(self, lambda: self.links.average(dataset, self.at_nodes))
