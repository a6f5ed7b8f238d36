"""The families of component densities for real columns: Gaussians and their relatives."""

from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import sparse

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.families import FactorNormal
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.geometry.distances import comparable_rows
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.rows.moments import ColumnSummary, extremes, quantiles
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, saved
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.fields import Prior, parameter, require_choice

type Covariance = Literal["spherical", "diag", "shared", "tied", "full"]
type Noise = Literal["shared", "diag", "spherical"]
#: The columns' summary, and each column's variance at the mode of the default prior.
type GaussianState = tuple[ColumnSummary, Floats]
#: The same, and the principal axes `[column, factor]` towards which the loadings lean.
type FactorState = tuple[GaussianState, Floats]


@saved("family.gaussian")
@dataclass(frozen=True)
class Gaussian(Components):
    """Normal components.

    Args:
        covariance: a component has one variance ("spherical"), one for each column ("diag") or a
            matrix ("full"). Or all have the same variance in each column ("shared"), or the same
            matrix ("tied").
        loc: the prior of the means. By default normal, 2.5 times as wide as the column.
        variance: the prior of the variances or covariance matrices. By default inverse gamma
            with its mode at half of the column's variance, or inverse Wishart with its mean at all
            of it.
        scale: instead of `variance`, a prior of its square root or Cholesky factor.
    """

    covariance: Covariance = "diag"
    loc: Prior = None
    variance: Prior = None
    scale: Prior = None

    def __post_init__(self) -> None:
        require_choice(Covariance, covariance=self.covariance)
        if self.variance is not None and self.scale is not None:
            raise ValueError("Give a prior for variance or for scale, not for both.")

    @property
    def _is_matrix(self) -> bool:
        return self.covariance in ("tied", "full")

    def prepare(self, dataset: Dataset) -> GaussianState:
        # An inverse Wishart is so skewed that with a higher mode its bulk would cover all classes.
        narrowing = 2 * dataset.num_features + 3 if self._is_matrix else 2
        return dataset.summary, _cluster_width(dataset) ** 2 / narrowing

    def __call__(self, data: Data, state: GaussianState, **each: int) -> ComponentsLike:
        loc, scale = self.loc_and_scale(data, state, **each)
        if self._is_matrix:
            return dist.MultivariateNormal(loc, scale_tril=scale)
        return dist.Normal(loc, scale).to_event(1)

    def loc_and_scale(self, data: Data, state: GaussianState, **each: int) -> tuple[Array, Array]:
        """Sample the means, and the standard deviations or the Cholesky factors."""
        loc, spread = self.means(data, state, **each), self.spreads(data, state, **each)
        root = jnp.linalg.cholesky if self._is_matrix else jnp.sqrt
        return loc, root(spread) if self.scale is None else spread

    def means(self, data: Data, state: GaussianState, **each: int) -> Array:
        """Sample the means, as `[component, column]`."""
        (mean, width), _ = state
        default = dist.Normal(mean, 2.5 * width)
        return parameter("loc", self.loc, default, data, **each, feature=len(mean))

    def spreads(self, data: Data, state: GaussianState, **each: int) -> Array:
        """Sample the variances or covariance matrices or, if `scale` is given, their roots."""
        mode, d = state[1], len(state[1])
        if self._is_matrix:
            name, dims = "covariance", {"feature": d, "feature2": d}
            root = jnp.diag(jnp.sqrt((2 * d + 3) * mode))
            default = dist.InverseWishart(d + 2.0, scale_tril=root)
        elif self.covariance != "spherical":
            name, dims, default = "variance", {"feature": d}, dist.InverseGamma(2.0, 3 * mode)
        else:
            name, dims, default = "variance", {}, dist.InverseGamma(2.0, 3 * mode.mean())
        dims = dims if self.covariance in ("shared", "tied") else each | dims
        name, prior = (name, self.variance) if self.scale is None else ("scale", self.scale)
        spread = parameter(name, prior, default if self.scale is None else None, data, **dims)
        return spread[:, None] if self.covariance == "spherical" else spread


