"""Problems that need the assumptions of the entries with margins and penalties on the pool."""

import numpy as np

from claims import LOGISTIC, ROW, Claim, Problem, faint_columns, rare_class, stripes
from ssl_ppl import models


def step(rng):
    """A step to fit by a polynomial of degree 10, from 12 targets that miss both ends."""
    x = rng.uniform(size=(len(ROW), 1))
    x[:12, 0] = np.linspace(0.15, 0.85, 12)
    return Problem(x, (x[:, 0] > 0.5) + rng.normal(0, 0.05, len(ROW)), ROW < 12)


LINEAR = {"kernel": "linear", "scaling": "none"}

CLAIMS = [
    Claim(
        models.RestrictedBayes(num_components=2), faint_columns, 0.03, [{"cluster_share": 0}], 0.08
    ),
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
    Claim(models.AndersonLogistic(), rare_class, 0.13, [LOGISTIC], 0.18),
]
