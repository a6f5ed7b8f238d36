"""The Fisher kernel of any model of the inputs (Seeger 2002, section 3.5, eq. 16 and 17)."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import run_free
from ssl_ppl.models.parts import Accepts, Data, Dataset, ModelLike, Values, saved
from ssl_ppl.models.parts.bases.kernels import LinearBasis, RadialBasis, radial_features
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.densities.inputs import FittedInputs, studied_with
from ssl_ppl.models.parts.densities.mixture import MixtureDensity
from ssl_ppl.models.parts.fields import Prior, positive, require_choice

type Form = Literal["linear", "exponential"]

_SAMPLE, _DIRECTIONS = 4096, 512


@saved("model.fisher-kernel")
@dataclass(frozen=True)
class FisherKernel(FeatureModel):
    """Two rows are alike if they would pull the input model's parameters the same way.

    Args:
        input_model: a program that ends in `observe_mixture` or `observe_inputs`, such as
            `HiddenMarkov()`. It is fitted to the pool by EM or MAP.
        form: "linear" is the kernel of eq. 16. "exponential" is an RBF kernel in its distance.
        length_scale: the prior of the exponential form's length scale.
    """

    input_model: ModelLike = MixtureDensity(num_components=4, covariance="spherical")
    form: Form = "linear"
    length_scale: Prior = None

    def __post_init__(self) -> None:
        require_choice(Form, form=self.form)

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        return Accepts.of(self.input_model)

    def prepare(self, dataset: Dataset) -> LinearBasis | RadialBasis:
        def study(model: ModelLike, pool: Dataset) -> FisherScores:
            return FisherScores.of(FittedInputs.of(model, pool, "auto"), pool)

        scores = studied_with(self.input_model, dataset, "fisher scores", study)
        return (LinearBasis if self.form == "linear" else RadialBasis).of(dataset, scores)

    def prior(self, data: Data, features: Array, state: Array) -> tuple[Array, Array]:
        strength = positive("strength", self.strength, 10.0, 0.7, data)
        if self.form == "linear":
            return features, strength
        length_scale = positive("length_scale", self.length_scale, 1.0, 0.5, data)
        return radial_features(features, state, length_scale), strength


@saved("state.fisher-scores")
@dataclass(frozen=True, eq=False)
class FisherScores:
    """Gives each row's score `d log p(x | mu) / d mu` along some directions of `mu`."""

    fitted: FittedInputs
    directions: Floats  #: [direction, parameter], in unconstrained coordinates

    @classmethod
    def of(cls, fitted: FittedInputs, dataset: Dataset) -> FisherScores:
        """Choose directions that whiten the scores by the pool's own Fisher matrix.

        With over 512 parameters, they lie in a random subspace of that size.
        """
        size = sum(x[0].size for x in fitted.free.values())
        rng, (rows, _) = dataset.rng(), dataset.sample(_SAMPLE)
        start = np.eye(size) if size <= _DIRECTIONS else rng.normal(size=(_DIRECTIONS, size))
        scores = cls(fitted, start)(rows)
        unit = np.sqrt(np.average(scores**2, 0, rows.weight))
        unit = np.where(unit > 1e-12 * unit.max(), unit, np.inf)
        axes, _, variance = principal_axes(scores / unit, rows.weight, _DIRECTIONS, rows.seed)
        return cls(fitted, (axes / np.sqrt(variance + 1e-6) / unit[:, None]).T @ start)

    def __call__(self, dataset: Dataset) -> Floats:
        mode = {name: x[0] for name, x in self.fitted.free.items()}
        return self.fitted.features(_scores, dataset, mode, self.directions)


@partial(jax.jit, static_argnums=0)
def _scores(program: Program, data: Data, mode: Values, directions: Array) -> Array:
    """Differentiate each row's log density at the `mode`, along each of the `directions`."""
    vector, unravel = ravel_pytree(mode)

    def log_density(vector: Array) -> Array:
        return run_free(program.model, data, unravel(vector), {})[0].observation.input_log_probs()

    return lax.map(jax.linearize(log_density, vector)[1], directions).T
