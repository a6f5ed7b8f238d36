"""A low-rank prior learned from related tasks (Seeger 2002, section 4.2)."""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.arrays import HostArray
from ssl_ppl.core.contract.sites import normal_target, observe_labels
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Data, Dataset, Static, saved
from ssl_ppl.models.parts.bases.basis import Basis, BasisModel
from ssl_ppl.models.parts.bases.kernels import linear_basis
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.fields import Prior, parameter, scaled_normal
from ssl_ppl.models.parts.groups import codes, distinct_names, required_extra

TASK = "task"


@saved("model.multitask")
@dataclass(frozen=True, kw_only=True)
class Multitask(BasisModel):
    """Related tasks differ from one common rule along a few directions that they all share.

    `logits = x @ shared + (x @ directions) @ loadings[task] + bias[task]`, with each row's task
    named in `extras["task"]`. The tasks have the same classes. Tasks with no label, and blanks,
    count as one more task. Each scale is a fixed value or a prior.

    Args:
        rank: how many directions there are.
        strength: the scale of the common rule.
        spread: the scale of the tasks' departures from it.
        bias_scale: the scale of each task's intercepts.
    """

    rank: int = 4
    strength: Prior = None
    spread: Prior = None
    bias_scale: Prior = None
    scaling: Scaling = "standard"

    def prepare(self, dataset: Dataset) -> tuple[Basis, list[str]]:
        require_counts(rank=self.rank)
        names = distinct_names(_tasks(dataset)[dataset.y >= 0])
        return linear_basis(dataset, self.scaling), names

    def encode(self, dataset: Dataset, state: tuple[Basis, list[str]]) -> tuple[Dataset, object]:
        basis, names = state
        size = 8 * (len(names) // 8 + 1)
        task = codes(_tasks(dataset), names) % size  # New tasks and blanks take a spare place.
        return dataset.with_features(basis(dataset), task=task), Static(size)

    def program(self, data: Data) -> None:
        d, c, n, r = data.num_features, data.num_classes, data.state.value, self.rank
        normal = partial(scaled_normal, data=data)
        shared = normal("shared", "strength", self.strength, 3.0, basis=d + 1, class_=c)
        directions = parameter("directions", None, dist.Normal(), data, feature=d, direction=r)
        loadings = normal("loadings", "spread", self.spread, 2.0, task=n, direction=r, class_=c)
        bias = normal("bias", "bias_scale", self.bias_scale, 0.5, task=n, class_=c)
        # Unequal scales put the directions in order; otherwise they could turn freely.
        scores, task = data.X @ directions / np.sqrt(1 + np.arange(r)), data.extras[TASK]
        own = jnp.einsum("ir,irc->ic", scores, loadings[task]) + bias[task]
        logits = data.X @ shared[:-1] + shared[-1] + own
        prediction = logits if data.target is None else normal_target(data, logits[:, 0])[0]
        observe_labels(data, prediction)


def _tasks(dataset: Dataset) -> HostArray:
    return required_extra(dataset, TASK, "the name of each row's task")
