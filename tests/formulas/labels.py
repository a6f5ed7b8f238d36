"""The log densities of the entries that model how the labels came about."""

import numpy as np
from scipy import stats

from formulas import (
    KNOWN,
    NUM_LABELS,
    POOL_SIZE,
    X,
    formula,
    gaussians,
    joint_likelihood,
    normal_densities,
)


@formula("selected-labels")
def selected_labels(draw, model, data):
    rates = draw("label_rates", stats.beta(2, 1 + (POOL_SIZE + 1) / (NUM_LABELS + 1)), 3)
    chance = draw.shares("weights", [2, 2, 2]) * np.where(KNOWN[:, None], rates, 1 - rates)
    return joint_likelihood(np.log(chance) + normal_densities(X, *gaussians(draw, 3)))
