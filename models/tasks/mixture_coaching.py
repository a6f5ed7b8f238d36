"""A coaching variable chooses the expert in training (Seeger 2002, section 4.2, eq. 22)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from ssl_ppl.core.contract.sites import add_row_terms
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import POOL_SAMPLE, Accepts, Data, Dataset, Static, saved
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.kernels import linear_basis
from ssl_ppl.models.parts.classifiers.experts import ExpertModel, observe_experts
from ssl_ppl.models.parts.fields import Prior
from ssl_ppl.models.parts.groups import COACH, Partition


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

    def prepare(self, dataset: Dataset) -> tuple[Basis, Partition]:
        require_counts(num_ranges=self.num_ranges)
        partition = Partition.of(dataset, self.num_ranges)
        return linear_basis(dataset, self.scaling), partition

    def encode(self, dataset: Dataset, state: tuple[Basis, Partition]) -> tuple[Dataset, object]:
        basis, partition = state
        rows = dataset.with_features(basis(dataset), coach=partition(dataset))
        return rows, Static(partition.size)

    def program(self, data: Data) -> None:
        count, group = data.state.value, data.extras[COACH]
        gate, experts = self.gate_and_experts(data, count, self.gate_scale)
        # p(t, k | x) = p(t | x) P(k | x, t), and prediction needs the first factor alone.
        given_label = jax.nn.log_softmax(gate + observe_experts(data, gate, experts))
        coached = jnp.where(group[:, None] == jnp.arange(count), given_label, 0).sum(1)
        add_row_terms(COACH, coached @ data.weight, "density")
