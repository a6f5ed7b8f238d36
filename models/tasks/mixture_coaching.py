"""A coaching variable chooses the expert in training (Seeger 2002, section 4.2, eq. 22)."""

from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ssl_ppl.core.contract.sites import add_row_terms
from ssl_ppl.core.model import Accepts
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import POOL_SAMPLE, Dataset
from ssl_ppl.core.rows.tiles import Static
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts.bases.kernels import LinearBasis
from ssl_ppl.models.parts.bases.scaling import Scaler
from ssl_ppl.models.parts.classifiers.experts import ExpertModel, linear_gate, observe_experts
from ssl_ppl.models.parts.groups import COACH, Partition
from ssl_ppl.models.parts.priors import Prior
from ssl_ppl.storage.forms import saved

#: The features, and the groups into which the coaching variable falls.
_State: TypeAlias = tuple[LinearBasis, Partition]


@saved("model.mixture-coaching")
@dataclass(frozen=True, kw_only=True)
class MixtureCoaching(ExpertModel):
    """A variable seen only in training says which of several linear rules gives a row's class.

    `p(t | x) = sum_k P(z in group k | x) p(t | x, k)`, with `z` in `extras["coach"]`. Every row
    with a known `z` teaches the gate, labelled or not.

    Args:
        num_ranges: into how many groups a quantity is cut. Levels each have their own.
        gate_scale: the scale of the gate's weights, or its prior.
    """

    num_ranges: int = 4
    gate_scale: Prior = None

    pool_rows = POOL_SAMPLE
    accepts = Accepts(missing_cells=True, absent_extras=(COACH,))

    def prepare(self, dataset: Dataset) -> _State:
        require_counts(num_ranges=self.num_ranges)
        partition = Partition.of(dataset, self.num_ranges)
        return LinearBasis.of(dataset, Scaler.of(dataset, self.scaling)), partition

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        basis, partition = state
        rows = dataset.with_features(basis(dataset), coach=partition(dataset))
        return rows, Static(partition.size)

    def program(self, data: Data) -> None:
        count, group = data.state.value, data.extras[COACH]
        gate = linear_gate(data, count, self.gate_scale)
        experts = self.experts(data, data.X, np.zeros((count, data.num_features)))
        # p(t, k | x) = p(t | x) P(k | x, t), and prediction needs the first factor alone.
        given_label = jax.nn.log_softmax(gate + observe_experts(data, gate, experts))
        coached = jnp.where(group[:, None] == jnp.arange(count), given_label, 0).sum(1)
        add_row_terms(COACH, coached @ data.weight, "density")
