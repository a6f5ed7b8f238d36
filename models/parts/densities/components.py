"""Families of component densities with their priors: the parts that mixtures are made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from scipy import sparse

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.families import FactorNormal
from ssl_ppl.core.geometry.distances import comparable_rows
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import POOL_SAMPLE, Dataset
from ssl_ppl.core.rows.moments import extremes, quantiles
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts.priors import Prior, parameter, proportions
from ssl_ppl.storage.forms import saved

Covariance: TypeAlias = Literal["spherical", "diag", "tied", "full"]
COVARIANCES = ("spherical", "diag", "tied", "full")


class Components(ABC):
    @property
    def suits_any_real_columns(self) -> bool:
        """Whether it is a continuous density with no prior that was written for given columns."""
        return False

    def prepare(self, dataset: Dataset) -> Any:
        """What the default priors need to know of the columns."""
        return dataset.summary

    @abstractmethod
    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        """Sample the parameters of the components along the one axis `each`; give their density."""


@saved("family.gaussian")
@dataclass(frozen=True)
class Gaussian(Components):
    """Normal components.

    Args:
        covariance: one variance a component, one a column, one matrix for all, or one each.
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
        if self.covariance not in COVARIANCES:
            raise ValueError(f"covariance must be one of {COVARIANCES}, not {self.covariance!r}.")
        if self.variance is not None and self.scale is not None:
            raise ValueError("Give a prior for variance or for scale, not for both.")

    @property
    def suits_any_real_columns(self) -> bool:
        return _for_any_columns(self.loc, self.variance, self.scale)

    def prepare(self, dataset: Dataset) -> Any:
        """The columns' moments, and the variances at the default prior's mode."""
        # An inverse Wishart is so skewed that with a higher mode its bulk would cover all classes.
        is_matrix = self.covariance in ("tied", "full")
        narrowing = 2 * dataset.num_features + 3 if is_matrix else 2
        return dataset.summary, cluster_width(dataset) ** 2 / narrowing

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        loc, scale = self.loc_and_scale(data, state, **each)
        if self.covariance in ("tied", "full"):
            return dist.MultivariateNormal(loc, scale_tril=scale)
        return dist.Normal(loc, scale).to_event(1)

    def loc_and_scale(self, data: Data, state: Any, **each: int) -> tuple[Array, Array]:
        loc = self.means(data, state, **each)
        if self.scale is not None:
            return loc, self._spread("scale", self.scale, None, data, state, each)
        root = jnp.linalg.cholesky if self.covariance in ("tied", "full") else jnp.sqrt
        return loc, root(self.variances(data, state, **each))

    def means(self, data: Data, state: Any, **each: int) -> Array:
        (mean, width), _ = state
        default = dist.Normal(mean, 2.5 * width)
        return parameter("loc", self.loc, default, data, **each, feature=len(mean))

    def variances(self, data: Data, state: Any, **each: int) -> Array:
        """The variances `[component, column or 1]`, or the covariance matrices."""
        typical, d = state[1], len(state[1])
        if self.covariance in ("tied", "full"):
            root = jnp.diag(jnp.sqrt((2 * d + 3) * typical))
            default = dist.InverseWishart(d + 2.0, scale_tril=root)
            return self._spread("covariance", self.variance, default, data, state, each)
        typical = typical if self.covariance == "diag" else typical.mean()
        default = dist.InverseGamma(2.0, 3 * typical)
        return self._spread("variance", self.variance, default, data, state, each)

    def _spread(
        self, name: str, prior: Prior, default: Any, data: Data, state: Any, each: dict[str, int]
    ) -> Array:
        d = len(state[1])
        dims = {
            "spherical": each,
            "diag": each | {"feature": d},
            "tied": {"feature": d, "feature2": d},
            "full": each | {"feature": d, "feature2": d},
        }[self.covariance]
        spread = parameter(name, prior, default, data, **dims)
        return spread[:, None] if self.covariance == "spherical" else spread


