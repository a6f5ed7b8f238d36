"""A coaching variable as a second response (Seeger 2002, section 4.2)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import affine
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.models.parts import Accepts, Data, Dataset, Static, Values, saved
from ssl_ppl.models.parts.bases.basis import Basis, joined
from ssl_ppl.models.parts.bases.kernels import LinearBasis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.fields import Prior, parameter, positive
from ssl_ppl.models.parts.groups import COACH, responses

_SAMPLE, _MOST_COLUMNS, _MOST_RESPONSES = 10_000, 256, 64
_SIGNAL_TO_NOISE = np.r_[1e-12, np.geomspace(1e-2, 1e4, 37)]


@saved("model.response-coaching")
@dataclass(frozen=True, kw_only=True)
class ResponseCoaching(FeatureModel):
    """What predicts a variable seen only in training also helps to predict the class.

    `z = x @ shared + noise` and `logits = x @ own + (x @ shared) @ loadings`, with `z` in
    `extras["coach"]`: a number, a level or a row of numbers. Every row with a known `z` teaches
    the shared slopes, labelled or not, and the labels decide how far to trust them.

    Args:
        coaching: the prior of the size of the shared part of a logit. `strength` is the own part's.
        joint: whether both responses teach the shared slopes, which are then a site. Otherwise
            they stand at their posterior mean given `z`, which is much faster.
        shared: the prior of those slopes, from scaled columns to a `z` of total variance one.
        coach_noise: the prior of the standard deviation of the noise in that `z`. This and `shared`
            each imply `joint`.
    """

    coaching: Prior = None
    joint: bool = False
    shared: Prior = None
    coach_noise: Prior = None
    scaling: Scaling = "standard"

    accepts = Accepts(missing_cells=True, absent_extras=(COACH,))

    def prepare(self, dataset: Dataset) -> Coached:
        z, principal = responses(dataset), PCA.of(dataset, self.scaling)
        scaler = principal.scaler
        is_long = scaler.is_sparse or dataset.num_features > _MOST_COLUMNS
        columns, own = principal if is_long else scaler, LinearBasis.of(dataset, scaler)
        known = np.flatnonzero(~np.isnan(z).any(1) & (dataset.weight > 0))
        known = dataset.rng().permutation(known)[:_SAMPLE]
        X = columns(dataset[known] if len(known) else dataset[:1])[: len(known)]
        regression = Regression.of(X, z[known], dataset.weight[known])
        is_joint = self.joint or self.shared is not None or self.coach_noise is not None
        return Coached(own, columns, regression.slopes, regression if is_joint else None)

    def start(self, state: Coached, rng: np.random.Generator) -> Values:
        return {"shared": state.slopes} if self.shared is None else {}

    def prior(
        self, data: Data, features: Array, state: Static[int] | Regression
    ) -> tuple[Array, Array]:
        strength = positive("strength", self.strength, 3.0, 1.0, data)
        coaching = positive("coaching", self.coaching, 2.0, 1.5, data)
        if isinstance(state, Regression):
            columns, own = jnp.split(features, [len(state.slopes)], 1)
            predicted = columns @ self._observe_coach(data, state)
        else:
            predicted, own = jnp.split(features, [state.value], 1)
        is_shared = np.arange(predicted.shape[1] + own.shape[1]) < predicted.shape[1]
        return jnp.hstack([predicted, own]), jnp.where(is_shared, coaching, strength)

    def _observe_coach(self, data: Data, seen: Regression) -> Array:
        """Sample the shared slopes, and add the likelihood of `z` with its intercept summed out."""
        (d, q), default = seen.slopes.shape, dist.Normal(0, seen.slope_scale)
        with handlers.infer_config(config_fn=lambda _: {"strength": False}):
            shared = parameter("shared", self.shared, default, data, column=d, response=q)
            noise = positive("coach_noise", self.coach_noise, 0.5 / q**0.5, 1.0, data)
        # A little noise is added, since a `z` that the columns give exactly would leave no mode.
        squares = jnp.sum((seen.z - seen.X @ shared) ** 2) + 1e-4 * seen.freedom / q
        numpyro.factor(COACH, -squares / (2 * noise**2) - seen.freedom * jnp.log(noise))
        return shared


@saved("state.coached")
@dataclass(frozen=True, eq=False)
class Coached:
    """Gives the prediction of `z` as the first features, and then the row's own columns.

    If the program is to do the `regression`, the first features are what it predicts from.
    """

    own: LinearBasis
    columns: Basis
    slopes: Floats  #: [column, response]
    regression: Regression | None

    @property
    def state(self) -> Static[int] | Regression:
        return self.regression or Static(self.slopes.shape[1])

    def __call__(self, dataset: Dataset) -> Floats:
        X = self.columns(dataset)
        return joined([X if self.regression else affine(X, self.slopes, 0.0), self.own(dataset)])


@saved("state.coach-regression")
class Regression(NamedTuple):
    """A few rows with the same sums of squares as all those with a `z`, and their ridge fit."""

    X: Floats
    z: Floats
    freedom: float  #: how many numbers `z` has, less one intercept for each response
    slopes: Floats  #: [column, response]
    slope_scale: float  #: the prior standard deviation of a slope that has the highest evidence

    @classmethod
    def of(cls, X: Floats, z: Floats, weight: Floats) -> Regression:
        """If `X` does not predict `z`, the slopes vanish."""
        count, d = weight.sum(), X.shape[1]
        if count <= 1 or min(np.ptp(X, 0).max(), np.ptp(z, 0).max()) == 0:
            return cls(np.zeros((1, d)), np.zeros((1, 1)), 0.0, np.zeros((d, 1)), 1e-6)
        if z.shape[1] > _MOST_RESPONSES:
            z = z @ principal_axes(z, weight, _MOST_RESPONSES, 0).axes
        X, z = ((A - weight @ A / count) * np.sqrt(weight)[:, None] for A in (X, z))
        z = z * np.sqrt(count / np.sum(z**2))
        X, z = np.split(np.linalg.qr(np.hstack([X, z]), "r"), [d], 1)
        power, axes = np.linalg.eigh(X.T @ X)
        along = axes.T @ (X.T @ z)
        ratio = _SIGNAL_TO_NOISE[:, None] * count / power.sum()
        gain = ratio / (1 + ratio * power.clip(0))
        residual = np.maximum(count - gain @ (along**2).sum(1), 1e-12 * count)
        best = np.argmin((count - 1) * np.log(residual) + np.log1p(ratio * power.clip(0)).sum(1))
        freedom = (count - 1) * z.shape[1]
        slope_scale = np.sqrt(ratio[best, 0] * residual[best] / freedom)
        return cls(X, z, float(freedom), axes @ (gain[best, :, None] * along), float(slope_scale))
