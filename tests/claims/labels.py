"""Problems that need the assumptions of the entries that model how the labels came about."""

import numpy as np

from claims import ROW, SIDE, SIGN, Claim, Problem
from ssl_ppl import models


def favoured_class(rng):
    """Equally large classes, of which one is labelled far more often."""
    X = rng.normal(size=(len(ROW), 2)) + np.outer(SIGN, [1, 0])
    return Problem(X, SIDE, rng.random(len(ROW)) < np.where(SIDE, 0.02, 0.9))


CLAIMS = [
    Claim(models.SelectedLabels(), favoured_class, 0.2, [models.JointMixture()], 0.25),
]