@saved("family.student-t")
@dataclass(frozen=True)
class StudentT(Components):
    """Heavy-tailed components with independent columns. The other priors are `Gaussian`'s."""

    df: Prior = 4.0
    loc: Prior = None
    variance: Prior = None
    scale: Prior = None

    @property
    def suits_any_real_columns(self) -> bool:
        return _for_any_columns(self.loc, self.variance, self.scale)

    def prepare(self, dataset: Dataset) -> Any:
        return Gaussian().prepare(dataset)

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        gaussian = Gaussian("diag", self.loc, self.variance, self.scale)
        df = parameter("df", self.df, dist.Gamma(2.0, 0.1), data)
        return dist.StudentT(df, *gaussian.loc_and_scale(data, state, **each)).to_event(1)


@saved("family.factor-analyser")
@dataclass(frozen=True)
class FactorAnalyser(Components):
    """Normal components with the covariance `loadings loadings^T + variance`.

    Args:
        rank: how many factors a component has. It is kept below the number of columns.
        noise: "diag" for a variance a column, or "spherical" for probabilistic PCA.
        loc: the prior of the means, as in `Gaussian`.
        loadings: their prior. By default normal, leaning towards the pool's principal axes.
        variance: the prior of the noise variances, as in `Gaussian`.
    """

    rank: int = 4
    noise: Literal["diag", "spherical"] = "diag"
    loc: Prior = None
    loadings: Prior = None
    variance: Prior = None

    def __post_init__(self) -> None:
        if self.noise not in ("diag", "spherical"):
            raise ValueError(f"noise must be 'diag' or 'spherical', not {self.noise!r}.")
        require_counts(rank=self.rank)

    @property
    def suits_any_real_columns(self) -> bool:
        return _for_any_columns(self.loc, self.loadings, self.variance)

    def prepare(self, dataset: Dataset) -> Any:
        rank = max(1, min(self.rank, dataset.num_features - 1))
        return Gaussian().prepare(dataset), _principal_loadings(dataset, rank)

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        gaussian_state, principal = state
        (d, rank), width = principal.shape, gaussian_state[0].scale
        gaussian = Gaussian(self.noise, self.loc, self.variance)
        loc = gaussian.means(data, gaussian_state, **each)
        default = dist.Normal(0.3 * principal, width[:, None] / rank**0.5)
        W = parameter("loadings", self.loadings, default, data, **each, feature=d, factor=rank)
        return FactorNormal(loc, W, gaussian.variances(data, gaussian_state, **each))


@saved("family.multinomial")
@dataclass(frozen=True)
class Multinomial(Components):
    """Counts given their row's total. The default prior adds `smoothing` to every count."""

    probs: Prior = None
    smoothing: float = 1.0

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        d = len(state.mean)
        probs = proportions("probs", self.probs, 1 + self.smoothing, data, **each, feature=d)
        return dist.Multinomial(probs=probs)


@saved("family.bernoulli")
@dataclass(frozen=True)
class Bernoulli(Components):
    """Flags of 0 and 1. The default prior adds two rows at the column's own rate."""

    probs: Prior = None

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        rate = jnp.clip(state.mean, 1e-3, 1 - 1e-3)
        default = dist.Beta(1 + 2 * rate, 3 - 2 * rate)
        probs = parameter("probs", self.probs, default, data, **each, feature=len(rate))
        return dist.Bernoulli(probs=probs).to_event(1)


@saved("family.poisson")
@dataclass(frozen=True)
class Poisson(Components):
    """Independent counts. The default prior is a gamma with its mode at the column's mean."""

    rate: Prior = None

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        default = dist.Gamma(1.5, 0.5 / jnp.maximum(state.mean, 1e-3))
        rate = parameter("rate", self.rate, default, data, **each, feature=len(state.mean))
        return dist.Poisson(rate).to_event(1)


