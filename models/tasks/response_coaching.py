"""A coaching variable as a second response (Seeger 2002, section 4.2)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import affine
from ssl_ppl.models.parts import Accepts, Data, Dataset, Static, saved
from ssl_ppl.models.parts.bases.basis import Basis, joined
from ssl_ppl.models.parts.bases.kernels import LinearBasis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.fields import Prior, positive
from ssl_ppl.models.parts.groups import COACH, Partition, quantity

_SAMPLE = 10_000
_SIGNAL_TO_NOISE = np.r_[0, np.geomspace(1e-2, 1e4, 37)]


@saved("model.response-coaching")
@dataclass(frozen=True, kw_only=True)
class ResponseCoaching(FeatureModel):
    """What predicts a variable seen only in training also helps to predict the class.

    `z = x @ shared + noise` and `logits = x @ own + (x @ shared) @ loadings`, with `z` in
    `extras["coach"]`. The shared slopes are learned from the rows with a known `z`, labelled or
    not, and the evidence of the labels decides how far to trust them.

    Args:
        coaching: the prior of the size of the shared part of a logit. `strength` is the own part's.
    """

    coaching: Prior = None
    scaling: Scaling = "standard"

    accepts = Accepts(missing_cells=True, absent_extras=(COACH,))

    def prepare(self, dataset: Dataset) -> Basis:
        partition, principal = Partition.of(dataset, 1), PCA.of(dataset, self.scaling)
        own = LinearBasis.of(dataset, principal.scaler)
        known = np.flatnonzero((partition(dataset) >= 0) & (dataset.weight > 0))
        if not len(known):
            return Coached(own, principal, np.zeros((len(principal.variance), 1)))
        rows = dataset[dataset.rng().permutation(known)[:_SAMPLE]]
        is_quantity = partition.cuts is not None
        z = quantity(rows)[:, None] if is_quantity else np.eye(partition.size)[partition(rows)]
        return Coached(own, principal, _regress(principal(rows), z, rows.weight))

    def prior(self, data: Data, features: Array, state: Static[int]) -> tuple[Array, Array]:
        strength = positive("strength", self.strength, 3.0, 1.0, data)
        coaching = positive("coaching", self.coaching, 2.0, 1.5, data)
        is_shared = np.arange(features.shape[1]) < state.value
        return features, jnp.where(is_shared, coaching, strength)


@saved("state.coached")
@dataclass(frozen=True, eq=False)
class Coached:
    """Gives the prediction of `z` as the first features, and then the row's own columns."""

    own: LinearBasis
    principal: PCA
    slopes: Floats  #: [principal component, column of z]

    @property
    def state(self) -> Static[int]:
        return Static(self.slopes.shape[1])

    def __call__(self, dataset: Dataset) -> Floats:
        return joined([affine(self.principal(dataset), self.slopes, 0.0), self.own(dataset)])


def _regress(X: Floats, z: Floats, weight: Floats) -> Floats:
    """Regress the standardised `z` on `X`, under the ridge penalty that has the highest evidence.

    If `X` does not predict `z`, the slopes vanish.
    """
    if min(np.ptp(X, 0).max(), np.ptp(z, 0).max()) == 0:
        return np.zeros((X.shape[1], z.shape[1]))
    count = weight.sum()
    X, z = ((A - weight @ A / count) * np.sqrt(weight)[:, None] for A in (X, z))
    z = z * np.sqrt(count / np.sum(z**2))
    power, axes = np.linalg.eigh(X.T @ X)
    along = axes.T @ (X.T @ z)
    ratio = _SIGNAL_TO_NOISE[:, None] * count / power.sum()
    gain = ratio / (1 + ratio * power)
    residual = np.maximum(count - gain @ (along**2).sum(1), 1e-12 * count)
    surprise = (count - 1) * np.log(residual) + np.log1p(ratio * power).sum(1)
    return axes @ (gain[surprise.argmin(), :, None] * along)
