"""Problems that need the assumptions of the entries that model how the labels came about."""

import numpy as np

from claims import ROW, SIDE, SIGN, Claim, Problem
from ssl_ppl import models


def favoured_class(rng):
    """Equally large classes, of which one is labelled far more often."""
    X = rng.normal(size=(len(ROW), 2)) + np.outer(SIGN, [1, 0])
    return Problem(X, SIDE, rng.random(len(ROW)) < np.where(SIDE, 0.02, 0.9))


def uneven_sources(rng):
    """Simulated votes of one good source, and of four that mostly say the second class."""
    X = rng.normal(size=(len(ROW), 2)) + np.outer(SIGN, [1.5, 0])
    is_right = rng.random((len(ROW), 5)) < np.array([[0.9, *[0.25] * 4], [0.9] * 5])[SIDE]
    return Problem(X, SIDE, ROW < 2, {"votes": SIDE[:, None] ^ ~is_right})


def stranger_in_the_pool(rng):
    """Two classes, and a third of the pool in a far cluster that has no label."""
    X = rng.normal(size=(len(ROW), 2)) + np.outer(SIGN, [2, 0])
    X[60:220] = rng.normal(size=(160, 2)) + np.array([15, 0])
    return Problem(X, SIDE, ROW < 30)


EQUAL_SKILL = {"confusion": [[0.7, 0.3], [0.3, 0.7]]}
CLAIMS = [
    Claim(models.SelectedLabels(), favoured_class, 0.2, [models.JointMixture()], 0.25),
    Claim(models.Annotators(), uneven_sources, 0.09, [EQUAL_SKILL], 0.25),
    Claim(models.NovelClass(), stranger_in_the_pool, 0.05, [models.JointMixture()], 0.15),
]
