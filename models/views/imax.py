"""IMAX (Seeger 2002, section 3.3, eq. 14; Becker and Hinton), and de Sa's variant."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import softmax
from jax.scipy.special import entr
from jaxtyping import Float

from ssl_ppl.core.arrays import ColumnsLike
from ssl_ppl.core.contract.sites import observe_labels, pool_penalty
from ssl_ppl.core.geometry.distances import unit_rows
from ssl_ppl.core.geometry.k_means import group_means
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import Basis, by_basis, view_bases, view_columns
from ssl_ppl.models.parts.bases.kernels import Rescaled
from ssl_ppl.models.parts.bases.scaling import PCA
from ssl_ppl.models.parts.classifiers.balanced import PoolModel, PoolSummary
from ssl_ppl.models.parts.fields import Prior, parameter, require_choice

type Criterion = Literal["information", "disagreement"]

_COMPONENTS = 32  # A network sees at most this many principal components of its view.
_FLOOR = 1e-12  # It keeps the logarithm of an empty group finite.


@saved("model.imax")
@dataclass(frozen=True)
class Imax(PoolModel):
    """The class is what the views have in common, so each view's guess should predict the others'.

    For each view a small network sorts the rows into groups, which needs no labels. The labels say
    which group is which class.

    Args:
        views: the columns of each view, as slices or as lists of numbers or names.
        criterion: "information", or "disagreement" to minimise that instead, relative to chance.
        num_hidden: the hidden units of each view.
        strength: the typical size of a unit's input under the prior, or a prior for it.
        table: the prior of `P(class | group)`, or its fixed value.
        pool_weight: how much each row of the sample counts in the criterion.
    """

    views: Sequence[ColumnsLike] = ()
    criterion: Criterion = "information"
    num_hidden: int = 16
    strength: Prior = None
    table: Prior = None
    pool_weight: float = 1.0

    sample_rows = 2048
    pool_rows = 256  # The criterion reads the sample instead.

    def basis(self, dataset: Dataset) -> Basis:
        require_choice(Criterion, criterion=self.criterion)
        require_at_least(1, num_hidden=self.num_hidden)
        require_at_least(0, pool_weight=self.pool_weight)
        columns, size = view_columns(self, self.views, dataset), _COMPONENTS
        return view_bases(columns, dataset, lambda v: Rescaled.of(v, PCA.of(v, "standard", size)))

    def start(self, state: tuple[Basis, PoolSummary], rng: np.random.Generator) -> Values:
        """Draw random weights, with each unit leaning towards the labelled mean of one class.

        Annealing would shrink them to zero, where the criterion is flat.
        """
        counts, _, _, sample, share, y = state[1]
        assert sample is not None and share is not None and y is not None
        count = len(counts)
        axes = self._axes(sample.shape[1], count)
        start = {name: rng.normal(0, 0.2, tuple(dims.values())) for name, dims in axes.items()}
        means, totals = group_means(sample, share, y, count)
        favours = np.eye(count)[np.arange(self.num_hidden) % count] * (totals > 0)
        start["hidden"] += 0.4 * (favours @ unit_rows(means)).T
        start["output"] += 0.2 * favours
        return start

    def program(self, data: Data) -> None:
        pool, count = data.state, data.num_classes
        groups = self._groups(data, jnp.vstack([data.X, pool.sample]))
        new, sample = jnp.split(groups, [data.num_rows], 1)
        joint = jnp.einsum("r,urj,vrk->uvjk", pool.sample_share, sample, sample) + _FLOOR
        pairs = combinations(range(len(joint)), 2)
        coherence = sum(self._coherence(joint[pair]) for pair in pairs)
        rows = jnp.minimum(pool.size + pool.counts.sum(), self.sample_rows)
        pool_penalty("coherence", self.pool_weight * rows * coherence)

        # Views number their groups as they like, so naive Bayes votes on the first view's group.
        given_first = joint[0, 1:] / joint[0, 1:].sum(2, keepdims=True)
        lift = jnp.einsum("vrk,vjk->vrj", new[1:] / joint[0, 1:].sum(1)[:, None], given_first)
        belief = softmax(safe_log(new[0]) + jnp.log(lift).sum(0))
        leaning = dist.Dirichlet(1 + 0.01 / count + 0.2 * jnp.eye(count))
        table = parameter("table", self.table, leaning, data, group=count, class_=count)
        observe_labels(data, safe_log(belief @ table))

    def _coherence(self, joint: Float[Array, "group group"]) -> Array:
        """Score two views' groups by their mutual information, or their agreement above chance."""
        if self.criterion == "information":
            return entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()
        return jnp.trace(joint) - joint.sum(0) @ joint.sum(1)

    def _axes(self, width: int, count: int) -> dict[str, dict[str, int]]:
        """Name and size the axes of each of the networks' sites."""
        views, units = len(self.views), self.num_hidden
        return {
            "hidden": {"basis": width, "unit": units},
            "bias": {"view": views, "unit": units},
            "output": {"view": views, "unit": units, "group": count},
        }

    def _groups(self, data: Data, features: Array) -> Float[Array, "view row group"]:
        """Sample each view's network, and return its probabilities of the groups."""
        strength = parameter("strength", self.strength, 8.0, data)
        hidden, bias, output = (
            parameter(name, None, dist.Normal(), data, **dims)
            for name, dims in self._axes(data.num_features, data.num_classes).items()
        )
        state = data.state.basis_state
        own = zip(by_basis(features, state), by_basis(hidden, state, axis=0), strict=True)
        units = jnp.tanh(strength * (jnp.stack([x @ w for x, w in own]) + bias[:, None] / 2))
        return softmax(strength / 2 * units @ output)
