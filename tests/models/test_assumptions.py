"""Every entry solves a problem that needs its assumption, and a control without it does not.

A control is a classifier of the labels alone, the entry with its key term switched off, or the
entry itself on the labelled rows alone. So an entry that lost that term, or ignored the pool,
would fail here. Errors are measured on rows that the fit has not seen.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles, make_moons
from sklearn.neighbors import KNeighborsClassifier

import ssl_ppl
from ssl_ppl import models

NEW = 300  # The last rows of a problem are held out.
ROW = np.arange(500 + NEW)
SIDE, SIGN = ROW % 2, 2.0 * (ROW % 2) - 1
HALVES = [slice(0, 10), slice(10, 20)]

WITHOUT_POOL = "the entry on the labelled rows alone"
NEAREST_NEIGHBOUR = KNeighborsClassifier(1)


class Problem(NamedTuple):
    X: np.ndarray
    truth: np.ndarray
    is_labelled: np.ndarray
    extras: dict | None = None


def first_of_each(truth, count):
    rank = np.cumsum(truth[:, None] == [0, 1], 0)[np.arange(len(truth)), truth]
    return rank <= count


# --- The labels alone, under the right shape of boundary


def plane(rng):
    X = rng.normal(size=(len(ROW), 20))
    return Problem(X, 1 * (X.sum(1) > 0), ROW < 250)


def circles(rng):
    X, truth = make_circles(len(ROW), noise=0.05, factor=0.4, random_state=rng.integers(99))
    return Problem(X, truth, first_of_each(truth, 20))


def valley(rng):
    X = rng.normal(size=(len(ROW), 2))
    return Problem(X, 1 * (X[:, 1] > 1.5 * np.abs(X[:, 0]) - 1), ROW < 150)


# --- Clusters


def faint_columns(rng):
    """Twenty columns that each say little of the class, and four labels that mislead."""
    X = rng.normal(size=(len(ROW), 20)) + 0.55 * SIGN[:, None]
    X[:4] += 0.9 * np.outer(SIGN[:4], SIGN[:20])
    return Problem(X, SIDE, ROW < 4)


def chequered(rng):
    """Four clusters, of which opposite ones share a class, hidden among columns of noise."""
    X = rng.normal(size=(len(ROW), 20))
    X[:, :2] += 4 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])[ROW % 4]
    return Problem(X, SIDE, ROW < 12)


def cut_clusters(rng):
    """Two clusters, each of which is cut in two, and the opposite way round."""
    X = rng.normal(size=(len(ROW), 2))
    return Problem(X + np.outer(SIGN, [4, 0]), 1 * (SIGN * X[:, 1] > 0), ROW < 80)


def subspaces(rng):
    """Two classes that vary along two directions each, in more columns than there are rows."""
    W, loc, truth = rng.normal(size=(2, 200, 2)), 0.3 * rng.normal(size=(2, 200)), SIDE[: 60 + NEW]
    X = loc[truth] + (W[truth] @ rng.normal(size=(len(truth), 2, 1)))[..., 0]
    return Problem(X + rng.normal(size=X.shape), truth, first_of_each(truth, 5))


def topics(rng):
    """Short documents, whose few labelled ones show few of the 600 words."""
    words = 0.6 * rng.dirichlet(np.full(600, 0.3), 2) + 0.4 / 600
    return Problem(sparse.csr_array(rng.multinomial(25, words[SIDE])), SIDE, ROW < 4)


def sequences(rng):
    """Both classes use the symbols equally often. One tends to repeat, the other to move on."""
    moves = [rng.random(rng.integers(25, 40)) < [0.1, 0.9][t] for t in SIDE]
    X = models.pad_sequences([(rng.integers(3) + np.cumsum(own)) % 3 for own in moves])
    return Problem(X, SIDE, ROW < 20)


# --- Dense regions, and the gaps between them


def moons(rng):
    X, truth = make_moons(len(ROW), noise=0.07, random_state=rng.integers(99))
    return Problem(X, truth, first_of_each(truth, 1))


def stripes(rng):
    """Two long clusters side by side, whose labels lie at opposite ends."""
    X = rng.normal(size=(len(ROW), 2)) * [0.9, 0.1] + np.outer(SIGN, [0, 1])
    X[:4, 0] = np.array([2, 2, 1.8, 1.8]) * SIGN[:4]
    return Problem(X, SIDE, ROW < 4)


def step(rng):
    """A step to fit by a polynomial of degree 10, from 12 targets that miss both ends."""
    x = rng.uniform(size=(len(ROW), 1))
    x[:12, 0] = np.linspace(0.15, 0.85, 12)
    return Problem(x, (x[:, 0] > 0.5) + rng.normal(0, 0.05, len(ROW)), ROW < 12)


# --- Labels that do not come in the shares of the classes


def rare_class(rng):
    """Overlapping classes with equally many labels, though one is a tenth of the pool."""
    row = np.arange(2000)
    truth = np.where(row < 200, row % 2, row % 10 == 0)
    return Problem(rng.normal(size=(2000, 2)) + truth[:, None], truth, row < 200)


def favoured_class(rng):
    """Equally large classes, of which one is labelled far more often."""
    X = rng.normal(size=(len(ROW), 2)) + np.outer(SIGN, [1, 0])
    return Problem(X, SIDE, rng.random(len(ROW)) < np.where(SIDE, 0.02, 0.9))


# --- Views


def noisy_views(rng):
    """Each view holds the class faintly, under stronger noise that is its own."""
    noise = [rng.normal(size=(len(ROW), 2)) @ rng.normal(size=(2, 10)) for _ in HALVES]
    X = 2 * np.hstack(noise) + rng.normal(size=(len(ROW), 20)) + 0.7 * SIGN[:, None]
    return Problem(X, SIDE, ROW < 4)


def split_views(rng):
    """Each view has two clusters of its own, which are plainer than the classes."""
    X = rng.normal(size=(len(ROW), 20)) + 0.6 * SIGN[:, None]
    own = np.repeat(rng.choice([-1, 1], (len(ROW), 2)), 10, 1)
    return Problem(X + 1.2 * own * np.resize([1, -1], 20), SIDE, ROW < 10)


def stereograms(rng):
    """Two windows of five pixels on a pair of rows, one of which is shifted left or right."""
    shift, top = np.arange(2000) % 2, rng.integers(2, size=(2000, 14))
    bottom = np.where(shift[:, None], np.roll(top, 1, 1), np.roll(top, -1, 1))
    X = np.hstack([top[:, :5], bottom[:, :5], top[:, 7:12], bottom[:, 7:12]])
    return Problem(X, shift, first_of_each(shift, 3))


# --- Related tasks


def switched_rule(rng):
    """The coach says which of two opposite rules applies."""
    X = rng.normal(size=(len(ROW), 12))
    return Problem(X, 1 * ((X[:, 0] > 0) ^ (X[:, 1] > 0)), ROW < 80, {"coach": X[:, 0] > 0})


def measured_margin(rng):
    """The coach is a noisy reading of how far a row lies from the boundary."""
    X = rng.normal(size=(len(ROW), 12))
    reading = X.sum(1) + rng.normal(size=len(ROW))
    return Problem(X, 1 * (X.sum(1) > 0), ROW < 12, {"coach": reading})


def turning_planes(rng):
    """Ten tasks of 40 labels and a new one of 12, whose planes all turn about the same axis."""
    X, task = rng.normal(size=(len(ROW), 12)), np.minimum(ROW // 40, 10)
    angle = np.r_[np.linspace(0, 2 * np.pi, 10, endpoint=False), 1.0][task]
    truth = 1 * (np.cos(angle) * X[:, :6].sum(1) + np.sin(angle) * X[:, 6:].sum(1) > 0)
    return Problem(X, truth, ROW < 412, {"task": task})


def spots(rng, heights):
    """Images of spots that are shifted a little. The first two lie at opposite extremes."""
    shifts = rng.uniform(-1.2, 1.2, (2, len(heights)))
    shifts[:, :2] = [-1, 1]
    down, across = np.indices((12, 12)).reshape(2, 1, -1) - 5.5 - shifts[..., None]
    return np.exp(-((down / heights[:, None]) ** 2) - (across / 2) ** 2)


def round_or_tall(rng):
    return Problem(spots(rng, 1.7 + 1.3 * SIDE), SIDE, ROW < 2)


RELATED = spots(np.random.default_rng(1), np.full(128, 2.3)), np.zeros(128, int)


class Claim(NamedTuple):
    """On the `problem`, the `model` errs by at most `low`, and each control by at least `high`."""

    model: models.Model
    problem: Callable[[np.random.Generator], Problem]
    low: float
    controls: list  #: A dict stands for the model with these fields changed.
    high: float


LOGISTIC, GP = models.Logistic(), models.GP()
LINEAR = {"kernel": "linear", "scaling": "none"}
TWO_CLUSTERS = models.MixtureDensity(num_components=2, covariance="spherical")

CLAIMS = [
    Claim(LOGISTIC, plane, 0.1, [NEAREST_NEIGHBOUR], 0.2),
    Claim(GP, circles, 0.02, [LOGISTIC], 0.25),
    Claim(models.MixtureOfExperts(num_experts=2), valley, 0.07, [LOGISTIC], 0.15),
    # Clusters
    Claim(models.JointMixture(), faint_columns, 0.03, [WITHOUT_POOL, LOGISTIC], 0.08),
    Claim(models.InputDependent(TWO_CLUSTERS), faint_columns, 0.03, [WITHOUT_POOL], 0.08),
    Claim(
        models.RestrictedBayes(num_components=2),
        faint_columns,
        0.03,
        [{"num_components": None}],
        0.08,
    ),
    Claim(models.SeparatorMixture(), chequered, 0.03, [WITHOUT_POOL, models.JointMixture()], 0.15),
    Claim(models.ClusterKernel(), faint_columns, 0.03, [WITHOUT_POOL, GP], 0.08),
    Claim(models.ClusterThenLabel(num_components=2), stripes, 0.03, [WITHOUT_POOL, GP], 0.15),
    Claim(models.LocalExperts(num_components=2), cut_clusters, 0.1, [{"spread": 0.0}], 0.3),
    Claim(models.FactorMixture(rank=2), subspaces, 0.03, [models.JointMixture()], 0.15),
    Claim(models.TextMixture(), topics, 0.03, [{"unlabeled_weight": 0}], 0.15),
    Claim(models.FisherKernel(models.HiddenMarkov(num_states=3)), sequences, 0.05, [LOGISTIC], 0.3),
    # Dense regions and gaps
    Claim(models.GraphPrior(), moons, 0.02, [WITHOUT_POOL, GP], 0.1),
    Claim(models.GTMMixture(), moons, 0.02, [WITHOUT_POOL, GP], 0.1),
    Claim(models.MixtureMetric(), stripes, 0.02, [WITHOUT_POOL, NEAREST_NEIGHBOUR], 0.15),
    Claim(models.TransductiveSVM(**LINEAR), stripes, 0.02, [{"pool_weight": 0}], 0.15),
    Claim(models.MaxEntropyDiscrimination(**LINEAR), stripes, 0.02, [{"pool_weight": 0}], 0.15),
    Claim(models.NullCategory(**LINEAR), stripes, 0.02, [{"gap": 0}], 0.15),
    Claim(
        models.AdaptiveRegularization(degree=10, strength=1000.0),
        step,
        0.5,
        [{"criterion": None}],
        5,
    ),
    # Shares of the classes
    Claim(models.AndersonLogistic(), rare_class, 0.13, [LOGISTIC], 0.18),
    Claim(models.KernelProportions(width=0.5), rare_class, 0.13, [WITHOUT_POOL], 0.18),
    Claim(models.SelectedLabels(), favoured_class, 0.2, [models.JointMixture()], 0.25),
    # Views
    Claim(models.CoTraining(HALVES), noisy_views, 0.03, [{"agreement": 0.0}], 0.15),
    Claim(models.CoEM(HALVES), split_views, 0.05, [models.JointMixture(), WITHOUT_POOL], 0.1),
    Claim(models.CoBoost(HALVES), faint_columns, 0.04, [{"pool_weight": 0}], 0.1),
    Claim(models.CoLearning(), faint_columns, 0.04, [{"pool_weight": 0}], 0.08),
    Claim(models.Imax(HALVES), stereograms, 0.05, [{"pool_weight": 0}], 0.3),
    # Related tasks
    Claim(
        models.MixtureCoaching(), switched_rule, 0.2, [models.MixtureOfExperts(num_experts=2)], 0.3
    ),
    Claim(models.ResponseCoaching(), measured_margin, 0.05, [WITHOUT_POOL, LOGISTIC], 0.1),
    Claim(models.Multitask(), turning_planes, 0.15, [{"spread": 0.0}], 0.3),
    Claim(
        models.TransformationPrior(related=RELATED), round_or_tall, 0.1, [NEAREST_NEIGHBOUR], 0.25
    ),
]
NAMES = {entry: name for name, entry in models.ZOO.items()}


def held_out_error(model, problem, uses_pool=True):
    """The share of wrong classes, or the root mean square error of real targets."""
    X, truth, is_labelled, extras = problem
    rows, new = np.split(np.arange(len(truth)), [-NEW])
    if model is NEAREST_NEIGHBOUR or not uses_pool:
        rows = rows[is_labelled[rows]]
    if model is NEAREST_NEIGHBOUR:
        return 1 - model.fit(X[rows], truth[rows]).score(X[new], truth[new])

    def given(rows):
        return {"extras": {name: values[rows] for name, values in (extras or {}).items()}}

    is_real = truth.dtype.kind == "f"
    y = np.where(is_labelled, truth, np.nan if is_real else -1)
    task = "regression" if is_real else "classification"
    found = ssl_ppl.fit(model, X[rows], y[rows], task=task, **given(rows)).predict(
        X[new], **given(new)
    )
    return np.sqrt(np.mean((found - truth[new]) ** 2)) if is_real else np.mean(found != truth[new])


def test_every_entry_makes_a_claim():
    assert {type(claim.model) for claim in CLAIMS} == NAMES.keys()


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: NAMES[type(claim.model)])
def test_it_wins_where_its_assumption_is_needed(claim):
    problem = claim.problem(np.random.default_rng(0))
    assert held_out_error(claim.model, problem) <= claim.low
    for control in claim.controls:
        if control is WITHOUT_POOL:
            error = held_out_error(claim.model, problem, uses_pool=False)
        elif isinstance(control, dict):
            error = held_out_error(replace(claim.model, **control), problem)
        else:
            error = held_out_error(control, problem)
        assert error >= claim.high, control
