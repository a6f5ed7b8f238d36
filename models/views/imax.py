"""IMAX (Seeger 2002, section 3.3, eq. 14; Becker and Hinton), and de Sa's variant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, cast

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import softmax
from jax.scipy.special import entr
from jaxtyping import Float

from ssl_ppl.core.arrays import ColumnsLike, Floats, Indices, Mask
from ssl_ppl.core.contract.sites import observe_labels, pool_penalty
from ssl_ppl.core.geometry.distances import unit_rows
from ssl_ppl.core.geometry.k_means import group_means, lloyd, nearest_centre, spread_seeds
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import BasesState, Basis, by_basis, view_bases, view_columns
from ssl_ppl.models.parts.bases.kernels import Rescaled
from ssl_ppl.models.parts.bases.scaling import PCA
from ssl_ppl.models.parts.classifiers.balanced import PoolModel, PoolSummary
from ssl_ppl.models.parts.fields import Prior, parameter, require_choice

type Criterion = Literal["information", "disagreement"]

_COMPONENTS = 32  # A network sees at most this many principal components of its view.
_STRENGTH = 8.0
_CONVINCING = 0.15  # Views that agree this far above chance have found groups worth keeping.
_SURE = 3.0  # The first guesses are sharpened by this factor, since vague groups would merge.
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
        pool_weight: how much each row of the sample counts in each pair of views' criterion. By
            default the pairs together count it once.
    """

    views: Sequence[ColumnsLike] = ()
    criterion: Criterion = "information"
    num_hidden: int = 16
    strength: Prior = None
    table: Prior = None
    pool_weight: float | None = None

    sample_rows = 2048
    pool_rows = 256  # The criterion reads the sample instead.

    def options(self, method: str) -> Mapping[str, object]:
        # The hidden units creep along flat valleys long after the groups have settled.
        return {"tol": 0.05} if method == "map" else {}

    def basis(self, dataset: Dataset) -> Basis:
        require_choice(Criterion, criterion=self.criterion)
        require_at_least(1, num_hidden=self.num_hidden)
        require_at_least(0, pool_weight=self.pool_weight or 0)
        columns, size = view_columns(self, self.views, dataset), _COMPONENTS
        return view_bases(columns, dataset, lambda v: Rescaled.of(v, PCA.of(v, "standard", size)))

    def start(self, state: tuple[Basis, PoolSummary], rng: np.random.Generator) -> Values:
        """Teach every network the groups that k-means finds from the labelled means.

        From random weights the views would settle for the few plainest groups. Those weights serve
        only if the views do not agree on the groups of k-means, as when the class is a parity.
        Each unit then leans towards the labelled mean of one class.
        """
        counts, _, widths, sample, share, y = state[1]
        assert sample is not None and share is not None and y is not None
        count, axes = len(counts), self._axes(sample.shape[1], len(counts))
        start = {name: rng.normal(0, 0.2, tuple(dims.values())) for name, dims in axes.items()}
        means, totals = group_means(sample, share, y, count)
        group, centres = _seeded_groups(sample, share, means, totals > 0, rng)
        ends = np.cumsum(cast(BasesState, widths)[0].value)[:-1]
        views = np.split(np.arange(sample.shape[1]), ends)
        guesses = [np.eye(count)[nearest_centre(sample[:, v], centres[:, v])] for v in views]
        favours = np.eye(count)[np.arange(self.num_hidden) % count]
        if _above_chance(guesses, share) < _CONVINCING:
            start["hidden"] += 0.4 * (favours @ unit_rows(means)).T
            start["output"] += 0.2 * favours * (totals > 0)
            return start
        hidden, bias, output = start["hidden"] / 4, start["bias"] / 4, []
        for own, own_bias in zip(views, bias, strict=True):
            hidden[own] += 0.4 * (favours @ unit_rows(centres[:, own])).T
            units = np.tanh(_STRENGTH * (sample[:, own] @ hidden[own] + own_bias / 2))
            output.append(_SURE * _regression(units, np.eye(count)[group] - 1 / count, share))
        return {"hidden": hidden, "bias": bias, "output": np.array(output)}

    def program(self, data: Data) -> None:
        pool, count = data.state, data.num_classes
        groups = self._groups(data, jnp.vstack([data.X, pool.sample]))
        new, sample = jnp.split(groups, [data.num_rows], 1)
        joint = jnp.einsum("r,urj,vrk->uvjk", pool.sample_share, sample, sample) + _FLOOR
        pairs = list(combinations(range(len(joint)), 2))
        coherence = sum(self._coherence(joint[pair]) for pair in pairs)
        rows = jnp.minimum(pool.size + pool.counts.sum(), self.sample_rows)
        weight = 1 / len(pairs) if self.pool_weight is None else self.pool_weight
        pool_penalty("coherence", weight * rows * coherence)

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
        strength = parameter("strength", self.strength, _STRENGTH, data)
        hidden, bias, output = (
            parameter(name, None, dist.Normal(), data, **dims)
            for name, dims in self._axes(data.num_features, data.num_classes).items()
        )
        state = data.state.basis_state
        own = zip(by_basis(features, state), by_basis(hidden, state, axis=0), strict=True)
        units = jnp.tanh(strength * (jnp.stack([x @ w for x, w in own]) + bias[:, None] / 2))
        return softmax(strength / 2 * units @ output)


def _seeded_groups(
    sample: Floats, share: Floats, means: Floats, is_known: Mask, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Run k-means from each class's labelled mean, or from a spread-out row if it has no label."""
    seeds, known = means.copy(), means[is_known]
    seeds[~is_known] = spread_seeds(sample, share, known, len(means), rng)[len(known) :]
    return lloyd(sample, share, seeds)


def _above_chance(guesses: Sequence[Floats], share: Floats) -> float:
    """Give Cohen's kappa between the views' one-hot guesses."""
    pairs = list(combinations(guesses, 2))
    agreed = np.mean([share @ (a * b).sum(1) for a, b in pairs])
    chance = np.mean([(share @ a) @ (share @ b) for a, b in pairs])
    return float((agreed - chance) / (1 - chance + _FLOOR))


def _regression(inputs: Floats, targets: Floats, share: Floats) -> Floats:
    """Fit weighted least squares, with a ridge because several units favour each group."""
    weighted = inputs.T * share
    return np.linalg.solve(weighted @ inputs + 0.05 * np.eye(len(weighted)), weighted @ targets)
