"""The log densities of the entries with views."""

from itertools import combinations

import numpy as np
from scipy import linalg, special, stats
from scipy.special import softmax

from formulas import (
    COUNTS,
    KNOWN,
    LINEAR,
    NUM_LABELS,
    POOL_SIZE,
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
    learned,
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


WORDS_AND_REALS = [slice(100), slice(100, None)]


@formula("co-em", np.hstack([WORDS, X]), views=WORDS_AND_REALS)
@formula("co-em", np.hstack([WORDS, X]), views=WORDS_AND_REALS, length=5.0)
def co_em(draw, model, data):
    sizes = 30 * (COUNTS + 0.1) / (COUNTS + 0.1).sum()
    weights, smoothing = draw.shares("weights", 2 + sizes / 2), 0.1 * sizes / sizes.mean()
    if model.length:
        words = documents(draw, "view0.probs", 5, 5 * smoothing)
    else:
        usage = WORDS.mean(0) / WORDS.mean() + 0.1
        probs = draw.shares("view0.probs", 1 + np.outer(WORDS.sum(1).mean() * smoothing, usage))
        words = np.array([stats.multinomial.logpmf(row, row.sum(), probs) for row in WORDS])
    reals = normal_densities(X, *gaussians(draw, 3, prefix="view1."))
    return joint_likelihood(np.log(weights) + words + reals)


@formula("co-training", views=VIEWS)
def co_training(draw, model, data):
    views = [principal_scores(STANDARD[:, view]) for view in VIEWS]
    scores = signed_like(features_of(data), np.hstack(views))
    within = np.diag(np.concatenate([v.var(0) + 0.3 * v.var(0).max() for v in views]))
    between = np.cov(scores.T, ddof=0) * np.kron(1 - np.eye(2), np.ones((2, 2)))
    correlation, directions = (found[..., [3, 2]] for found in linalg.eigh(between, within))
    shared = scores @ signed_like(data.state.directions, directions)
    shared *= correlation ** (draw.log_normal("decay", 4, 0.7) / 2)
    agreement = draw.log_normal("agreement", 1, 1)
    features = np.hstack([of_radius_one(scores, ROW), agreement * of_radius_one(shared, ROW)])
    strength = draw.log_normal("strength", 4, 0.5)
    return softmax_regression(draw, strength * of_radius_one(features, ROW))


@formula("co-boost", views=[[0], [1, 2], [3]], num_rules=3, pool_weight=2.0)
@formula("co-boost", views=[[0], [2]], num_rules=3, strength=1.0, norm=1)
def co_boost(draw, model, data):
    """The rules that boosting chose are taken as given."""
    count, mass = len(model.views), min(model.pool_weight * NUM_LABELS, POOL_SIZE)
    z = draw.normal("coefficients", 3 * count, 3).reshape(count, 3, 3)
    weights = 0.2 * z if model.norm == 2 else sparse_weights(z)
    intercept, votes = balanced_intercept(draw, mass), []
    for view, w in zip(learned(model)[0].bases, weights, strict=True):
        rules = X[:, view.columns][:, view.features.columns] > view.features.thresholds
        votes.append(2 * ((rules - rules.mean(0)) @ w + intercept))
    total = 0.0
    for v, own in enumerate(votes):
        odds = np.exp(own[:, None, :] - own[:, :, None]).mean(2)  # [row, label], with its own
        odds = np.where(odds < np.exp(5), odds, np.exp(5) * (np.log(odds) - 4))
        loss, taught = (3 * odds - 1) / 2, softmax(10 * np.delete(votes, v, 0).mean(0), 1)
        total -= of_labels(loss) + mass * (taught * loss)[~KNOWN].sum(1).mean()
    return total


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
    return (model.pool_weight or 1 / special.comb(count, 2)) * 30 * coherence + of_labels(np.log(p))
