"""The default model of the inputs: a mixture on the leading principal components of any table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.geometry.distances import affine, squared_norms
from ssl_ppl.core.geometry.k_means import clustered
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Static, Values, saved
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.fields import Prior, parameter, proportions

_SAMPLE, _MANY_COMPONENTS = 4000, 96
_CLASSES_OF_A_REAL_TARGET = 4


@saved("state.principal-scores")
@dataclass(frozen=True, eq=False)
class PrincipalScores:
    """The space in which the mixture lies, and where its fit starts."""

    principal: PCA
    unit: float  #: in this unit, the scores' mean variance is one
    start: Values


@saved("model.principal-mixture")
@dataclass(frozen=True, kw_only=True)
class PrincipalMixture(Model):
    """Spherical Gaussians that share one variance, on the rows' leading principal scores.

    Its size does not grow with the columns, and no component can shrink onto a flag or a few rows.
    The scores have a mean variance of one, and the priors are in that unit.

    Args:
        num_components: how many components there are. By default it follows from `per_class`.
        per_class: how many there are for each class of the model that builds on this one. Beyond
            96 in all, each class gets fewer, but at least one.
        num_axes: how many principal components it covers.
        weights: the prior of the mixing weights.
        loc: the prior of the means, `[component, axis]`.
        variance: the prior of the variance.
    """

    num_components: int | None = None
    per_class: int = 3
    num_axes: int = 16
    scaling: Scaling = "auto"
    weights: Prior = None
    loc: Prior = None
    variance: Prior = None

    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        require_counts(per_class=self.per_class, num_axes=self.num_axes)
        if self.num_components is not None:
            require_counts(num_components=self.num_components)

    def sized_for(self, dataset: Dataset) -> PrincipalMixture:
        """Fix the number of components while the classes are in view: the fit sees no labels."""
        classes = len(dataset.classes) or _CLASSES_OF_A_REAL_TARGET
        count = min(self.per_class * classes, max(classes, _MANY_COMPONENTS))
        return replace(self, num_components=self.num_components or count)

    def prepare(self, dataset: Dataset) -> PrincipalScores:
        count = self.sized_for(dataset).num_components
        assert count is not None
        principal, (rows, _) = PCA.of(dataset, self.scaling, self.num_axes), dataset.sample(_SAMPLE)
        scores = principal.for_clustering(rows)
        unit = float(np.sqrt(scores.var(0).mean()))
        unit = unit if unit > 1e-12 else 1.0
        return PrincipalScores(principal, unit, _by_k_means(scores / unit, rows, count))

    def encode(self, dataset: Dataset, state: PrincipalScores) -> tuple[Dataset, object]:
        scores = affine(state.principal.for_clustering(dataset), 1 / state.unit, 0.0)
        return dataset.with_features(scores), Static(len(state.start["weights"]))

    def decode(self, X: Floats, state: PrincipalScores) -> Floats:
        principal = state.principal
        return principal.scaler.undo((X * state.unit + principal.offset) @ principal.axes.T)

    def start(self, state: PrincipalScores, rng: np.random.Generator) -> Values:
        return state.start

    def options(self, method: str) -> Mapping[str, object]:
        """Overlapping components drift long after they have covered the rows, so EM stops early."""
        return {"tol": 3e-4} if method == "em" else {}

    def program(self, data: Data) -> None:
        k, d = data.state.value, data.num_features
        weights = proportions("weights", self.weights, 2.0, data, component=k)
        loc = parameter("loc", self.loc, dist.Normal(0.0, 3.0), data, component=k, axis=d)
        variance = parameter("variance", self.variance, dist.InverseGamma(2.0, 1.0), data)
        observe_mixture(data, weights, dist.Normal(loc, jnp.sqrt(variance)).to_event(1))


def _by_k_means(points: Floats, rows: Dataset, count: int) -> Values:
    """Start in the scores' own metric. EM's usual start would whiten them, and so their noise."""
    cluster, loc = clustered(points, rows.weight, count, rows.rng())
    mass = np.bincount(cluster, rows.weight, count) + 1
    within = np.average(squared_norms(points - loc[cluster]), weights=rows.weight) / loc.shape[1]
    return {"weights": mass / mass.sum(), "loc": loc, "variance": np.array(max(within, 1e-3))}
