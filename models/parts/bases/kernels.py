"""Features that span the whole pool, for classifiers that unlabelled rows can move."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts.bases.basis import Basis, Embedding
from ssl_ppl.models.parts.bases.landmarks import LANDMARKS, RadialBasis, choose_landmarks
from ssl_ppl.models.parts.bases.scaling import PCA, Scaler, Scaling
from ssl_ppl.storage.forms import saved

Kernel: TypeAlias = Literal["linear", "rbf"]


def kernel_basis(
    dataset: Dataset, kernel: Kernel, scaling: Scaling, length_scale: float = 1.0
) -> Basis:
    """Features whose inner products are the kernel. Long rows shrink to principal components."""
    if kernel not in ("linear", "rbf"):
        raise ValueError(f"kernel must be 'linear' or 'rbf', not {kernel!r}.")
    scaler = Scaler.of(dataset, scaling)
    is_long = scaler.is_text or dataset.num_features > LANDMARKS
    embed = PCA.of(dataset, scaling) if is_long else scaler
    if kernel == "linear":
        return Rescaled.of(dataset, embed)
    require_at_least(1e-6, length_scale=length_scale)
    rows, _ = dataset.sample(LANDMARKS)  # The landmarks come from the labels and the pool alike.
    return RadialBasis.of(rows.without_labels(), embed).with_length_scale(length_scale)


@saved("state.rescaled")
@dataclass(frozen=True, eq=False)
class Rescaled:
    """Gives the vectors a total variance of one on the pool. Sparse ones stay sparse."""

    embed: Embedding
    gain: float
    state = None

    @classmethod
    def of(cls, dataset: Dataset, embed: Embedding) -> "Rescaled":
        return cls(embed, choose_landmarks(dataset.without_labels(), embed)[2] ** -0.5)

    def __call__(self, dataset: Dataset) -> Matrix:
        return self.embed(dataset) * self.gain
