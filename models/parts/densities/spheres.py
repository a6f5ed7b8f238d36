"""Many spherical Gaussian mixtures of the inputs, which EM fits side by side in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.geometry.k_means import lloyd
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.rowwise import namespace, rowwise, softmax
from ssl_ppl.inference.em.mixture_loop import iterate
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.scaling import PCA

_K_MEANS_STEPS, _EM_STEPS = 2, 15
_TEMPERATURE = 3.0  # Spherical clusters are a rough model, and too sure of their borders.


@saved("state.spheres")
@dataclass(frozen=True, eq=False)
class Spheres:
    """Gives each row's responsibilities under mixtures of its principal scores.

    A mixture's components share one variance, so the log odds between them are linear in the row.
    """

    principal: PCA
    limits: Floats  #: the range to which scores are clipped, so that no wild row sets a variance
    slopes: list[Floats]  #: [restart, component, score] for each size, with the intercept last

    @classmethod
    def of(cls, principal: PCA, rows: Dataset, sizes: Sequence[int], restarts: int) -> Spheres:
        """Fit `restarts` mixtures of each size, from k-means on random rows."""
        scores = principal.for_clustering(rows)
        limits = np.quantile(scores, [0.001, 0.999], axis=0, method="nearest")
        unit = np.sqrt(principal.variance.mean())  # In this unit float32 suits any table.
        points = rows.with_features((np.clip(scores, *limits) / unit).astype(np.float32))
        weights, loc, variance = _fit(points, np.repeat(sizes, restarts))
        intercept = np.log(weights) - squared_norms(loc) / (2 * variance)
        slopes = np.column_stack([loc / (unit * variance[:, None]), intercept]).astype(np.float32)
        return cls(principal, limits, _by_size(slopes, sizes, restarts))

    @property
    def widths(self) -> tuple[int, ...]:
        """How many responsibilities the mixtures of each size give together."""
        return tuple(own[..., 0].size for own in self.slopes)

    def __call__(self, dataset: Dataset) -> Floats:
        return _responsibilities(self.principal.for_clustering(dataset), self.limits, self.slopes)


def _program(data: Data) -> None:
    """Declare all the mixtures' components as one mixture. `data.state` has their variances."""
    count = len(data.state)
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(count, 2.0)))
    loc = numpyro.sample("loc", dist.Normal(0.0, 100.0).expand([count, data.num_features]))
    observe_mixture(data, weights, dist.Normal(loc, jnp.sqrt(data.state)[:, None]).to_event(1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _WithinEachMixture:
    """An E-step that shares each row out once in every mixture, so that they do not compete."""

    mixture: Indices  #: the number of the mixture to which each component belongs
    members: Indices  #: [mixture, place]: its components, repeated to fill the places

    @classmethod
    def of(cls, sizes: Indices) -> _WithinEachMixture:
        places = (np.cumsum(sizes) - sizes)[:, None] + np.arange(sizes.max()) % sizes[:, None]
        return cls(np.repeat(np.arange(len(sizes)), sizes), places)

    def __call__(
        self, logits: Float[Array, "component row"], labels: Data, index: Array
    ) -> tuple[Float[Array, " row"], Float[Array, "component row"]]:
        top = logits[self.members].max(1)
        odds = jnp.exp(logits - top[self.mixture])
        total = jax.nn.one_hot(self.mixture, len(top), dtype=odds.dtype).T @ odds
        log_likelihood = labels.weight * (top + jnp.log(total)).sum(0)
        return log_likelihood, odds * (labels.weight / total)[self.mixture]


def _fit(points: Dataset, sizes: Indices) -> tuple[Floats, Floats, Floats]:
    """Fit each component's weight and mean by EM. Its variance stays as k-means left it."""
    X, weight, rng = points.X, points.weight, points.rng()
    total = weight @ squared_norms(X) + 1e-20
    starts = []
    for size in sizes:
        seeds = X[rng.choice(len(X), size, replace=len(X) < size)]
        cluster, centres = lloyd(X, weight, seeds, _K_MEANS_STEPS)
        mass = np.bincount(cluster, weight, size)
        within = max(total - mass @ squared_norms(centres), 1e-4 * total)
        starts.append((mass + 1, centres, np.full(size, within / (weight.sum() * X.shape[1]))))
    mass, loc, variance = (np.concatenate(own, dtype=float) for own in zip(*starts, strict=True))
    with full_precision():
        data = replace(Data.pack(points, points.summary, np.float32, variance), own_centres=False)
        start, e_step = {"weights": mass / mass.sum(), "loc": loc}, _WithinEachMixture.of(sizes)
        found = iterate(Program.of(_program, data), data, start, e_step, _EM_STEPS)
    return found["weights"], found["loc"], variance


def _by_size(rows: Matrix, sizes: Sequence[int], restarts: int) -> list[Matrix]:
    """Split `[component, ...]` into one `[restart, component, ...]` for each size."""
    ends = accumulate(restarts * size for size in sizes)
    pairs = zip(sizes, ends, strict=True)
    return [rows[end - restarts * k : end].reshape(restarts, k, -1) for k, end in pairs]


@rowwise(batch=128)
def _responsibilities(scores: Floats, limits: Floats, slopes: list[Floats]) -> Floats:
    xp = namespace(scores)
    points = xp.clip(scores, *limits).astype(np.float32).T
    flat = xp.vstack([own.reshape(-1, own.shape[2]) for own in slopes]) / _TEMPERATURE
    logits = flat[:, :-1] @ points + flat[:, -1:]
    groups = _by_size(logits, [own.shape[1] for own in slopes], len(slopes[0]))
    return xp.vstack([softmax(own, 1).reshape(-1, len(scores)) for own in groups]).T
