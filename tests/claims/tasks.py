"""Problems that need the assumptions of the entries that learn from related tasks."""

import numpy as np

from claims import LOGISTIC, NEAREST_NEIGHBOUR, ROW, SIDE, WITHOUT_POOL, Claim, Problem
from ssl_ppl import models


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

CLAIMS = [
    Claim(
        models.MixtureCoaching(), switched_rule, 0.2, [models.MixtureOfExperts(num_experts=2)], 0.3
    ),
    Claim(models.ResponseCoaching(), measured_margin, 0.05, [WITHOUT_POOL, LOGISTIC], 0.1),
    Claim(models.Multitask(), turning_planes, 0.15, [{"spread": 0.0}], 0.3),
    Claim(
        models.TransformationPrior(related=RELATED), round_or_tall, 0.1, [NEAREST_NEIGHBOUR], 0.25
    ),
]
