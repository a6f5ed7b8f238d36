"""Problems that need the assumptions of the entries with views."""

import numpy as np

from claims import ROW, SIDE, SIGN, WITHOUT_POOL, Claim, Problem, faint_columns, first_of_each
from ssl_ppl import models

HALVES = [slice(0, 10), slice(10, 20)]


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


CLAIMS = [
    Claim(models.CoTraining(HALVES), noisy_views, 0.03, [{"agreement": 0.0}], 0.15),
    Claim(models.CoEM(HALVES), split_views, 0.05, [models.JointMixture(), WITHOUT_POOL], 0.1),
    Claim(models.CoBoost(HALVES), faint_columns, 0.04, [{"pool_weight": 0}], 0.1),
    Claim(models.CoLearning(), faint_columns, 0.04, [{"pool_weight": 0}], 0.08),
    Claim(models.Imax(HALVES), stereograms, 0.05, [{"pool_weight": 0}], 0.3),
]
