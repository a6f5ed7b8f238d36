"""What a fit thinks of the candidates, and how far its plausible versions disagree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import entr, softmax

from ssl_ppl.advice.active.candidates import Candidates
from ssl_ppl.advice.active.surrogate import NOISE, Surrogate
from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.core.arrays import Floats
from ssl_ppl.fitting.posterior import Posterior

_COMMITTEE = 32
_SPREAD = 3.0  # The standard deviation of a point estimate's logits, far from every label.
_SURPRISE = 1e-3  # No fit to a few labels should be surer than this.


class Disagreement(NamedTuple):
    votes: Floats  #: the entropy of the members' votes; for real targets, their variance
    information: Floats  #: between a row's label and the member, in nats


def closeness(candidates: Candidates) -> Floats:
    """One less the margin between the two likeliest classes; or a real target's variance."""
    p, noise = _thinned(candidates.fitted)._average(candidates.rows)
    return p[:, 1] + noise if _is_regression(candidates) else 1 - np.diff(np.sort(p)[:, -2:])[:, 0]


@dataclass(eq=False)
class Forecast:
    """The candidates' likely classes. Without a fit, or without classes, all rows are alike."""

    p: Floats  #: [row, class]
    counts: Floats  #: of each class's labels, with those expected of the batch so far

    @classmethod
    def of(cls, candidates: Candidates) -> Self:
        fitted = candidates.fitted
        if fitted is None or _is_regression(candidates):
            return cls(np.full((len(candidates.rows), 2), 0.5), np.ones(2))
        p, y = _thinned(fitted)._average(candidates.rows)[0], fitted._sample.y
        return cls(p, np.bincount(y[y >= 0], minlength=p.shape[1]) + 1.0)

    @property
    def doubt(self) -> Floats:
        """The squared odds of the runner-up against the likeliest class, and a floor.

        While the classes have few labels each, one with none may lie where the fit is sure.
        """
        second, first = np.sort(self.p)[:, -2:].T
        odds = (second / first + _SURPRISE) ** 2
        return odds / odds.mean() + np.maximum(self.counts.mean() - 1, 1) ** -2

    @property
    def room(self) -> Floats:
        """Under one where a row's class has more of the labels than it has of the rows."""
        return self.p @ np.minimum(self._shares * self.counts.sum() / self.counts, 1)

    def observe(self, row: int) -> None:
        self.counts += self.p[row]

    @cached_property
    def _shares(self) -> Floats:
        return np.bincount(self.p.argmax(1), minlength=len(self.counts)) / len(self.p) + _SURPRISE


def disagreement(candidates: Candidates, surrogate: Surrogate) -> Disagreement:
    if _is_regression(candidates):
        moments, noise = _thinned(candidates.fitted)._average(candidates.rows)
        has_draws = _num_draws(candidates.fitted) > 1
        variance, noise = (moments[:, 1], noise) if has_draws else (surrogate.variance, NOISE)
        return Disagreement(variance, np.log1p(variance / noise) / 2)
    mean, votes = np.zeros((2, len(candidates.rows), len(candidates.fitted.classes)))
    entropy = np.zeros(len(mean))
    for weight, p in _committee(candidates, surrogate):
        mean += weight * p
        entropy += weight * entr(p).sum(1)
        votes[np.arange(len(p)), p.argmax(1)] += weight
    information = np.maximum(entr(mean).sum(1) - entropy, 0)
    return Disagreement(np.maximum(entr(votes).sum(1), 0), information)


def _committee(candidates: Candidates, surrogate: Surrogate) -> Iterator[tuple[float, Floats]]:
    """Each member's weight and probabilities. An ensemble's models share the seats by weight."""
    fitted = candidates.fitted
    parties = [(1.0, fitted, 1.0)]
    if isinstance(fitted, Ensemble):
        members = ((share, fitted._members[name]) for name, share in fitted._in_use.items())
        parties = [(share, member.posterior, member.power) for share, member in members]
    for share, posterior, power in parties:
        seats = int(np.ceil(share * _COMMITTEE))
        for p in _versions(posterior, power, seats, candidates, surrogate):
            yield share / seats, p


def _versions(
    posterior: Posterior, power: float, count: int, candidates: Candidates, surrogate: Surrogate
) -> Iterator[Floats]:
    """Predictions at evenly spaced draws. A point estimate's logits vary as the surrogate does."""
    encoded, draws = posterior._encode(candidates.rows), posterior._flat_draws()

    def at(index: int) -> Floats:
        one = {name: values[index : index + 1] for name, values in draws.items()}
        return posterior._predict_encoded(encoded, one).adjusted(power).p

    if (total := _num_draws(posterior)) > 1:
        return (at(seat * total // count) for seat in range(count))
    logits = np.log(at(0) + _SURPRISE)
    shifts = (surrogate.draw(candidates.rng, logits.shape[1]) for _ in range(count))
    return (softmax(logits + _SPREAD * shift, 1) for shift in shifts)


def _thinned(fitted: Any) -> Any:
    if not isinstance(fitted, Ensemble):
        return fitted.thin(2 * _COMMITTEE)
    members = {n: m._replace(posterior=_thinned(m.posterior)) for n, m in fitted._members.items()}
    return replace(fitted, _members=members)


def _num_draws(posterior: Posterior) -> int:
    return len(next(iter(posterior._flat_draws().values())))


def _is_regression(candidates: Candidates) -> bool:
    return not len(candidates.fitted.classes)
