"""Showcases of the entries that model how the labels came about. The votes are simulated."""

import numpy as np
from common import keep_labels
from real_sets import real_set

import ssl_ppl
from showcases import Showcase
from ssl_ppl import models

SKILLS = np.array([0.9, 0.7, 0.3, 0.2, 0.15])


def simulated_votes(truth, rng):
    """Each source votes on half of the rows. If it errs, it names any other class."""
    count, shape = truth.max() + 1, (len(truth), len(SKILLS))
    wrong = (truth[:, None] + rng.integers(1, count, shape)) % count
    votes = np.where(rng.random(shape) < SKILLS, truth[:, None], wrong)
    return np.where(rng.random(shape) < 0.5, votes, -1)


def majority(votes, rng):
    counts = (votes[:, :, None] == np.arange(votes.max() + 1)).sum(1)
    return np.where(counts.any(1), (counts + rng.random(counts.shape)).argmax(1), -1)


def from_votes(folder, seed):
    """The errors on rows that neither fit has seen."""
    (X, truth), rng = real_set(folder, "digits"), np.random.default_rng(seed)
    rows, new = np.split(rng.permutation(len(X)), [1000])
    votes = simulated_votes(truth[rows], rng)
    ours = ssl_ppl.fit("annotators", X[rows], None, extras={"votes": votes})
    theirs = ssl_ppl.fit("logistic", X[rows], majority(votes, rng))
    return [np.mean(fitted.predict(X[new]) != truth[new]) for fitted in (ours, theirs)]


def with_a_hidden_digit(folder, seed):
    """The errors when "novel" is one more answer. Each fit gives it to the true number of rows."""
    X, truth = real_set(folder, "digits")
    is_hidden = truth == (3 * seed + 1) % 10
    y = np.where(is_hidden, -1, keep_labels(truth, 10, seed))
    ours, theirs, pool = ssl_ppl.fit("novel-class", X, y), ssl_ppl.fit("logistic", X, y), y < 0

    def error(fitted, novelty):
        is_named = np.argsort(np.argsort(-novelty[pool])) < is_hidden.sum()
        return np.mean(np.where(is_named, ~is_hidden[pool], (fitted.predict(X) != truth)[pool]))

    return error(ours, ours.novelty(X)), error(theirs, -theirs.predict_proba(X).max(1))


def from_positives(folder, seed):
    """The errors on the unlabelled rows. The counterpart is Elkan and Noto's (2008)."""
    X, truth = real_set(folder, "penbased")
    is_positive = truth % 2 == 0
    is_labelled = is_positive & (np.random.default_rng(seed).random(len(X)) < 0.3)
    model = models.SelectedLabels(num_components=30, covariance="tied")
    ours = ssl_ppl.fit(model, X, np.where(is_labelled, 1, -1), classes=[0, 1]).predict_proba(X)
    chance = ssl_ppl.fit("logistic", X, is_labelled).predict_proba(X)[:, 1]
    both = ours[:, 1], chance / chance[is_labelled].mean()
    return [np.mean(((p > 0.5) != is_positive)[~is_labelled]) for p in both]


def over_seeds(errors):
    return lambda folder, repeats: 100 * np.mean([errors(folder, s) for s in range(repeats)], 0)


SHOWCASES = [
    Showcase(
        "annotators",
        "digits, 1,000 rows with simulated votes from 5 sources that are 15% to 90% right",
        "`logistic` on the majority vote",
        over_seeds(from_votes),
    ),
    Showcase(
        "novel-class",
        "digits, 10 labels for each of nine; the tenth is to be called novel",
        "`logistic`, which calls its least certain rows novel",
        over_seeds(with_a_hidden_digit),
    ),
    Showcase(
        "selected-labels",
        "pen-written digits, with labels on 30% of the even ones alone; 30 tied components",
        "`logistic` of labelled against unlabelled, divided by the rate of labels",
        over_seeds(from_positives),
    ),
]