@saved("family.categorical")
@dataclass(frozen=True)
class Categorical(Components):
    """Columns of codes 0, 1, 2, ... A code above those seen in training counts as missing.

    Columns with equally many levels share a site: `probs`, or `probs_<levels>` if they differ.
    """

    probs: Prior = None

    def prepare(self, dataset: Dataset) -> Any:
        X = dataset.X
        top = X.max(0).toarray() if dataset.is_sparse else np.nan_to_num(np.fmax.reduce(X, 0))
        if top.max() >= 10_000:
            raise ValueError(
                f"Category codes must be 0, 1, 2, ... below 10,000; X holds {top.max()}."
            )
        return Static(tuple(max(2, int(code) + 1) for code in top.ravel()))

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        pairs = self.groups(data, state.value, **each)
        return pairs if len(pairs) > 1 else pairs[0][1]

    def groups(self, data: Data, levels: Sequence[int], **each: int) -> list[tuple[list[int], Any]]:
        """The columns that have equally many `levels`, each group with its density."""
        sizes, pairs = sorted(set(levels)), []
        for size in sizes:
            columns = [j for j, count in enumerate(levels) if count == size]
            tag = f"_{size}" if len(sizes) > 1 else ""
            dims = each | {f"feature{tag}": len(columns), f"level{tag}": size}
            probs = proportions(f"probs{tag}", self.probs, 1 + 2 / size, data, **dims)
            pairs.append((columns, dist.Categorical(probs=probs).to_event(1)))
        return pairs


@saved("family.product")
@dataclass(frozen=True)
class Product(Components):
    """Independent groups of columns, as `(columns, components)` pairs.

    The sites of the first group are named `group0.loc` and so on.
    """

    groups: Sequence[tuple[Any, Components | str]] = field(default_factory=list)

    def prepare(self, dataset: Dataset) -> Any:
        groups = tuple(dataset.column_numbers(columns) for columns, _ in self.groups)
        pairs = zip(groups, self.groups, strict=True)
        states = [as_components(part).prepare(dataset.select(own)) for own, (_, part) in pairs]
        return Static(groups), states

    def __call__(self, data: Data, state: Any, **each: int) -> Any:
        groups, pairs = zip(state[0].value, self.groups, state[1], strict=True), []
        for index, (columns, (_, part), own) in enumerate(groups):
            with handlers.scope(prefix=f"group{index}", divider="."):
                pairs.append((columns, as_components(part)(data, own, **each)))
        return pairs


FAMILIES: dict[str, type[Components]] = {
    "gaussian": Gaussian,
    "student-t": StudentT,
    "factor-analyser": FactorAnalyser,
    "multinomial": Multinomial,
    "bernoulli": Bernoulli,
    "categorical": Categorical,
    "poisson": Poisson,
}


def as_components(family: Components | str) -> Components:
    if isinstance(family, Components):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise ValueError(f"family must be one of {list(FAMILIES)} or a part, not {family!r}.")
    return FAMILIES[family]()


def _for_any_columns(*priors: Prior) -> bool:
    """Whether each is the default, or one distribution that every column gets alike."""
    return all(p is None or (isinstance(p, dist.Distribution) and not p.shape()) for p in priors)


def _principal_loadings(dataset: Dataset, rank: int) -> Floats:
    """The principal axes of the standardised columns, each as long as its standard deviation."""
    rows, scale = dataset.sample(POOL_SAMPLE)[0], dataset.summary.scale
    Z = rows.X @ sparse.diags_array(1 / scale) if rows.is_sparse else comparable_rows(rows)
    axes, _, variance = principal_axes(Z, rows.weight, rank, rows.seed)
    return np.pad(scale[:, None] * axes * np.sqrt(variance), [(0, 0), (0, rank - len(variance))])


def cluster_width(dataset: Dataset) -> Floats:
    """How wide a cluster may be in each column: as a rule, the column's standard deviation.

    It is less where gaps or outliers inflate that. It is more where most cells share one value,
    so that components gain little by collapsing onto it.
    """
    scale = dataset.summary.scale
    if dataset.is_sparse:
        return scale
    rows, _ = dataset.sample(2048)
    steps = quantiles(rows.X, rows.weight, (np.arange(16) + 0.5) / 16)
    # The typical gap between these quantiles of a normal is a fifth of its standard deviation.
    gap = np.median(np.diff(steps, axis=0), 0)
    extent = np.ptp(extremes(rows.X), 0)
    # Whole octaves keep the prior from depending on which rows the sample drew.
    octaves = np.round(np.log2(np.clip(6 * gap / scale, 1e-300, 1)))
    return np.where(gap > 0, scale * 2**octaves, np.fmax(scale, extent / 2))