@saved("family.student-t")
@dataclass(frozen=True)
class StudentT(Components):
    """Heavy-tailed components with independent columns. The other priors are `Gaussian`'s."""

    df: Prior = 4.0
    loc: Prior = None
    variance: Prior = None
    scale: Prior = None

    def prepare(self, dataset: Dataset) -> GaussianState:
        return Gaussian().prepare(dataset)

    def __call__(self, data: Data, state: GaussianState, **each: int) -> ComponentsLike:
        gaussian = Gaussian("diag", self.loc, self.variance, self.scale)
        df = parameter("df", self.df, dist.Gamma(2.0, 0.1), data)
        return dist.StudentT(df, *gaussian.loc_and_scale(data, state, **each)).to_event(1)


@saved("family.factor-analyser")
@dataclass(frozen=True)
class FactorAnalyser(Components):
    """Normal components with the covariance `loadings loadings^T + variance`.

    Args:
        rank: how many factors a component has. It is kept below the number of columns.
        noise: its variances are "shared", "diag" or "spherical" (probabilistic PCA), as in
            `Gaussian`. With "diag", the largest component shrinks furthest onto a column that is
            mostly one value, and many such columns win it the whole pool.
        loc: the prior of the means, as in `Gaussian`.
        loadings: their prior. By default it is normal, and leans towards the pool's principal axes.
        variance: the prior of the noise variances, as in `Gaussian`.
    """

    rank: int = 4
    noise: Noise = "shared"
    loc: Prior = None
    loadings: Prior = None
    variance: Prior = None

    def __post_init__(self) -> None:
        require_choice(Noise, noise=self.noise)
        require_counts(rank=self.rank)

    def prepare(self, dataset: Dataset) -> FactorState:
        """Also find the pool's principal axes, each as long as its standard deviation."""
        rank = max(1, min(self.rank, dataset.num_features - 1))
        rows, scale = dataset.sample(POOL_SAMPLE)[0], dataset.summary.scale
        Z = rows.X @ sparse.diags_array(1 / scale) if rows.is_sparse else comparable_rows(rows)
        axes, _, variance = principal_axes(Z, rows.weight, rank, rows.seed)
        principal = scale[:, None] * axes * np.sqrt(variance)
        return Gaussian().prepare(dataset), np.pad(principal, [(0, 0), (0, rank - len(variance))])

    def __call__(self, data: Data, state: FactorState, **each: int) -> ComponentsLike:
        gaussian_state, principal = state
        (d, rank), width = principal.shape, gaussian_state[0].scale
        gaussian = Gaussian(self.noise, self.loc, self.variance)
        loc = gaussian.means(data, gaussian_state, **each)
        default = dist.Normal(0.3 * principal, width[:, None] / rank**0.5)
        W = parameter("loadings", self.loadings, default, data, **each, feature=d, factor=rank)
        return FactorNormal(loc, W, gaussian.spreads(data, gaussian_state, **each))


def suits_any_real_columns(family: Components) -> bool:
    """Whether the family is continuous, and none of its priors was written for given columns."""
    if not isinstance(family, Gaussian | StudentT | FactorAnalyser):
        return False
    third = family.loadings if isinstance(family, FactorAnalyser) else family.scale
    given = [prior for prior in (family.loc, family.variance, third) if prior is not None]
    return all(isinstance(prior, dist.Distribution) and not prior.shape() for prior in given)


def _cluster_width(dataset: Dataset) -> Floats:
    """Find how wide a cluster may be in each column. As a rule, that is its standard deviation.

    It is less where gaps or outliers inflate that. It is more where most cells share one value,
    so that components gain little by collapsing onto it.
    """
    scale = dataset.summary.scale
    if dataset.is_sparse:
        return scale
    rows, _ = dataset.sample(POOL_SAMPLE)
    steps = quantiles(rows.X, rows.weight, (np.arange(16) + 0.5) / 16)
    # The typical gap between these quantiles of a normal is a fifth of its standard deviation.
    gap = np.median(np.diff(steps, axis=0), 0)
    extent = np.ptp(extremes(rows.X), 0)
    # Whole octaves keep the prior from depending on which rows the sample drew.
    octaves = np.round(np.log2(np.clip(6 * gap / scale, 1e-300, 1)))
    return np.where(gap > 0, scale * 2**octaves, np.fmax(scale, extent / 2))
