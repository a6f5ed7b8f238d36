"""Experts under a diagnostic gate, trained on the labels alone (Seeger 2002, section 5.2)."""

from dataclasses import dataclass

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.geometry.k_means import clustered
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.kernels import LinearBasis, labelled_or_all, linear_basis
from ssl_ppl.models.parts.classifiers.experts import ExpertModel, observe_experts
from ssl_ppl.models.parts.fields import Prior


@saved("model.mixture-of-experts")
@dataclass(frozen=True, kw_only=True)
class MixtureOfExperts(ExpertModel):
    """The boundary is made of a few flat pieces. Unlabelled rows set only the columns' units.

    Args:
        num_experts: how many pieces there are.
        gate_scale: the scale of the gate's weights, or its prior.
    """

    num_experts: int = 4
    gate_scale: Prior = None

    def prepare(self, dataset: Dataset) -> tuple[LinearBasis, Floats]:
        """Learn the features, and a gate to start from: k-means on the labelled rows."""
        require_counts(num_experts=self.num_experts)
        basis = linear_basis(dataset, self.scaling)
        rows, _ = labelled_or_all(dataset).sample(POOL_SAMPLE)
        _, centres = clustered(basis(rows), rows.weight, self.num_experts, dataset.rng())
        return basis, np.vstack([centres.T, -squared_norms(centres) / 2])

    def encode(self, dataset: Dataset, state: tuple[LinearBasis, Floats]) -> tuple[Dataset, object]:
        return dataset.with_features(state[0](dataset)), None

    def start(self, state: tuple[LinearBasis, Floats], rng: np.random.Generator) -> Values:
        return {"gate": state[1]}

    def program(self, data: Data) -> None:
        observe_experts(data, *self.gate_and_experts(data, self.num_experts, self.gate_scale))
