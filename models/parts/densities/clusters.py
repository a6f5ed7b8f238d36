"""A Gaussian mixture fitted to the inputs alone (Seeger 2002, section 2.1)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.rowwise import rowwise, softmax
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import BasisModel
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.densities.gaussians import Gaussian
from ssl_ppl.models.parts.densities.idle_columns import without_idle_categories
from ssl_ppl.models.parts.densities.inputs import FittedInputs
from ssl_ppl.models.parts.densities.mixture import MixtureDensity

_SAMPLE = 8192


@saved("state.clusters")
@dataclass(frozen=True, eq=False)
class Clusters:
    """Gives each row's responsibilities `P(k | x)` under a mixture with full covariances.

    The mixture is fitted to the leading principal components of the rows.
    """

    principal: PCA
    weights: Floats
    loc: Floats  #: [component, axis]
    precision: Floats  #: [component, axis, axis]

    @classmethod
    def of(cls, dataset: Dataset, count: int, num_axes: int, scaling: Scaling) -> Clusters:
        rows, _ = without_idle_categories(dataset).without_labels().sample(_SAMPLE)
        principal = PCA.of(rows, scaling, num_axes)
        unit = np.sqrt(principal.variance.mean())
        scores = rows.with_features(principal(rows) / unit)
        model = _RoughMixture(num_components=count, family=Gaussian("full", None, _narrow(count)))
        draws = FittedInputs.of(model, scores, "em").draws
        weights, loc, covariance = (np.array(draws[n][0]) for n in ("weights", "loc", "covariance"))
        return cls(principal, weights, loc * unit, np.linalg.inv(covariance) / unit**2)

    def __call__(self, dataset: Dataset) -> Floats:
        return responsibilities(self.principal(dataset), self.gaussians)

    @cached_property
    def gaussians(self) -> Gaussians:
        roots = np.linalg.cholesky(self.precision)
        return Gaussians(np.log(self.weights) + np.linalg.slogdet(roots).logabsdet, self.loc, roots)


class Gaussians(NamedTuple):
    """A mixture in the form that scores rows, on the host or on the device."""

    log_height: Floats  #: [component], the log of its weighted density at its centre
    loc: Floats  #: [component, axis]
    root: Floats  #: [component, axis, axis], the Cholesky factor of each precision


@rowwise(batch=1024)
def responsibilities(scores: Floats, mixture: Gaussians) -> Floats:
    """Compute `P(k | x)` as `[row, component]` from the rows' principal scores."""
    z = (scores - mixture.loc[:, None]) @ mixture.root
    return softmax(mixture.log_height - (z * z).sum(2).T / 2, 1)


@dataclass(frozen=True, kw_only=True)
class ClusterModel(BasisModel):
    """The base of entries that first cluster the inputs, and then classify by the clusters.

    Args:
        num_components: how many components the mixture of the inputs has.
        num_axes: on how many principal components it is fitted.
    """

    num_components: int | None = None
    num_axes: int = 10
    scaling: Scaling = "capped"

    def clusters(self, dataset: Dataset, default_count: int) -> Clusters:
        count = default_count if self.num_components is None else self.num_components
        require_counts(num_components=count, num_axes=self.num_axes)
        return Clusters.of(dataset, count, self.num_axes, self.scaling)


class _RoughMixture(MixtureDensity):
    """A mixture whose EM stops early: overlapping components drift long after covering the rows."""

    def options(self, method: str) -> Mapping[str, object]:
        return {"tol": 3e-4}


def _narrow(count: int) -> Callable[[Data], dist.Distribution]:
    """Make a prior of the covariances under which `count` components share the pool's volume."""

    def prior(data: Data) -> dist.Distribution:
        d = data.num_features
        width = data.summary.scale / count ** (1 / d)
        return dist.InverseWishart(d + 2.0, scale_tril=jnp.diag(width * np.sqrt(d / 2)))

    return prior
