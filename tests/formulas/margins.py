"""The log densities of the entries with margins and penalties on the pool."""

from itertools import permutations

import numpy as np
import pytest
from scipy import optimize, special, stats

from formulas import (
    CAPPED,
    COUNTS,
    KNOWN,
    LINEAR,
    NUM_LABELS,
    POOL_SIZE,
    ROW,
    SHARES,
    STANDARD,
    balanced_intercept,
    features_of,
    formula,
    margins,
    normal_densities,
    of_labels,
    of_radius_one,
    pool_kernel_features,
    principal_scores,
    signed_like,
    softmax_regression,
    sparse_weights,
    with_latent_labels,
    y,
)


@formula("adaptive-regularization", degree=2, criterion="multiplicative")
@formula("adaptive-regularization", degree=2, criterion="additive")
def adaptive_regularization(draw, model, data):
    scores = principal_scores(STANDARD)
    z, size = scores / np.abs(scores).max(0), scores.std(0) / np.sqrt(scores.var(0).sum())
    legendre = np.hstack([size * 3**0.5 * z, size * 5**0.5 * (3 * z**2 - 1) / 2])
    found = signed_like(np.asarray(data.X)[data.y >= 0], legendre[KNOWN])  # It keeps no pool.
    terms = 10 * legendre * np.sign(np.sum(found * legendre[KNOWN], 0))
    labels, w = softmax_regression(draw, terms), draw.values["coefficients"]
    squares = ((terms @ w[:-1] + w[-1]) ** 2).sum(1)
    d, d_l = np.sqrt(squares.mean()), np.sqrt(squares[KNOWN].mean())
    gap = np.log(d / d_l) if model.criterion == "multiplicative" else d - d_l
    return labels - NUM_LABELS * np.hypot(gap, 0.03)


def machine_outputs(draw, model, data, strength, rows):
    is_linear = model.kernel == "linear"
    phi = of_radius_one(CAPPED, ROW) if is_linear else pool_kernel_features(features_of(data))
    z = draw.normal("coefficients", phi.shape[1], 3)
    weights = strength * (z if model.norm == 2 else sparse_weights(z))
    return (phi - phi.mean(0)) @ weights + balanced_intercept(draw, rows)


@formula("transductive-svm")
@formula("transductive-svm", kernel="linear", norm=1, pool_weight=2.0)
def transductive_svm(draw, model, data):
    rows = model.pool_weight * NUM_LABELS
    shortfall = 1 - margins(machine_outputs(draw, model, data, 3, rows), 0.1)
    return with_latent_labels(0.1 * np.logaddexp(0, shortfall / 0.1), rows, 0.1)


@formula("max-entropy-discrimination")
def max_entropy_discrimination(draw, model, data):
    """The mean-field objective of Jaakkola, Meila and Jebara, at each label's best distribution."""
    margin = margins(machine_outputs(draw, model, data, 2, NUM_LABELS), 0.2)
    multiplier = 5 * (1 - np.geomspace(1e-2, 1, 20_000))

    def cost(expected):
        """The relative entropy of the required margin is the conjugate of its term in the dual."""
        return (multiplier * (1 - expected) + np.log(1 - multiplier / 5)).max()

    def least_cost(own):
        def total(tilt):  # Of all distributions with one expected margin, this is the most even.
            q = special.softmax(tilt * own)
            return stats.entropy(q, np.ones(3)) + cost(q @ own)

        return optimize.minimize_scalar(total, bounds=(0, 5), options={"xatol": 1e-7}).fun

    labelled = sum(cost(own) for own in margin[KNOWN, y[KNOWN]])
    return -labelled - NUM_LABELS * np.mean([least_cost(own) for own in margin[~KNOWN]])


@formula("null-category")
@formula("null-category", pool_weight=None)
def null_category(draw, model, data):
    rows = POOL_SIZE if model.pool_weight is None else NUM_LABELS
    p = special.expit(margins(4 * machine_outputs(draw, model, data, 1, rows)) - 1)
    assert p.sum(1).max() < 1  # The rest is the null category's.
    return of_labels(np.log(p)) + rows * np.log(p[~KNOWN].sum(1)).mean()


@formula("anderson-logistic")
def anderson_logistic(draw, model, data):
    weights = draw.shares("weights", 1 + 2 * 4 * 3 * SHARES)
    log_ratio = 5 * of_radius_one(STANDARD, ROW) @ draw.normal("coefficients", 4, 3)
    ratio = np.exp(log_ratio + draw("intercept", stats.norm(0, 3), 3))
    odds = np.column_stack([COUNTS * ratio, POOL_SIZE * ratio @ weights])  # The pool is sample -1.
    return np.log(odds[ROW, y] / odds.sum(1)).sum()


@formula("restricted-bayes", num_components=4, inputs="joint")
def restricted_bayes(draw, model, data):
    """Eq. 19, with the error bounded by a sum over pairs of classes."""
    Z, indicators = LINEAR[KNOWN], np.eye(3)[y[KNOWN]] - 1 / 3
    ridge = np.linalg.solve(Z.T @ Z + np.eye(4), Z.T @ indicators)
    silverman = np.sqrt((LINEAR @ ridge).var(0).sum()) / np.linalg.norm(ridge) * NUM_LABELS**-0.2
    width = float(data.state[0].width[0])
    assert width == pytest.approx(silverman, rel=1e-4)

    scores = np.asarray(data.extras["coded inputs"], float)[:30]
    weights, loc = draw.shares("weights", np.full(4, 2)), draw("loc", stats.norm(0, 3), 4, 4)
    covariance = draw("variance", stats.invgamma(2)) * np.eye(4)
    log_joint = np.log(weights) + normal_densities(scores, loc, [covariance] * 4)
    r = special.softmax(log_joint, 1).T
    votes = r[:, KNOWN] @ np.eye(3)[y[KNOWN]]
    clusters = r.sum(1)[:, None] * votes / (votes.sum(1)[:, None] + 1)
    centres = np.vstack([Z, r @ LINEAR / r.sum(1)[:, None]])
    mass = np.vstack([np.eye(3)[y[KNOWN]] / NUM_LABELS, clusters / clusters.sum()]) / 2

    raw, intercept = draw.normal("direction", 4, 3), draw.normal("intercept", 3)
    length = np.linalg.norm(raw - raw.mean(1, keepdims=True))
    errors = 0.0
    for own, other in permutations(range(3), 2):
        normal = (raw[:, own] - raw[:, other]) / length
        lead = centres @ normal + intercept[own] - intercept[other]
        errors += mass[:, own] @ stats.norm.cdf(0, lead, width * np.linalg.norm(normal))
    inputs = special.logsumexp(log_joint, 1).sum()
    return inputs + raw.size * np.log(length) - NUM_LABELS * np.log(errors)
