"""Rows that share a cluster share a label (Seeger 2002, sections 2.1 and 3.5)."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import affine
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Accepts, Data, Dataset, ModelLike, Static, saved
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.classifiers.on_inputs import InputFeatureModel, InputRows
from ssl_ppl.models.parts.densities.input_density import InputDensity, run_inputs
from ssl_ppl.models.parts.densities.inputs import FittedInputs
from ssl_ppl.models.parts.densities.principal_mixture import PrincipalMixture
from ssl_ppl.models.parts.densities.spheres import Spheres
from ssl_ppl.models.parts.fields import positive

_SAMPLE, _DRAWS = 4000, 16


@saved("model.cluster-kernel")
@dataclass(frozen=True, kw_only=True)
class ClusterKernel(InputFeatureModel):
    """Two rows are alike if plausible mixtures often put them in the same component.

    The default mixtures are spherical, of several sizes and from several starts, which reaches
    modes that one chain would not. Each size has its own strength.

    Args:
        sizes: the numbers of components.
        restarts: how many mixtures there are of each size.
        input_model: instead, any program that ends in `observe_mixture`. Plugged in, the kernel
            is the mean over 16 draws from its posterior. With other `inputs` the program samples
            one mixture, which is by default a `PrincipalMixture`.
        input_method: the back end for that mixture. By default Laplace, or EM for a joint fit.
    """

    sizes: tuple[int, ...] = (2, 4, 8, 16, 32)
    restarts: int = 4
    scaling: Scaling = "auto"
    input_model: ModelLike | None = None
    input_method: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(restarts=self.restarts, sizes=min(self.sizes, default=0))

    @property
    def _mixture(self) -> ModelLike:
        return self.input_model or PrincipalMixture(scaling=self.scaling)

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        return Accepts.of(self._mixture)

    def prepare(self, dataset: Dataset) -> Basis:
        if self.inputs != "plugin":
            density = InputDensity.of(self._mixture, dataset, self.inputs, self.input_method)
            typical = _Memberships.of(_DrawnMixtures(density.fitted.central), dataset.pool)
            return InputRows(density, (typical.mean, typical.spread, typical.state))
        if self.input_model is not None:  # `FittedInputs` caches this fit where that is safe.
            method = self.input_method or "laplace"
            fitted = FittedInputs.of(self.input_model, dataset, method, _DRAWS)
            return _Memberships.of(_DrawnMixtures(fitted), dataset.pool)
        key = ("clusters", tuple(self.sizes), self.restarts, self.scaling)
        return dataset.studied(key, self._of_spheres)

    def _of_spheres(self, pool: Dataset) -> Basis:
        principal, (rows, _) = PCA.of(pool, self.scaling), pool.sample(_SAMPLE)
        return _Memberships.of(Spheres.of(principal, rows, self.sizes, self.restarts), pool)

    def prior(self, data: Data, features: Array, state: Any) -> tuple[Array, Array]:
        if self.inputs != "plugin":
            density, (mean, spread, state) = state
            run = run_inputs(self._mixture, self.inputs, data, density)
            features = (jnp.exp(run.log_responsibilities) - mean) / spread
        count = len(state.value)
        strength = positive("strength", self.strength, 3 / count**0.5, 1.0, data, size=count)
        return features, strength[np.repeat(np.arange(count), state.value)]


@saved("state.memberships")
@dataclass(frozen=True, eq=False)
class _Memberships:
    """Centres responsibilities on the pool, and scales those of each size to variance one."""

    memberships: Basis
    mean: Floats
    spread: Floats
    state: Static[tuple[int, ...]]  #: how many features each size has

    @classmethod
    def of(cls, mixtures: Spheres | _DrawnMixtures, pool: Dataset) -> _Memberships:
        rows, _ = pool.sample(_SAMPLE)
        r, share = mixtures(rows), rows.weight / rows.weight.sum()
        widths = mixtures.widths if isinstance(mixtures, Spheres) else (r.shape[1],)
        group, mean = np.repeat(np.arange(len(widths)), widths), share @ r
        spread = np.sqrt(np.bincount(group, share @ (r - mean) ** 2) + 1e-6)
        return cls(mixtures, mean, spread[group], Static(widths))

    def __call__(self, dataset: Dataset) -> Floats:
        return affine(self.memberships(dataset), 1 / self.spread, self.mean / self.spread)


@saved("state.drawn-clusters")
@dataclass(frozen=True, eq=False)
class _DrawnMixtures:
    """Gives each row's responsibilities under every posterior draw of the user's mixture."""

    fitted: FittedInputs

    def __call__(self, dataset: Dataset) -> Floats:
        return self.fitted.responsibilities(dataset)
