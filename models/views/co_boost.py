"""Co-boosting (Seeger 2002, section 3.3; Collins and Singer)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import ColumnsLike, Floats, Indices
from ssl_ppl.core.contract.sites import COEFFICIENTS, observe_loss, pool_factor
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import Bases, Basis, by_basis, view_bases, view_columns
from ssl_ppl.models.parts.classifiers.balanced import (
    BALANCE,
    PoolModel,
    PoolSummary,
    balanced_intercept,
    label_matrix,
    slopes,
)
from ssl_ppl.models.parts.classifiers.boosting import (
    Boosting,
    Voter,
    exponential_loss,
    taught_labels,
)
from ssl_ppl.models.parts.fields import Prior, parameter, require_positive

_CUTS = 7  # A column's thresholds are its minimum and this many quantiles.
_CANDIDATES = 2048  # A view chooses among this many rules, or `num_rules` if that is more.
_STRENGTH = 0.2
_RAREST = 1e-3  # Lessons give a class at least this share, whatever its fixed intercept.


@saved("model.co-boost")
@dataclass(frozen=True)
class CoBoost(PoolModel):
    """A few simple rules classify each view, and the views' votes agree on the pool.

    A labelled row costs each view its exponential loss. An unlabelled row costs it that loss at the
    label for which the other views vote. Boosting chooses the rules against this objective. Their
    weights are the site "coefficients", whose inference starts where boosting ends.

    Args:
        views: the columns of each view, as slices or as lists of numbers or names.
        num_rules: how many rules a view chooses, at most.
        strength: the scale of the prior on the rules' weights, or a prior for it.
        intercept: the prior of each class's mean vote, or the classes' known shares.
        pool_weight: how much the unlabelled rows count together, relative to the labelled ones.
            None of them counts for more than a labelled row.
        num_rounds: how many turns each view takes.
        rules_a_round: how many rules a view adds or reweighs in a turn.
        norm: 2 for a normal prior on the weights, or 1 for a sparse one.
    """

    views: Sequence[ColumnsLike] = ()
    num_rules: int = 512
    strength: Prior = None
    intercept: Prior = None
    pool_weight: float = 20.0
    num_rounds: int = 30
    rules_a_round: int = 32
    norm: int = 2

    pool_rows = 2 * POOL_SAMPLE  # A rule on a rare word needs many rows.

    def basis(self, dataset: Dataset) -> Bases:
        """List each view's candidate rules."""
        rounds = {"num_rounds": self.num_rounds, "rules_a_round": self.rules_a_round}
        require_at_least(1, num_rules=self.num_rules, **rounds)
        if self.norm not in (1, 2):
            raise ValueError(f"norm must be 1 or 2, not {self.norm!r}.")
        require_positive(strength=float(_fixed(self.strength, _STRENGTH)))
        columns, count = view_columns(self, self.views, dataset), max(self.num_rules, _CANDIDATES)
        return view_bases(columns, dataset, lambda view: Stumps.of(view, count))

    def prepare(self, dataset: Dataset) -> tuple[Bases, PoolSummary]:
        candidates, pool = super().prepare(dataset)
        assert isinstance(candidates, Bases)
        rules = Bases.of(dataset, self._boosted(candidates, dataset, pool))
        return rules, pool._replace(basis_state=rules.state)

    def start(self, state: tuple[Any, PoolSummary], rng: np.random.Generator) -> Values:
        weights = np.vstack([view.features.weights for view in state[0].bases])
        z = weights / _fixed(self.strength, _STRENGTH)
        return {COEFFICIENTS: z if self.norm == 2 else np.sign(z) * np.sqrt(2 * np.abs(z))}

    def program(self, data: Data) -> None:
        pool, row_weight = data.state, self._row_weight(data.state)
        strength = parameter("strength", self.strength, _STRENGTH, data)
        weights = strength * slopes(data, data.num_features, self.norm)
        intercept = balanced_intercept(data, self.intercept, BALANCE * row_weight * pool.size)
        rules = by_basis(data.X - data.summary.mean, pool.basis_state)
        own = by_basis(weights, pool.basis_state, axis=0)
        votes = jnp.stack([2 * (h @ w + intercept) for h, w in zip(rules, own, strict=True)])
        loss = exponential_loss(votes)
        pool_factor("agreement", data, -row_weight * (taught_labels(votes) * loss).sum((0, 2)))
        observe_loss(data, votes.sum(0), loss.sum(0))

    def _boosted(self, candidates: Any, dataset: Dataset, pool: PoolSummary) -> list[Basis]:
        """Run the rounds on the program's objective, and keep the rules that each view chose."""
        rows, _ = dataset.sample(self.pool_rows)
        labels = np.zeros((len(rows), len(pool.counts)))
        labels[rows.y >= 0] = rows.labelled.weight[:, None] * label_matrix(rows.labelled)
        unlabelled = (rows.y < 0) * rows.weight * float(self._row_weight(pool))
        intercept = np.resize(_fixed(self.intercept, pool.shares), len(pool.shares))
        shares = np.maximum(intercept, _RAREST) / np.maximum(intercept, _RAREST).sum()
        scale = 2 * float(_fixed(self.strength, _STRENGTH))
        voters = [Voter.of(v(rows), v.features.mean, len(shares)) for v in candidates.bases]
        boosting = Boosting(
            labels, unlabelled, shares, scale**-2, self.num_rules, self.rules_a_round
        )
        boosting.run(voters, 2 * intercept, self.num_rounds)
        return [
            replace(view, features=view.features.chosen(voter.weights / 2))
            for view, voter in zip(candidates.bases, voters, strict=True)
        ]

    def _row_weight(self, pool: PoolSummary) -> Array:
        """Find how much an unlabelled row counts beside a labelled one."""
        return jnp.minimum(pool.mass(self.pool_weight) / jnp.where(pool.size > 0, pool.size, 1), 1)


