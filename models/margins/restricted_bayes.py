"""The best plane under a fitted joint density (Seeger 2002, section 3.6, eq. 19)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr, logsumexp
from scipy.special import softmax

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.sites import add_row_terms, observe_labels
from ssl_ppl.core.geometry.distances import squared_distances
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import Basis, BasisModel, padded
from ssl_ppl.models.parts.bases.kernels import linear_basis
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.classifiers.balanced import label_matrix
from ssl_ppl.models.parts.densities.inputs import FittedInputs
from ssl_ppl.models.parts.densities.mixture import MixtureDensity
from ssl_ppl.models.parts.fields import Prior, parameter, require_positive

_PROBIT = 1.7  # The logistic function of this times z is close to the normal distribution's.


@saved("state.joint-density")
class JointDensity(NamedTuple):
    """Spherical Gaussians, each with its mass in each class."""

    loc: Floats
    width: Floats
    mass: Floats  #: [Gaussian, class]; it sums to the number of labels


#: The features, the slopes to start from, and the density on which errors are counted.
type _State = tuple[Basis, Floats, JointDensity]


@saved("model.restricted-bayes")
@dataclass(frozen=True, kw_only=True)
class RestrictedBayes(BasisModel):
    """The boundaries are flat, and make the fewest errors on a smoothed copy of the data.

    The log density is minus the number of labels times the log of the expected error, which has
    the same minimum as that error and still a slope where it is tiny.

    Args:
        width: the width of the Parzen windows on the labelled rows, in units of those rows'
            root-mean-square radius. The default follows Silverman's rule across the boundary.
        num_components: instead of windows, a mixture of this many spherical Gaussians fitted to
            all the rows, with class shares from the labels.
        intercept: the prior of each class's intercept, in the same units.
    """

    width: float | None = None
    num_components: int | None = None
    intercept: Prior = None
    scaling: Scaling = "standard"

    pool_rows = 1  # The density in the state stands for the pool.

    def __post_init__(self) -> None:
        require_positive(width=self.width)

    def prepare(self, dataset: Dataset) -> _State:
        labelled = dataset.labelled.sample(4 * POOL_SAMPLE)[0]
        if not len(labelled):
            raise ValueError("restricted-bayes needs labelled rows.")
        basis = linear_basis(dataset, self.scaling)
        Z, pool = basis(labelled), dataset.sample(POOL_SAMPLE)[0]
        mass = labelled.weight[:, None] * label_matrix(labelled)
        slopes = _ridge(Z, mass, dataset.rng())
        if self.num_components is None:
            spread = np.sqrt(np.var(basis(pool) @ slopes, 0).sum()) or 1.0
            window = self.width or spread * mass.sum() ** -0.2
            density = JointDensity(Z, np.full(len(Z), window), mass)
        else:
            density = _mixture(self.num_components, replace(pool, X=basis(pool)), Z, mass)
        loc, width = (padded(x, mode="edge") for x in density[:2])
        return basis, slopes, JointDensity(loc, width, padded(density.mass))

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        return dataset.with_features(state[0](dataset)), state[2]

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        return {"direction": state[1] * state[1].size ** 0.5}

    def program(self, data: Data) -> None:
        (loc, width, mass), c = data.state, data.num_classes
        raw = parameter("direction", None, dist.Normal(), data, basis=data.num_features, class_=c)
        raw = raw - raw.mean(1, keepdims=True)
        length = jnp.sqrt(jnp.sum(raw**2) + 1e-12)
        numpyro.factor("length", raw.size * jnp.log(length))  # Only the direction matters.
        slopes = raw / length
        intercept = parameter("intercept", self.intercept, dist.Normal(), data, class_=c)

        f = loc @ slopes + intercept
        apart = jnp.sqrt(jnp.sum((slopes[:, :, None] - slopes[:, None]) ** 2, 0) + 1e-12)
        overtaken = log_ndtr((f[:, None] - f[:, :, None]) / (width[:, None, None] * apart))
        log_error = logsumexp(overtaken + safe_log(mass[:, :, None] * (1 - jnp.eye(c))))
        add_row_terms("error", -mass.sum() * (log_error - jnp.log(mass.sum())), "loss")

        unit = width @ mass.sum(1) / mass.sum() * apart.sum() / (c * (c - 1))
        logits = _PROBIT * (data.X @ slopes + intercept) / unit
        observe_labels(replace(data, weight=jnp.zeros_like(data.weight)), logits)


def _ridge(Z: Floats, mass: Floats, rng: np.random.Generator) -> Floats:
    """Find starting slopes by ridge regression, as the error is flat far from its minimum."""
    gram = Z.T * mass.sum(1) @ Z + np.eye(Z.shape[1])
    slopes = np.linalg.solve(gram, Z.T @ (mass - mass.mean(1, keepdims=True)))
    slopes += 1e-6 * rng.normal(size=slopes.shape)
    return slopes / np.linalg.norm(slopes)


def _mixture(count: int, pool: Dataset, Z: Floats, mass: Floats) -> JointDensity:
    """Fit a mixture to the pool, and share each component among the classes by the labels."""
    model = MixtureDensity(num_components=count, covariance="spherical")
    draws = FittedInputs.of(model, replace(pool, extras={}, columns=None), "em").draws
    loc, width, weights = draws["loc"][0], np.sqrt(draws["variance"][0]), draws["weights"][0]
    log_height = np.log(weights) - Z.shape[1] * np.log(width)
    votes = softmax(log_height - squared_distances(Z, loc) / (2 * width**2), 1).T @ mass + 1e-3
    return JointDensity(loc, width, mass.sum() * weights[:, None] * votes / votes.sum(1)[:, None])
