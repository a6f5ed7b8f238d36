"""The best plane under a fitted joint density (Seeger 2002, section 3.6, eq. 19)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr, logsumexp

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.sites import add_row_terms, observe_labels
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import POOL_SAMPLE, Accepts, Data, Dataset, ModelLike, Values, saved
from ssl_ppl.models.parts.bases.basis import Basis, BasisModel
from ssl_ppl.models.parts.bases.kernels import linear_basis
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.classifiers.balanced import label_matrix
from ssl_ppl.models.parts.classifiers.windows import ClusteredRows, JointDensity
from ssl_ppl.models.parts.densities.input_density import CODED, InputDensity, Inputs, run_inputs
from ssl_ppl.models.parts.densities.principal_mixture import PrincipalMixture
from ssl_ppl.models.parts.fields import Prior, parameter, require_choice, require_positive

_PROBIT = 1.7  # The logistic function of this times z is close to the normal distribution's.


@saved("state.moving-clusters")
class _MovingClusters(NamedTuple):
    """What the program needs to add the clusters itself, at each value of the mixture."""

    windows: JointDensity
    rows: ClusteredRows
    coded: Floats  #: those rows as the input model reads them
    mixture: InputDensity


#: The features, the slopes to start from, and the density on which errors are counted.
type _State = tuple[Basis, Floats, JointDensity | _MovingClusters]


@saved("model.restricted-bayes")
@dataclass(frozen=True, kw_only=True)
class RestrictedBayes(BasisModel):
    """The boundaries are flat, and make the fewest errors under a joint density of all the rows.

    That density has a Gaussian window on each labelled row, and on each cluster of the pool. The
    log density is minus the number of labels times the log of the expected error, which has the
    same minimum as that error and still a slope where it is tiny.

    Args:
        width: the windows' width, in units of the labelled rows' root-mean-square radius. The
            default follows Silverman's rule across the boundary.
        cluster_share: the clusters' share of the density. At zero it is Parzen's estimate from
            the labelled rows.
        num_components: how many clusters there are. The default is eight for each class.
        input_model: instead, any program that ends in `observe_mixture` and reads no extras.
        inputs: "plugin" fixes that mixture at its mode. "averaged" samples its parameters from a
            Gaussian that matches their posterior given the inputs, and "joint" infers them
            together with the planes.
        intercept: the prior of each class's intercept, in the units of `width`.
    """

    width: float | None = None
    cluster_share: float = 0.5
    num_components: int | None = None
    input_model: ModelLike | None = None
    inputs: Inputs = "plugin"
    intercept: Prior = None
    scaling: Scaling = "standard"

    needs_classes = True

    def __post_init__(self) -> None:
        require_positive(width=self.width)
        require_choice(Inputs, inputs=self.inputs)
        if not 0 <= self.cluster_share <= 1:
            raise ValueError(f"cluster_share must be from 0 to 1, not {self.cluster_share}.")
        if self.num_components is not None:
            require_counts(num_components=self.num_components)

    @property
    def _mixture(self) -> ModelLike:
        return self.input_model or PrincipalMixture(num_components=self.num_components, per_class=8)

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        return Accepts(missing_cells=Accepts.of(self._mixture).missing_cells)

    @property
    def pool_rows(self) -> int | None:  # type: ignore[override]
        return None if self.inputs == "joint" else 1  # Otherwise the state stands for the pool.

    def prepare(self, dataset: Dataset) -> _State:
        labelled = dataset.labelled.sample(4 * POOL_SAMPLE)[0]
        if not len(labelled):
            raise ValueError("restricted-bayes needs labelled rows.")
        basis, (sample, _) = linear_basis(dataset, self.scaling), dataset.sample(POOL_SAMPLE)
        Z, mass = basis(labelled), labelled.weight[:, None] * label_matrix(labelled)
        slopes, rows = _ridge(Z, mass, dataset.rng()), ClusteredRows.of(sample, basis)
        spread = np.sqrt(np.var(rows.features @ slopes, 0).sum()) or 1.0
        windows = JointDensity.of(Z, self.width or float(spread * mass.sum() ** -0.2), mass)
        if self.cluster_share == 0:
            return basis, slopes, windows
        mixture = InputDensity.of(self._mixture, dataset, self.inputs)
        if self.inputs == "plugin":
            r = mixture.fitted.responsibilities(sample)
            return basis, slopes, windows.with_clusters(rows, r, self.cluster_share)
        coded = dense(mixture.encode(sample).X)
        return basis, slopes, _MovingClusters(windows, rows, coded, mixture)

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        basis, _, density = state
        if isinstance(density, JointDensity):
            return dataset.with_features(basis(dataset)), density
        coded = {CODED: dense(density.mixture.encode(dataset).X)}
        return dataset.with_features(basis(dataset), **coded), (*density[:3], density.mixture.state)

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        _, slopes, density = state
        own = {} if isinstance(density, JointDensity) else density.mixture.start(self.inputs)
        return {"direction": slopes * slopes.size**0.5, **own}

    def program(self, data: Data) -> None:
        (loc, width, mass), c = self._density(data), data.num_classes
        raw = parameter("direction", None, dist.Normal(), data, basis=data.num_features, class_=c)
        raw = raw - raw.mean(1, keepdims=True)
        length = jnp.sqrt(jnp.sum(raw**2) + 1e-12)
        numpyro.factor("length", raw.size * jnp.log(length))  # Only the direction matters.
        slopes = raw / length
        intercept = parameter("intercept", self.intercept, dist.Normal(), data, class_=c)

        f = loc @ slopes + intercept
        apart = jnp.sqrt(jnp.sum((slopes[:, :, None] - slopes[:, None]) ** 2, 0) + 1e-12)
        overtaken = log_ndtr((f[:, None] - f[:, :, None]) / (width[:, None, None] * apart))
        log_error = logsumexp(overtaken + safe_log((1 - jnp.eye(c)) * mass[:, :, None]))
        add_row_terms("error", -mass.sum() * (log_error - jnp.log(mass.sum())), "loss")

        unit = width @ mass.sum(1) / mass.sum() * apart.sum() / (c * (c - 1))
        logits = _PROBIT * (data.X @ slopes + intercept) / unit
        observe_labels(replace(data, weight=jnp.zeros_like(data.weight)), logits)

    def _density(self, data: Data) -> JointDensity:
        """Give the joint density. Unless the mixture is plugged in, that samples its parameters."""
        if isinstance(data.state, JointDensity):
            return data.state
        windows, rows, coded, state = data.state
        mu = run_inputs(self._mixture, self.inputs, data, state, data.extras[CODED]).free
        # The clusters come from a fixed sample, since a mini-batch would bias them.
        blank, at_mu = data.take(jnp.zeros(len(coded), int)), {**state, "centre": mu, "axes": {}}
        log_r = run_inputs(self._mixture, "plugin", blank, at_mu, coded).log_responsibilities
        return windows.with_clusters(rows, jnp.exp(log_r), self.cluster_share)


def _ridge(Z: Floats, mass: Floats, rng: np.random.Generator) -> Floats:
    """Find starting slopes by ridge regression, as the error is flat far from its minimum."""
    gram = Z.T * mass.sum(1) @ Z + np.eye(Z.shape[1])
    slopes = np.linalg.solve(gram, Z.T @ (mass - mass.mean(1, keepdims=True)))
    slopes += 1e-6 * rng.normal(size=slopes.shape)
    return slopes / np.linalg.norm(slopes)
