"""Linear and RBF features from the labelled rows alone, for any vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.families.multivariate import invert_lower
from ssl_ppl.core.geometry.distances import inner_products, squared_distances, squared_norms
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import LEAST_ROWS, padded_size
from ssl_ppl.storage.forms import saved

LANDMARKS = 512
_FAR = 1e30

Embedding = Callable[[Dataset], Matrix]


def _landmarks(dataset: Dataset, embed: Embedding) -> tuple[Matrix, Floats, float]:
    """A bounded set of labelled rows, their shares of the weight, and their total variance."""
    labelled = np.flatnonzero(dataset.y >= 0)
    rows, _ = (dataset[labelled] if len(labelled) else dataset).sample(LANDMARKS)
    Z, share = embed(rows), rows.weight / rows.weight.sum()
    mean = share @ Z
    variance = float(share @ squared_norms(Z) - mean @ mean)
    return Z, share, variance if variance > 1e-12 * (mean @ mean) else 1.0


@saved("state.linear-basis")
@dataclass(frozen=True, eq=False)
class LinearBasis:
    """Vectors centred on the labelled rows, with total variance one there.

    Long or sparse vectors are projected on the span of the landmarks, which holds the mode.
    """

    embed: Embedding
    landmarks: Matrix | None
    projection: Floats
    offset: Floats
    state = None

    @classmethod
    def of(cls, dataset: Dataset, embed: Embedding) -> "LinearBasis":
        Z, share, variance = _landmarks(dataset, embed)
        if not sparse.issparse(Z) and Z.shape[1] <= LANDMARKS:
            return cls(embed, None, np.array(variance**-0.5), share @ Z / variance**0.5)
        gram = inner_products(Z, Z)
        values, vectors = np.linalg.eigh(gram)
        gain = (
            np.where(values > 1e-10 * values[-1], np.maximum(values * variance, 1e-300), np.inf)
            ** -0.5
        )
        width = padded_size(max(len(gram), LEAST_ROWS))
        projection = np.pad(vectors * gain, ((0, 0), (0, width - len(gram))))
        return cls(embed, Z, projection, share @ gram @ projection)

    def __call__(self, dataset: Dataset) -> Floats:
        if self.landmarks is None:
            return self.embed(dataset) * self.projection - self.offset
        return inner_products(self.embed(dataset), self.landmarks) @ self.projection - self.offset


@saved("state.radial-basis")
@dataclass(frozen=True, eq=False)
class RadialBasis:
    """Squared distances to the landmarks, in units of their total variance."""

    embed: Embedding
    landmarks: Matrix
    variance: float
    least_width: int = LEAST_ROWS

    @classmethod
    def of(cls, dataset: Dataset, embed: Embedding) -> "RadialBasis":
        Z, _, variance = _landmarks(dataset, embed)
        return cls(embed, Z, variance)

    @property
    def state(self) -> Floats:
        """The distances among the landmarks. Padding is far from everything but itself."""
        among = self._distances(self.landmarks)
        among = np.pad(among, ((0, among.shape[1] - len(among)), (0, 0)), constant_values=_FAR)
        return among * (1 - np.eye(len(among)))

    def __call__(self, dataset: Dataset) -> Floats:
        return self._distances(self.embed(dataset))

    def _distances(self, Z: Matrix) -> Floats:
        count = self.landmarks.shape[0]
        distances = np.full((Z.shape[0], padded_size(max(count, self.least_width))), _FAR)
        np.divide(squared_distances(Z, self.landmarks), self.variance, out=distances[:, :count])
        return distances


def radial_features(distances: Array, among: Any, length_scale: Array) -> Array:
    """Features whose inner products are `exp(-d^2 / (2 length_scale^2))` at the landmarks."""
    rate = -0.5 / length_scale**2
    root = jnp.linalg.cholesky(jnp.exp(rate * among) + 1e-5 * jnp.eye(len(among)))
    return jnp.exp(rate * distances) @ invert_lower(root).T
