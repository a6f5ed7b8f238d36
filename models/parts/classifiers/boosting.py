"""Collins and Singer's CoBoost: its loss, and the rounds in which the views choose their rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jax import Array
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.runtime.rowwise import namespace, softmax

_STEEPEST = 5.0  # Beyond this exponent the loss grows linearly, so that no stray row overflows.
_TIE = 0.1  # A teacher whose votes differ by less than this splits its label between them.
_SHRINKAGE = 0.7  # A full step would fit the teacher's early mistakes.
_HALVINGS = 4


def exponential_loss[Votes: (Floats, Array)](votes: Votes) -> Votes:
    """Give for each label `t` the mean of `exp(vote_k - vote_t)` over the other classes `k`."""
    xp, count = namespace(votes), votes.shape[-1]
    shortfall = -xp.log(count * softmax(votes, -1))
    capped = xp.minimum(shortfall, _STEEPEST)
    return (count * xp.exp(capped) * (1 + shortfall - capped) - 1) / max(count - 1, 1)


def taught_labels[Votes: (Floats, Array)](votes: Votes) -> Votes:
    """From `votes[view, row, class]`, give each view the label that the others vote for."""
    return softmax((votes.sum(0) - votes) / (len(votes) - 1) / _TIE, -1)


class _Step(NamedTuple):
    rules: Indices
    weights: Floats  #: [rule, class]: what is added to those rules' weights
    votes: Floats  #: [row, class]: what that adds to the view's votes

    def add(self, share: float, voter: Voter, votes: Floats) -> None:
        voter.weights[self.rules] += share * self.weights
        votes += share * self.votes


@dataclass
class Voter:
    """A view's candidate rules, and the weights that it has given them so far."""

    fires: Matrix  #: [row, rule]
    mean: Floats  #: [rule, 1]: a rule is centred, so that it cannot favour a class everywhere
    weights: Floats  #: [rule, class]
    tilt: Floats  #: [class]: the factors that bring its lessons to the classes' shares

    @classmethod
    def of(cls, fires: Floats, mean: Floats, num_classes: int) -> Voter:
        is_sparse = np.count_nonzero(fires) < 0.1 * fires.size
        matrix = (sparse.csc_array if is_sparse else np.asfortranarray)(np.float32(fires))
        return cls(matrix, mean[:, None], np.zeros((len(mean), num_classes)), np.ones(num_classes))

    def votes(self) -> Floats:
        return self.fires @ self.weights - self.mean.T @ self.weights


@dataclass(frozen=True)
class Boosting:
    """Lowers the loss on the labels, the loss on what the other views teach, and a ridge term."""

    labels: Floats  #: [row, class]: the weight of each given label
    pool: Floats  #: [row]: the weight of each unlabelled row
    shares: Floats  #: [class]
    precision: float  #: of the normal prior on each weight
    num_rules: int  #: the most that a view may choose
    rules_a_round: int

    def run(self, voters: Sequence[Voter], offset: Floats, num_rounds: int) -> Floats:
        """Let the views take turns to add rules, and give the objective after each round.

        In the first half of the rounds the lessons are held to the classes' shares, or the views
        would soon agree to merge classes. From then on the objective can only fall.
        """
        votes, history = np.stack([voter.votes() for voter in voters]) + offset, [np.inf]
        for done in range(num_rounds):
            objective = history[-1]
            for view, voter in enumerate(voters):
                lesson = taught_labels(votes)[view]
                if done < num_rounds / 2:
                    lesson = self._at_the_shares(lesson, voter)
                    step = self._best_step(voter, votes[view], lesson)
                    step.add(1, voter, votes[view])
                else:
                    step = self._best_step(voter, votes[view], lesson)
                    objective = self._descend(step, voters, votes, view, objective)
            history.append(self._objective(voters, votes))
        return np.array(history[1:])

    def _objective(self, voters: Sequence[Voter], votes: Floats) -> float:
        targets = self.labels + self.pool[:, None] * taught_labels(votes)
        ridge = self.precision / 2 * sum(np.sum(voter.weights**2) for voter in voters)
        return float(np.sum(targets * exponential_loss(votes)) + ridge)

    def _at_the_shares(self, lesson: Floats, voter: Voter) -> Floats:
        """Take two steps of Sinkhorn's scaling, from where the view's last turn left it."""
        for _ in range(2):
            given = voter.tilt * (self.pool / (lesson @ voter.tilt) @ lesson)
            voter.tilt *= (self.shares * self.pool.sum() + 1e-6) / (given + 1e-6)
            voter.tilt = np.maximum(voter.tilt / voter.tilt.max(), 1e-100)
        return lesson * voter.tilt / (lesson @ voter.tilt)[:, None]

    def _best_step(self, voter: Voter, votes: Floats, lesson: Floats) -> _Step:
        """Choose the rules whose own Newton steps gain most, and give those steps."""
        pull, bend = _derivatives(votes, self.labels + self.pool[:, None] * lesson)
        slope, curvature = np.hsplit(voter.fires.T @ np.float32(np.hstack([pull, bend])), 2)
        slope = slope - voter.mean * pull.sum(0) - self.precision * voter.weights
        curvature = (1 - 2 * voter.mean) * curvature + voter.mean**2 * bend.sum(0) + self.precision
        gain = (slope**2 / curvature).sum(1)
        allowed = np.argsort(np.where(voter.weights.any(1), -np.inf, -gain))[: self.num_rules]
        rules = allowed[np.argsort(-gain[allowed])[: self.rules_a_round]]
        weights = slope[rules] / curvature[rules]
        change = voter.fires[:, rules] @ weights - voter.mean[rules].T @ weights
        # The rules overlap, so their steps are shortened together.
        along = np.sum(bend * change**2) + self.precision * np.sum(weights**2)
        length = _SHRINKAGE * np.sum(slope[rules] * weights) / (along + 1e-300)
        return _Step(rules, length * weights, length * change)

    def _descend(
        self, step: _Step, voters: Sequence[Voter], votes: Floats, view: int, objective: float
    ) -> float:
        """Take as much of a step as lowers the objective, since it changes the others' lessons."""
        for share in 0.5 ** np.arange(_HALVINGS):
            step.add(share, voters[view], votes[view])
            if (lower := self._objective(voters, votes)) < objective:
                return lower
            step.add(-share, voters[view], votes[view])
        return objective


def _derivatives(votes: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Give how fast each vote lowers the loss on the `targets`, and the curvature of that."""
    count, p = votes.shape[1], softmax(votes, 1)
    odds = targets / np.maximum(p, np.exp(-_STEEPEST) / count) / max(count - 1, 1)
    up, down = odds * (1 - p), p * (odds.sum(1, keepdims=True) - odds)
    return up - down, up + down
