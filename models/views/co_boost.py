"""Co-boosting (Seeger 2002, section 3.3; Collins and Singer)."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import ColumnsLike, Floats, Indices
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import Basis, by_basis, view_bases, view_columns
from ssl_ppl.models.parts.classifiers.balanced import (
    BALANCE,
    PoolModel,
    balanced_intercept,
    margins,
    observe_latent_labels,
    slopes,
)
from ssl_ppl.models.parts.fields import Prior, parameter

_CUTS = 7  # A column's thresholds are its minimum and this many quantiles.
_STEEPEST = 5.0  # Beyond this exponent the loss grows only linearly.


@saved("model.co-boost")
@dataclass(frozen=True)
class CoBoost(PoolModel):
    """A few simple rules classify each view, and the views' votes agree on the pool.

    A row costs the exponential loss of every view. For an unlabelled row, they share one label.

    Args:
        views: the columns of each view, as slices or as lists of numbers or names.
        num_rules: how many rules a view chooses among, at most.
        strength: the scale of the sparse prior on the rules' votes, or a prior for it.
        intercept: the prior of each class's mean vote, or its fixed value.
        pool_weight: how much the unlabelled rows count together, relative to the labelled ones.
    """

    views: Sequence[ColumnsLike] = ()
    num_rules: int = 512
    strength: Prior = None
    intercept: Prior = None
    pool_weight: float = 5.0

    def basis(self, dataset: Dataset) -> Basis:
        require_at_least(1, num_rules=self.num_rules)
        columns = view_columns(self, self.views, dataset)
        return view_bases(columns, dataset, lambda view: Stumps.of(view, self.num_rules))

    def program(self, data: Data) -> None:
        pool, mass = data.state, data.state.mass(self.pool_weight)
        strength = parameter("strength", self.strength, 1.0, data)
        weights = strength * slopes(data, data.num_features, norm=1)
        intercept = balanced_intercept(data, self.intercept, BALANCE * mass)
        rules = by_basis(data.X - data.summary.mean, pool.basis_state)
        own = by_basis(weights, pool.basis_state, axis=0)
        votes = [2 * (h @ w + intercept) for h, w in zip(rules, own, strict=True)]
        loss = jnp.stack([_exponential(-margins(vote)) for vote in votes]).sum(0)
        observe_latent_labels(data, jnp.stack(votes).sum(0), loss, mass)


def _exponential(x: Array) -> Array:
    """Compute `exp`, continued by its tangent so that one stray row cannot overflow."""
    capped = jnp.minimum(x, _STEEPEST)
    return jnp.exp(capped) * (1 + x - capped)


@saved("state.stumps")
@dataclass(frozen=True, eq=False)
class Stumps:
    """Rules that say whether a column exceeds a threshold, or for counts whether a word is there.

    On a missing cell a rule abstains, and takes its mean.
    """

    columns: Indices
    thresholds: Floats
    mean: Floats

    @classmethod
    def of(cls, dataset: Dataset, count: int) -> Stumps:
        """Keep the rules that split the pool most evenly, from a few quantiles of each column."""
        rows, _ = dataset.sample(POOL_SAMPLE)
        filled = np.asarray((rows.X != 0).sum(0))
        columns = np.sort(np.argsort(-filled, kind="stable")[: 4 * count])
        X = dense(rows.X[:, columns]).astype(float)
        known = np.where(np.isnan(X).all(0), 0, X)
        cuts = np.nanquantile(known, np.arange(_CUTS + 1) / (_CUTS + 1), 0, method="lower")
        is_new = np.diff(cuts, axis=0, append=np.inf) > 0
        which, cuts = np.nonzero(is_new)[1], cuts[is_new]
        mean = rows.weight @ (X[:, which] > cuts) / (rows.weight @ ~np.isnan(known))[which]
        kept = np.argsort(np.abs(mean - 0.5), kind="stable")[:count]
        return cls(columns[which[kept]], cuts[kept], mean[kept])

    def __call__(self, dataset: Dataset) -> Floats:
        return _exceeds(dense(dataset.select(self.columns).cells), self.thresholds, self.mean)


@rowwise()
def _exceeds(X: Floats, thresholds: Floats, mean: Floats) -> Floats:
    xp = namespace(X)
    return xp.where(xp.isnan(X), mean, thresholds < X)
