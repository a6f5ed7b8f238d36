"""Measure how unsure a fit is of each shortlisted row, and how far its draws disagree there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr, softmax

from ssl_ppl.advice.active.graph_process import NOISE, GraphProcess
from ssl_ppl.advice.active.shortlist import Shortlist
from ssl_ppl.auto.dispatch import Fitted
from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.core.arrays import Floats
from ssl_ppl.fitting.posterior import Posterior

_COMMITTEE = 32
_SPREAD = 3.0  # The standard deviation of a point estimate's logits, far from every label.
_LEAST_PROBABILITY = 1e-3  # No fit to a few labels should be surer than this.


class Disagreement(NamedTuple):
    votes: Floats  #: the entropy of the members' votes; for real targets, their variance
    information: Floats  #: the mutual information of a row's label and the member, in nats


def closeness(shortlist: Shortlist) -> Floats:
    """Give one less the margin between the two likeliest classes, or a real target's variance."""
    p, noise = _thinned(shortlist)._average(shortlist.rows)
    return p[:, 1] + noise if _is_regression(shortlist) else 1 - np.diff(np.sort(p)[:, -2:])[:, 0]


@dataclass(eq=False)
class Forecast:
    """Each row's likely class. Without a fit, or without classes, all the rows are alike."""

    p: Floats  #: [row, class]
    counts: Floats  #: each class's number of labels, with those expected of the batch so far

    @classmethod
    def of(cls, shortlist: Shortlist) -> Self:
        fitted = shortlist.fitted
        if fitted is None or _is_regression(shortlist):
            return cls(np.full((len(shortlist.rows), 2), 0.5), np.ones(2))
        p, y = _thinned(shortlist)._average(shortlist.rows)[0], fitted._sample.y
        return cls(p, np.bincount(y[y >= 0], minlength=p.shape[1]) + 1.0)

    @property
    def doubt(self) -> Floats:
        """How unsure the fit is: the squared odds of the second likeliest class against the first.

        While labels are few it has a floor, as a class with none may lie where the fit is sure.
        """
        second, first = np.sort(self.p)[:, -2:].T
        odds = (second / first + _LEAST_PROBABILITY) ** 2
        return odds / odds.mean() + np.maximum(self.counts.mean() - 1, 1) ** -2

    @property
    def balance(self) -> Floats:
        """A discount for the rows whose class has more of the labels than it has of the rows."""
        return self.p @ np.minimum(self._shares * self.counts.sum() / self.counts, 1)

    def observe(self, row: int) -> None:
        self.counts += self.p[row]

    @cached_property
    def _shares(self) -> Floats:
        return (
            np.bincount(self.p.argmax(1), minlength=len(self.counts)) / len(self.p)
            + _LEAST_PROBABILITY
        )


def disagreement(shortlist: Shortlist, process: GraphProcess) -> Disagreement:
    """Measure at each row how far a committee of plausible versions of the fit disagrees."""
    if _is_regression(shortlist):
        moments, noise = _thinned(shortlist)._average(shortlist.rows)
        has_draws = isinstance(shortlist.fitted, Posterior) and _num_draws(shortlist.fitted) > 1
        variance = moments[:, 1] if has_draws else process.variance
        return Disagreement(variance, np.log1p(variance / (noise if has_draws else NOISE)) / 2)
    mean, votes = np.zeros((2, len(shortlist.rows), len(shortlist.rows.classes)))
    entropy = np.zeros(len(mean))
    for weight, p in _committee(shortlist, process):
        mean += weight * p
        entropy += weight * entr(p).sum(1)
        votes[np.arange(len(p)), p.argmax(1)] += weight
    information = np.maximum(entr(mean).sum(1) - entropy, 0)
    return Disagreement(np.maximum(entr(votes).sum(1), 0), information)


def _committee(shortlist: Shortlist, process: GraphProcess) -> Iterator[tuple[float, Floats]]:
    """Yield each voter's weight and probabilities. An ensemble's models get voters by weight."""
    fitted = shortlist.fitted
    models = [(1.0, fitted, 1.0)] if isinstance(fitted, Posterior) else []
    if isinstance(fitted, Ensemble):
        members = ((share, fitted._members[name]) for name, share in fitted._in_use.items())
        models = [(share, member.posterior, member.power) for share, member in members]
    for share, posterior, power in models:
        count = int(np.ceil(share * _COMMITTEE))
        for p in _versions(posterior, power, count, shortlist, process):
            yield share / count, p


def _versions(
    posterior: Posterior, power: float, count: int, shortlist: Shortlist, process: GraphProcess
) -> Iterator[Floats]:
    """Predict at `count` evenly spaced draws, or add the process's noise to a point estimate."""
    encoded, draws = posterior._encode(shortlist.rows), posterior._flat_draws()

    def at(index: int) -> Floats:
        one = {name: values[index : index + 1] for name, values in draws.items()}
        return posterior._predict_encoded(encoded, one).adjusted(power).p

    if (total := _num_draws(posterior)) > 1:
        return (at(index * total // count) for index in range(count))
    logits = np.log(at(0) + _LEAST_PROBABILITY)
    shifts = (process.draw(shortlist.rng, logits.shape[1]) for _ in range(count))
    return (softmax(logits + _SPREAD * shift, 1) for shift in shifts)


def _thinned(shortlist: Shortlist) -> Fitted:
    """Thin the shortlist's fit, so that predicting is quick."""
    fitted, count = shortlist.fitted, 2 * _COMMITTEE
    assert fitted is not None
    if isinstance(fitted, Posterior):
        return fitted.thin(count)
    return fitted._with_each(lambda member: member.thin(count))


def _num_draws(posterior: Posterior) -> int:
    return math.prod(posterior._result.shape)


def _is_regression(shortlist: Shortlist) -> bool:
    return shortlist.rows.target is not None
