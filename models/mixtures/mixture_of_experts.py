"""Experts under a diagnostic gate, trained on the labels alone (Seeger 2002, section 5.2)."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.geometry.k_means import lloyd, spread_seeds
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts.bases.kernels import LinearBasis
from ssl_ppl.models.parts.bases.scaling import Scaler
from ssl_ppl.models.parts.classifiers.experts import ExpertModel, linear_gate, observe_experts
from ssl_ppl.models.parts.priors import Prior
from ssl_ppl.storage.forms import saved

_SAMPLE = 2048

#: The features, and a gate to start from: the cells of k-means on the labelled rows.
_State: TypeAlias = tuple[LinearBasis, Floats]


@saved("model.mixture-of-experts")
@dataclass(frozen=True, kw_only=True)
class MixtureOfExperts(ExpertModel):
    """The boundary is made of a few flat pieces. Unlabelled rows set only the columns' units.

    Args:
        num_experts: how many pieces.
        gate_scale: the scale of the gate's weights, or its prior.
    """

    num_experts: int = 4
    gate_scale: Prior = None

    def prepare(self, dataset: Dataset) -> _State:
        require_counts(num_experts=self.num_experts)
        basis = LinearBasis.of(dataset, Scaler.of(dataset, self.scaling))
        rows, _ = (dataset.labelled if (dataset.y >= 0).any() else dataset).sample(_SAMPLE)
        Z, rng = basis(rows), dataset.rng()
        seeds = spread_seeds(Z, rows.weight, Z[:0], self.num_experts, rng)
        _, centres = lloyd(Z, rows.weight, seeds)
        return basis, np.vstack([centres.T, -squared_norms(centres) / 2])

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        return dataset.with_features(state[0](dataset)), None

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        return {"gate": state[1]}

    def program(self, data: Data) -> None:
        gate = linear_gate(data, self.num_experts, self.gate_scale)
        experts = self.experts(data, data.X, np.zeros((self.num_experts, data.num_features)))
        observe_experts(data, gate, experts)
