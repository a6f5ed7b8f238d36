"""A mixture of generative topographic maps (Seeger 2002, section 2.1, after Bishop et al.)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.geometry.k_means import group_means
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Values, saved
from ssl_ppl.models.parts.bases.graphs import chart, connected_classes
from ssl_ppl.models.parts.bases.scaling import PCA, Scaler, Scaling
from ssl_ppl.models.parts.bases.words import is_text
from ssl_ppl.models.parts.densities.idle_columns import without_idle_categories
from ssl_ppl.models.parts.fields import (
    Prior,
    parameter,
    proportions,
    require_choice,
    require_positive,
    scaled_normal,
)

_START_ROWS, _START_AXES, _MOST_COLUMNS = 1500, 32, 512
_OWN_CLASS = 4.0  # These are the log odds of a map's own class, until the labels say otherwise.

#: Each column's unit, the starting values, and any change of the columns that comes first.
type _State = tuple[Floats, dict[str, Floats], PCA | Scaler | None]

type LatentDim = Literal[1, 2]


@saved("model.gtm-mixture")
@dataclass(frozen=True, kw_only=True)
class GTMMixture(Model):
    """Each class lies near a smooth curve or sheet, or near a few of them.

    A map carries a regular grid into the space of the rows, and each node is a spherical Gaussian.
    A map sets out with one class, and the labels may give stretches of it to others.

    Args:
        latent_dim: 1 for curves, or 2 for sheets.
        maps_per_class: how many maps a class has.
        grid_size: nodes along each side of a grid; by default 48 for curves and 10 for sheets.
        length_scale: how far along a side a map stays nearly straight, as a share of that side.
            The default is 0.15 for curves and 0.3 for sheets.
        scaling: the units of the columns in which the noise is spherical.
        weights: the prior of the maps' shares, or their known values.
        variance: the prior of each map's noise variance, in those units.
        variation: how far the logits of the classes vary along a map, or the prior of that scale.
        pure: whether each map holds its own class alone, whatever the labels say.
    """

    latent_dim: LatentDim = 1
    maps_per_class: int = 1
    grid_size: int | None = None
    length_scale: float | None = None
    scaling: Scaling = "auto"
    weights: Prior = None
    variance: Prior = None
    variation: Prior = None
    pure: bool = False

    needs_classes = True
    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        require_choice(LatentDim, latent_dim=self.latent_dim)
        if self.maps_per_class < 1 or self._side < 2:
            raise ValueError("maps_per_class must be at least 1, and grid_size at least 2.")
        require_positive(length_scale=self.length_scale)

    def prepare(self, dataset: Dataset) -> _State:
        change = self._change_of_columns(dataset)
        dataset, scaling = _changed(dataset, change), "raw" if change else self.scaling
        scaler, (rows, _) = Scaler.of(dataset, scaling), dataset.sample(_START_ROWS)
        (mean, scale), unit, points = dataset.summary, 1 / scaler.factor, scaler(rows)
        points = points @ principal_axes(points, rows.weight, _START_AXES, rows.seed)[0]
        node = self._place(points, connected_classes(points, rows), len(dataset.classes))
        X = np.where(np.isnan(rows.X), mean, rows.X) if rows.has_missing else rows.X
        scaled = X @ sparse.diags_array(1 / unit)
        return unit, self._regress(scaled, rows, node, mean / unit, scale / unit), change

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        return _changed(dataset, state[2]), state[0]

    def decode(self, X: Floats, state: _State) -> Floats:
        return state[2].undo(X) if isinstance(state[2], Scaler) else X

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        priors = {"weights": self.weights, "variance": self.variance}
        unset = {name for name, prior in priors.items() if not (prior is None or callable(prior))}
        return {name: value for name, value in state[1].items() if name not in unset}

    def options(self, method: str) -> Mapping[str, object]:
        return {"tol": 1e-4} if method == "em" else {}  # Nodes go on sliding along a settled map.

    def program(self, data: Data) -> None:
        (mean, scale), unit, basis = data.summary, data.state, self._basis
        m, d, (nodes, size) = self.maps_per_class * data.num_classes, len(mean), basis.shape
        weights = proportions("weights", self.weights, 2.0, data, map=m)
        maps = parameter("maps", None, dist.Normal(), data, map=m, basis=size, feature=d)
        default = dist.InverseGamma(1.0, _noise_rate(scale / unit))
        variance = parameter("variance", self.variance, default, data, map=m)
        loc = mean + scale * (basis @ maps).reshape(-1, d)
        noise = jnp.repeat(jnp.sqrt(variance), nodes)[:, None] * unit
        components = dist.Normal(loc, noise).to_event(1)
        observe_mixture(data, jnp.repeat(weights / nodes, nodes), components, self._table(data))

    def _table(self, data: Data) -> Array | Floats:
        """Sample `P(t | node)`, whose logits are as smooth along a map as the map itself."""
        basis, c, m = self._basis, data.num_classes, self.maps_per_class * data.num_classes
        own = np.repeat(np.eye(c), self.maps_per_class * len(basis), 0)
        if self.pure:
            return own
        dims = {"map": m, "basis": basis.shape[1], "class_": c}
        logits = scaled_normal("logits", "variation", self.variation, 3.0, data, **dims)
        lead = _OWN_CLASS + np.log(max(c - 1, 1))
        return jax.nn.softmax(lead * own + (basis @ logits).reshape(-1, c))

    def _change_of_columns(self, dataset: Dataset) -> PCA | Scaler | None:
        """Shrink long or noisy rows to principal components, or pull in skewed columns' tails."""
        cleaned = without_idle_categories(dataset)
        if cleaned is not dataset or is_text(dataset) or dataset.num_features > _MOST_COLUMNS:
            return PCA.of(cleaned, self.scaling, _START_AXES)
        scaler = Scaler.of(dataset, self.scaling)
        return None if scaler.tails is None else scaler

    @property
    def _side(self) -> int:
        return {1: 48, 2: 10}[self.latent_dim] if self.grid_size is None else self.grid_size

    @property
    def _basis(self) -> Floats:
        """The basis `[node, function]` in which standard normal weights give a Gaussian process."""
        t = np.linspace(0, 1, self._side) / (self.length_scale or 0.15 * self.latent_dim)
        values, vectors = np.linalg.eigh(np.exp(-((t[:, None] - t) ** 2) / 2))
        functions = vectors * np.sqrt(np.maximum(values, 0)) * np.copysign(1, vectors[0])
        basis = reduce(np.kron, [functions[:, ::-1]] * self.latent_dim)
        power = squared_norms(basis.T)
        return basis[:, power > 1e-4 * power.max()]

    def _place(self, points: Floats, classes: Indices, num_classes: int) -> Indices:
        """Choose each row's starting node. A class with several maps is cut across its length."""
        node = np.zeros(len(points), int)
        shape = num_classes, self.maps_per_class, *(self._side,) * self.latent_dim
        for t in np.unique(classes):
            rows = np.flatnonzero(classes == t)
            order = np.argsort(chart(points[rows], 1)[:, 0]) if self.maps_per_class > 1 else ...
            for index, own in enumerate(np.array_split(rows[order], self.maps_per_class)):
                if len(own):
                    cells = (self._side * chart(points[own], self.latent_dim)).astype(int)
                    node[own] = np.ravel_multi_index((t, index, *cells.T), shape)
        return node

    def _regress(
        self, X: Matrix, rows: Dataset, node: Indices, mean: Floats, scale: Floats
    ) -> dict[str, Floats]:
        """Fit smooth maps through the mean row of each node, and the noise about them."""
        basis, m = self._basis, self.maps_per_class * len(rows.classes)
        means, mass = group_means(X, rows.weight, node, m * len(basis))
        mass, means = mass.reshape(m, -1, 1), means.reshape(m, len(basis), -1)
        normal = basis.T @ (mass * basis) + 0.05 * np.eye(basis.shape[1])
        maps = np.linalg.solve(normal, basis.T @ (mass * (means - mean) / scale))
        loc, count = mean + scale * (basis @ maps), mass.sum((1, 2))
        squares = np.bincount(node // len(basis), rows.weight * squared_norms(X), m)
        squares = np.maximum(squares + (mass * loc * (loc - 2 * means)).sum((1, 2)), 0)
        variance = (_noise_rate(scale) + squares / 2) / (2 + count * len(mean) / 2)
        start = {"weights": (count + 1) / (count + 1).sum(), "maps": maps, "variance": variance}
        logits = np.zeros((m, basis.shape[1], len(rows.classes)))
        return start | {"logits": logits}


def _changed(dataset: Dataset, change: PCA | Scaler | None) -> Dataset:
    if change is None:
        return dataset
    X = change(dataset)
    if isinstance(change, Scaler) and dataset.has_missing:  # The mixture leaves those cells out.
        X = np.where(np.isnan(dataset.X), np.nan, X)
    return dataset.with_features(X)


def _noise_rate(scale: Matrix) -> Matrix:
    """Give the noise's inverse gamma prior a mode at a twentieth of the columns' mean variance."""
    return (scale**2).mean() / 10
