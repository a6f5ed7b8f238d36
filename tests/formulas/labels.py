"""The log densities of the entries that model how the labels came about."""

import numpy as np
from scipy import special, stats

from formulas import (
    KNOWN,
    NUM_LABELS,
    POOL_SIZE,
    ROW,
    STANDARD,
    X,
    formula,
    gaussians,
    joint_likelihood,
    normal_densities,
    of_radius_one,
    y,
)
from ssl_ppl import models

RATE = stats.beta(2, 1 + (POOL_SIZE + 1) / (NUM_LABELS + 1))
# Simulated votes, on some rows that have a label and some that have none.
VOTES = np.where((ROW % 3 == 0)[:, None], -1, np.random.default_rng(2).integers(-1, 3, (30, 2)))


def with_a_table(draw, count, covariance="diag"):
    """`p(x, k)` as `[row, k]`, and `P(t | k)`."""
    densities = np.exp(normal_densities(X, *gaussians(draw, count, covariance)))
    table = draw.shares("table", np.full((count, 3), 1 + 0.2 / 3))
    return draw.shares("weights", [2] * count) * densities, table


@formula("selected-labels")
@formula("selected-labels", num_components=4)
def selected_labels(draw, model, data):
    rates = draw("label_rates", RATE, 3)
    if model.num_components:
        joint = np.matmul(*with_a_table(draw, 4))
    else:
        densities = np.exp(normal_densities(X, *gaussians(draw, 3)))
        joint = draw.shares("weights", [2, 2, 2]) * densities
    return joint_likelihood(np.log(joint * np.where(KNOWN[:, None], rates, 1 - rates)))


@formula("novel-class")
def novel_class(draw, model, data):
    """Each row's chance of its label, or of none, is a geometric mean over the two natures."""
    (joint, table), rates = with_a_table(draw, 5, "tied"), draw("label_rates", RATE, 3)
    angle = draw.values["novel_angle"] = draw.rng.uniform(0.1, 1.5, 5)
    novel = 1e-6 + (1 - 2e-6) * np.sin(angle) ** 2

    def chance(rates):
        return np.where(KNOWN[:, None], (table * rates).T[y], table @ (1 - rates))

    rows = np.sum(joint * chance(rates) ** (1 - novel) * chance(rates / 100) ** novel, 1)
    return np.log(rows).sum() - stats.entropy([novel, 1 - novel], [[0.1], [0.9]]).sum()


@formula("annotators", extras={"votes": VOTES})
@formula("annotators", extras={"votes": VOTES}, classifier=models.JointMixture())
def annotators(draw, model, data):
    confusion = draw.shares("confusion", np.tile(np.where(np.eye(3), 3, 1.5), (2, 1, 1)))
    if isinstance(model.classifier, models.JointMixture):
        densities = np.exp(normal_densities(X, *gaussians(draw, 3)))
        p = draw.shares("weights", [2, 2, 2]) * densities
    else:
        Z, w = (
            of_radius_one(STANDARD, KNOWN | (VOTES >= 0).any(1)),
            draw.normal("coefficients", 5, 3),
        )
        p = special.softmax(draw.log_normal("strength", 5, 0.5) * Z @ w[:-1] + w[-1], 1)
    for row, source in np.argwhere(VOTES >= 0):
        p[row] *= confusion[source, :, VOTES[row, source]]
    return joint_likelihood(np.log(p))
