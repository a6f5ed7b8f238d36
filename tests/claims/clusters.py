"""Problems that need the assumptions of the entries that build on clusters, curves and experts."""

import numpy as np

from claims import (
    GP,
    LOGISTIC,
    NEAREST_NEIGHBOUR,
    ROW,
    SIGN,
    WITHOUT_POOL,
    Claim,
    Problem,
    moons,
    stripes,
)
from ssl_ppl import models


def valley(rng):
    X = rng.normal(size=(len(ROW), 2))
    return Problem(X, 1 * (X[:, 1] > 1.5 * np.abs(X[:, 0]) - 1), ROW < 150)


def cut_clusters(rng):
    """Two clusters, each of which is cut in two, and the opposite way round."""
    X = rng.normal(size=(len(ROW), 2))
    return Problem(X + np.outer(SIGN, [4, 0]), 1 * (SIGN * X[:, 1] > 0), ROW < 80)


CLAIMS = [
    Claim(models.MixtureOfExperts(num_experts=2), valley, 0.07, [LOGISTIC], 0.15),
    Claim(models.ClusterThenLabel(num_components=2), stripes, 0.03, [WITHOUT_POOL, GP], 0.15),
    Claim(models.LocalExperts(num_components=2), cut_clusters, 0.1, [{"spread": 0.0}], 0.3),
    Claim(models.GTMMixture(), moons, 0.02, [WITHOUT_POOL, GP], 0.1),
    Claim(models.MixtureMetric(), stripes, 0.02, [WITHOUT_POOL, NEAREST_NEIGHBOUR], 0.15),
]