def _fixed(field: Prior, default: Floats | float) -> Floats:
    """Give a field's value if it has one. Boosting takes the default in place of a prior."""
    return np.asarray(default if field is None or callable(field) else field, float)


@saved("state.stumps")
@dataclass(frozen=True, eq=False)
class Stumps:
    """Rules that say whether a column exceeds a threshold, or for counts whether a word is there.

    On a missing cell a rule abstains, and takes its mean.
    """

    columns: Indices
    thresholds: Floats
    mean: Floats
    weights: Floats | None = None  #: [rule, class]: what boosting gave them

    @classmethod
    def of(cls, dataset: Dataset, count: int) -> Stumps:
        """Keep the rules that split the pool most evenly, from a few quantiles of each column."""
        rows, _ = dataset.sample(POOL_SAMPLE)
        filled = np.asarray((rows.X != 0).sum(0))
        columns = np.sort(np.argsort(-filled, kind="stable")[:count])
        X = dense(rows.X[:, columns]).astype(float)
        known = np.where(np.isnan(X).all(0), 0, X)
        cuts = np.nanquantile(known, np.arange(_CUTS + 1) / (_CUTS + 1), 0, method="lower")
        is_new = np.diff(cuts, axis=0, append=np.inf) > 0
        which, cuts = np.nonzero(is_new)[1], cuts[is_new]
        mean = rows.weight @ (X[:, which] > cuts) / (rows.weight @ ~np.isnan(known))[which]
        kept = np.argsort(np.abs(mean - 0.5), kind="stable")[:count]
        return cls(columns[which[kept]], cuts[kept], mean[kept])

    def chosen(self, weights: Floats) -> Stumps:
        """Keep the rules that have any weight, or one if none has."""
        kept = np.flatnonzero(weights.any(1)) if weights.any() else np.zeros(1, int)
        return Stumps(self.columns[kept], self.thresholds[kept], self.mean[kept], weights[kept])

    def __call__(self, dataset: Dataset) -> Floats:
        return _exceeds(dense(dataset.select(self.columns).cells), self.thresholds, self.mean)


@rowwise()
def _exceeds(X: Floats, thresholds: Floats, mean: Floats) -> Floats:
    xp = namespace(X)
    return xp.where(xp.isnan(X), mean, thresholds < X)
