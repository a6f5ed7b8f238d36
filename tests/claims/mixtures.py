"""Problems that need the assumptions of the mixtures."""

import numpy as np
from scipy import sparse

from claims import (
    LOGISTIC,
    NEW,
    ROW,
    SIDE,
    WITHOUT_POOL,
    Claim,
    Problem,
    faint_columns,
    first_of_each,
    rare_class,
)
from ssl_ppl import models


def chequered(rng):
    """Four clusters, of which opposite ones share a class, hidden among columns of noise."""
    X = rng.normal(size=(len(ROW), 20))
    X[:, :2] += 4 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])[ROW % 4]
    return Problem(X, SIDE, ROW < 12)


def subspaces(rng):
    """Two classes that vary along two directions each, in more columns than there are rows."""
    W, loc, truth = rng.normal(size=(2, 200, 2)), 0.3 * rng.normal(size=(2, 200)), SIDE[: 60 + NEW]
    X = loc[truth] + (W[truth] @ rng.normal(size=(len(truth), 2, 1)))[..., 0]
    return Problem(X + rng.normal(size=X.shape), truth, first_of_each(truth, 5))


def topics(rng):
    """Short documents, whose few labelled ones show few of the 600 words."""
    words = 0.6 * rng.dirichlet(np.full(600, 0.3), 2) + 0.4 / 600
    return Problem(sparse.csr_array(rng.multinomial(25, words[SIDE])), SIDE, ROW < 4)


_INDEPENDENT = models.JointMixture(covariance="diag")

CLAIMS = [
    Claim(models.JointMixture(), faint_columns, 0.03, [WITHOUT_POOL, LOGISTIC], 0.08),
    Claim(models.SeparatorMixture(), chequered, 0.03, [WITHOUT_POOL, models.JointMixture()], 0.15),
    Claim(models.FactorMixture(rank=2), subspaces, 0.03, [_INDEPENDENT], 0.15),
    Claim(models.TextMixture(), topics, 0.03, [{"unlabeled_weight": 0}], 0.15),
    Claim(models.KernelProportions(width=0.5), rare_class, 0.13, [WITHOUT_POOL], 0.18),
]
