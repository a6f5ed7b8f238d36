"""What an entry's claim is, and the problems that several entries must solve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier

from ssl_ppl import models

NEW = 300  # The last rows of a problem are held out.
ROW = np.arange(500 + NEW)
SIDE, SIGN = ROW % 2, 2.0 * (ROW % 2) - 1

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


def faint_columns(rng):
    """Twenty columns that each say little of the class, and four labels that mislead."""
    X = rng.normal(size=(len(ROW), 20)) + 0.55 * SIGN[:, None]
    X[:4] += 0.9 * np.outer(SIGN[:4], SIGN[:20])
    return Problem(X, SIDE, ROW < 4)


def moons(rng):
    X, truth = make_moons(len(ROW), noise=0.07, random_state=rng.integers(99))
    return Problem(X, truth, first_of_each(truth, 1))


def stripes(rng):
    """Two long clusters side by side, whose labels lie at opposite ends."""
    X = rng.normal(size=(len(ROW), 2)) * [0.9, 0.1] + np.outer(SIGN, [0, 1])
    X[:4, 0] = np.array([2, 2, 1.8, 1.8]) * SIGN[:4]
    return Problem(X, SIDE, ROW < 4)


def rare_class(rng):
    """Overlapping classes with equally many labels, though one is a tenth of the pool."""
    row = np.arange(2000)
    truth = np.where(row < 200, row % 2, row % 10 == 0)
    return Problem(rng.normal(size=(2000, 2)) + truth[:, None], truth, row < 200)


class Claim(NamedTuple):
    """On the `problem`, the `model` errs by at most `low`, and each control by at least `high`."""

    model: models.Model
    problem: Callable[[np.random.Generator], Problem]
    low: float
    controls: list  #: A dict stands for the model with these fields changed.
    high: float


LOGISTIC, GP = models.Logistic(), models.GP()
