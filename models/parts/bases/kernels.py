"""Features that span the whole pool, for classifiers that unlabelled rows can move."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.landmarks import LANDMARKS, Embedding, RadialBasis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaler, Scaling
from ssl_ppl.storage.forms import saved

Kernel: TypeAlias = Literal["linear", "rbf"]

_FAINT = 1e-3  # An eigenvalue of the landmarks' kernel matrix below this is dropped.


def kernel_basis(
    dataset: Dataset, kernel: Kernel, scaling: Scaling, length_scale: float = 1.0
) -> Basis:
    """Features whose inner products are the kernel. Long rows shrink to principal components."""
    if kernel not in ("linear", "rbf"):
        raise ValueError(f"kernel must be 'linear' or 'rbf', not {kernel!r}.")
    space = Scaler.of(dataset, scaling)
    is_long = space.is_text or dataset.num_features > LANDMARKS
    embed = PCA.of(dataset, scaling) if is_long else space
    if kernel == "linear":
        return Rescaled.of(dataset, embed)
    return Nystroem.of(dataset, embed, length_scale)


@saved("state.rescaled")
@dataclass(frozen=True, eq=False)
class Rescaled:
    """Vectors with a total variance of one on the pool. Sparse ones stay sparse."""

    embed: Embedding
    gain: float
    state = None

    @classmethod
    def of(cls, dataset: Dataset, embed: Embedding) -> "Rescaled":
        return cls(embed, RadialBasis.of(dataset.without_labels(), embed).variance ** -0.5)

    def __call__(self, dataset: Dataset) -> Matrix:
        return self.embed(dataset) * self.gain


@saved("state.nystroem")
@dataclass(frozen=True, eq=False)
class Nystroem:
    """The principal components of an RBF kernel, from landmarks among the labels and the pool."""

    distances: RadialBasis
    length_scale: float  #: in units of the pool's root-mean-square radius
    projection: Floats
    state = None

    @classmethod
    def of(cls, dataset: Dataset, embed: Embedding, length_scale: float) -> "Nystroem":
        require_at_least(1e-6, length_scale=length_scale)
        rows, _ = dataset.sample(LANDMARKS)
        distances = RadialBasis.of(rows.without_labels(), embed)
        gram = np.exp(-distances(rows)[:, : len(rows)] / (2 * length_scale**2))
        values, vectors = np.linalg.eigh(gram)
        projection = vectors[:, values > _FAINT] / np.sqrt(values[values > _FAINT])
        padding = padded_size(projection.shape[1]) - projection.shape[1]
        return cls(distances, length_scale, np.pad(projection, ((0, 0), (0, padding))))

    def __call__(self, dataset: Dataset) -> Floats:
        exponents = self.distances(dataset)[:, : len(self.projection)]
        exponents *= -0.5 / self.length_scale**2
        return np.exp(exponents, out=exponents) @ self.projection
