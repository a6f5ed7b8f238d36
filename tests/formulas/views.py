"""The log densities of the entries with views."""

from itertools import combinations

import numpy as np
from scipy import linalg, special
from scipy.special import softmax

from formulas import (
    COUNTS,
    LINEAR,
    NUM_LABELS,
    ROW,
    STANDARD,
    WORDS,
    X,
    balanced_intercept,
    documents,
    features_of,
    formula,
    gaussians,
    joint_likelihood,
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
)

VIEWS = [[0, 1], [2, 3]]


@formula("co-em", np.hstack([WORDS, X]), views=[slice(100), slice(100, None)])
def co_em(draw, model, data):
    sizes = 30 * (COUNTS + 0.1) / (COUNTS + 0.1).sum()
    weights = draw.shares("weights", 2 + sizes / 2)
    words = documents(draw, "view0.probs", 5, 0.15 * sizes / sizes.mean())
    reals = normal_densities(X, *gaussians(draw, 3, prefix="view1."))
    return joint_likelihood(np.log(weights) + words + reals)


@formula("co-training", views=VIEWS)
def co_training(draw, model, data):
    views = [principal_scores(STANDARD[:, view]) for view in VIEWS]
    scores = signed_like(features_of(data), np.hstack(views))
    within = np.diag(np.concatenate([v.var(0) + 0.1 * v.var(0).max() for v in views]))
    between = np.cov(scores.T, ddof=0) * np.kron(1 - np.eye(2), np.ones((2, 2)))
    correlation, directions = (found[..., [3, 2]] for found in linalg.eigh(between, within))
    shared = scores @ signed_like(data.state.directions, directions)
    shared *= correlation ** (draw.log_normal("decay", 4, 0.7) / 2)
    agreement = draw.log_normal("agreement", 1, 0.15)
    features = np.hstack([of_radius_one(scores, ROW), agreement * of_radius_one(shared, ROW)])
    strength = draw.log_normal("strength", 10, 1)
    return softmax_regression(draw, strength * of_radius_one(features, ROW))


@formula("co-boost", views=[[0], [2]], num_rules=3)
def co_boost(draw, model, data):
    """A view's three rules are those at the eighths of its column that split it most evenly."""
    weights = sparse_weights(draw.normal("coefficients", 6, 3)).reshape(2, 3, 3)
    intercept, loss = balanced_intercept(draw, 5 * NUM_LABELS), 0.0
    for (column,), w in zip(model.views, weights, strict=True):
        rules = X[:, [column]] > np.quantile(X[:, column], [4 / 8, 3 / 8, 5 / 8], method="lower")
        shortfall = -margins(2 * ((rules - rules.mean(0)) @ w + intercept))
        loss += np.where(shortfall < 5, np.exp(shortfall), np.exp(5) * (shortfall - 4))
    return with_latent_labels(loss, 5 * NUM_LABELS)


@formula("co-learning")
def co_learning(draw, model, data):
    intercept, log_p = 4 * balanced_intercept(draw, 2 * NUM_LABELS), 0.0
    for j, phi in enumerate([5 * LINEAR, 10 * pool_kernel_features(features_of(data)[:, 4:])]):
        w = draw.normal(f"part{j}.coefficients", phi.shape[1], 3)
        log_p += special.log_softmax((phi - phi.mean(0)) @ w + intercept, 1)
    return with_latent_labels(-log_p, 2 * NUM_LABELS)


@formula("imax", views=[[0, 1], [2], [3]], num_hidden=2, strength=2.0, criterion="information")
@formula("imax", views=VIEWS, num_hidden=2, strength=2.0, criterion="disagreement", pool_weight=0.5)
def imax(draw, model, data):
    """Eq. 14 for each pair of views. The views vote on the first one's group by naive Bayes."""
    count, hidden, groups = len(model.views), draw.normal("hidden", 4, 2), []
    bias, output = draw.normal("bias", count, 2), draw.normal("output", count, 2, 3)
    for v, view in enumerate(model.views):
        scores = of_radius_one(principal_scores(STANDARD[:, view]), ROW)
        inputs = signed_like(features_of(data)[:, view], scores)
        groups.append(softmax(np.tanh(2 * inputs @ hidden[view] + bias[v]) @ output[v], 1))

    coherence, belief = 0.0, groups[0]
    for a, b in combinations(groups, 2):
        joint, chance = a.T @ b / 30, np.outer(a.mean(0), b.mean(0))
        if model.criterion == "information":
            coherence += np.sum(joint * np.log(joint / chance))
        else:
            coherence += np.trace(joint - chance)
        if a is groups[0]:
            belief = belief * (b @ (joint / chance).T)
    table = draw.shares("table", 1 + 0.01 / 3 + 0.2 * np.eye(3))
    p = belief / belief.sum(1, keepdims=True) @ table
    return model.pool_weight * 30 * coherence + of_labels(np.log(p))
