"""A Gaussian mixture fitted to the inputs alone (Seeger 2002, section 2.1)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.geometry.k_means import clustered
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.rowwise import namespace, rowwise, softmax
from ssl_ppl.models.parts import Data, Dataset, Model, Static, Values, saved
from ssl_ppl.models.parts.bases.basis import BasisModel
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.densities.idle_columns import without_idle_categories
from ssl_ppl.models.parts.densities.input_density import InputDensity, Inputs, run_inputs
from ssl_ppl.models.parts.fields import Prior, parameter, proportions, require_choice

_SAMPLE = 8192

#: What a program needs to sample the mixture: its size, the scores' unit and the density's state.
type Sampled = tuple[Static[int], float, Values]


@saved("state.clusters")
@dataclass(frozen=True, eq=False)
class Clusters:
    """A mixture with full covariances at its mode, on the rows' leading principal components.

    As a basis it gives what `ClusterModel.memberships` needs of each row: its responsibilities
    `P(k | x)` or, if the program samples the mixture, its principal scores.
    """

    principal: PCA
    weights: Floats
    loc: Floats  #: [component, axis]
    precision: Floats  #: [component, axis, axis]
    state: Sampled | None = None
    start: Values | None = None  #: where a joint fit sets out

    def __call__(self, dataset: Dataset) -> Floats:
        return self.memberships(dataset) if self.state is None else self.principal(dataset)

    def memberships(self, dataset: Dataset) -> Floats:
        return responsibilities(self.principal(dataset), self.gaussians)

    @cached_property
    def gaussians(self) -> Gaussians:
        return Gaussians.of(self.weights, self.loc, self.precision)


class Gaussians(NamedTuple):
    """A mixture in the form that scores rows, on the host or on the device."""

    log_height: Floats  #: [component], the log of its weighted density at its centre
    loc: Floats  #: [component, axis]
    root: Floats  #: [component, axis, axis], the Cholesky factor of each precision

    @classmethod
    def of(cls, weights: Floats, loc: Floats, precision: Floats) -> Gaussians:
        xp = namespace(precision)
        root = xp.linalg.cholesky(precision)
        return cls(xp.log(weights) + xp.log(root.diagonal(0, 1, 2)).sum(1), loc, root)


@rowwise(batch=1024)
def responsibilities(scores: Matrix, mixture: Gaussians) -> Matrix:
    """Compute `P(k | x)` as `[row, component]` from the rows' principal scores."""
    z = (scores - mixture.loc[:, None]) @ mixture.root
    return softmax(mixture.log_height - (z * z).sum(2).T / 2, 1)


@dataclass(frozen=True, kw_only=True)
class ClusterModel(BasisModel):
    """The base of entries that first cluster the inputs, and then classify by the clusters.

    Args:
        num_components: how many components the mixture of the inputs has.
        num_axes: on how many principal components it is fitted. Their mean variance is one in
            the mixture's sites, and in the three priors below.
        inputs: "plugin" fixes the mixture before the labels are seen. "averaged" samples it from
            a Gaussian that matches its posterior given the inputs, and "joint" infers it together
            with the classifier (Seeger 2002, eq. 20 and 13).
        weights: the prior of its mixing weights.
        loc: the prior of its means, `[component, axis]`.
        covariance: the prior of its covariance matrices.
    """

    num_components: int | None = None
    num_axes: int = 10
    scaling: Scaling = "auto"
    inputs: Inputs = "plugin"
    weights: Prior = None
    loc: Prior = None
    covariance: Prior = None

    def clusters(self, dataset: Dataset, default_count: int) -> Clusters:
        """Fit the mixture to a sample of the inputs."""
        count = default_count if self.num_components is None else self.num_components
        require_counts(num_components=count, num_axes=self.num_axes)
        require_choice(Inputs, inputs=self.inputs)
        rows, _ = without_idle_categories(dataset).without_labels().sample(_SAMPLE)
        principal = PCA.of(rows, self.scaling, self.num_axes)
        unit = float(np.sqrt(principal.variance.mean()))
        scores = rows.with_features(principal(rows) / unit)
        density = InputDensity.of(self._mixture(count), scores, self.inputs)
        mode = _in_scores({name: x[0] for name, x in density.fitted.central.draws.items()}, unit)
        if self.inputs == "plugin":
            return Clusters(principal, *mode)
        sampled = Static(count), unit, density.state
        return Clusters(principal, *mode, sampled, density.start(self.inputs))

    def sample_mixture(self, data: Data, scores: Array, state: Sampled) -> Gaussians:
        """Sample the mixture as `inputs` asks. A joint fit adds the density of the `scores`."""
        count, unit, density = state
        run = run_inputs(self._mixture(count.value), self.inputs, data, density, scores / unit)
        return Gaussians.of(*_in_scores(run.mu, unit))

    def memberships(self, data: Data, features: Array, state: Sampled | None) -> Array:
        """Give `P(k | x)` in a program, from the features and the state of `Clusters`."""
        if not state:
            return features
        return responsibilities(features, self.sample_mixture(data, features, state))

    def _mixture(self, count: int) -> _Mixture:
        return _Mixture(count, self.weights, self.loc, self.covariance)


def _in_scores(mu: Values, unit: float) -> tuple[Floats, Floats, Floats]:
    """Give the weights, means and precisions in the units of the principal scores."""
    covariance = mu["covariance"]
    return mu["weights"], mu["loc"] * unit, namespace(covariance).linalg.inv(covariance) / unit**2


@dataclass(frozen=True)
class _Mixture(Model):
    """Gaussians under whose default prior the `count` components share the pool's volume."""

    count: int
    weights: Prior
    loc: Prior
    covariance: Prior

    def prepare(self, dataset: Dataset) -> Values:
        """Find a start by k-means. EM's usual one would whiten the scores, and so their noise."""
        X, weight, k = dataset.X, dataset.weight, self.count
        cluster, loc = clustered(X, weight, k, dataset.rng())
        within = np.diag(np.average((X - loc[cluster]) ** 2, 0, weight) + 1e-3)
        return {"weights": np.full(k, 1 / k), "loc": loc, "covariance": np.tile(within, (k, 1, 1))}

    def start(self, state: Values, rng: np.random.Generator) -> Values:
        return state

    def options(self, method: str) -> Mapping[str, object]:
        """Overlapping components drift long after they have covered the rows, so EM stops early."""
        return {"tol": 3e-4} if method == "em" else {}

    def program(self, data: Data) -> None:
        (mean, scale), k, d = data.summary, self.count, data.num_features
        root = jnp.diag(scale / k ** (1 / d) * np.sqrt(d / 2))
        narrow, wide = dist.InverseWishart(d + 2.0, scale_tril=root), dist.Normal(mean, 2.5 * scale)
        weights = proportions("weights", self.weights, 2.0, data, component=k)
        loc = parameter("loc", self.loc, wide, data, component=k, axis=d)
        covariance = parameter(
            "covariance", self.covariance, narrow, data, component=k, axis=d, axis2=d
        )
        root = jnp.linalg.cholesky(covariance)
        observe_mixture(data, weights, dist.MultivariateNormal(loc, scale_tril=root))
