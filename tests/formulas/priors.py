"""The log densities of the conditional priors and their labels-only baselines."""

import numpy as np
from scipy import linalg, stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from formulas import (
    CAPPED,
    KNOWN,
    LINEAR,
    NUM_LABELS,
    ROW,
    X,
    features_of,
    formula,
    gaussians,
    learned,
    of_radius_one,
    rbf,
    signed_like,
    softmax_regression,
    with_kernel,
)
from ssl_ppl import models


def kernel_features(Z, length_scale, width):
    """A function's values at the labelled rows are `L w`, where `L L^T` is their kernel matrix."""
    root = np.linalg.cholesky(rbf(Z[KNOWN], Z[KNOWN], length_scale) + 1e-5 * np.eye(NUM_LABELS))
    features = rbf(Z, Z[KNOWN], length_scale) @ np.linalg.inv(root).T
    return np.pad(features, [(0, 0), (0, width - NUM_LABELS)])


@formula("logistic")
def logistic(draw, model, data):
    return softmax_regression(draw, draw.log_normal("strength", 5, 0.5) * LINEAR)


@formula("gp")
def gp(draw, model, data):
    features = kernel_features(LINEAR, draw.log_normal("length_scale", 1, 0.5), data.num_features)
    return softmax_regression(draw, draw.log_normal("strength", 10, 0.5) * features)


INPUTS = models.MixtureDensity(num_components=2, covariance="spherical")


def mode_of_inputs():
    inputs, _ = learned(models.InputDependent(INPUTS))
    return {name: np.asarray(draws[0], float) for name, draws in inputs.draws.items()}


def input_log_joint(weights, loc, variance):
    return np.log(weights) + stats.norm.logpdf(X[:, None], loc, variance[:, None] ** 0.5).sum(2)


@formula("input-dependent", input_model=INPUTS, inputs="plugin")
@formula("input-dependent", input_model=INPUTS, inputs="joint")
def input_dependent(draw, model, data):
    """Eq. 13, or its last two factors at the mode of the model of the inputs."""
    if is_joint := model.inputs == "joint":
        draw.shares("weights", [2, 2]), gaussians(draw, 2, "spherical")
    log_joint = input_log_joint(**(draw.values if is_joint else mode_of_inputs()))
    features = draw.log_normal("strength", 3, 1) * softmax(log_joint, 1)
    return is_joint * logsumexp(log_joint, 1).sum() + softmax_regression(draw, features)


@formula("fisher-kernel", input_model=INPUTS, form="linear")
@formula("fisher-kernel", input_model=INPUTS, form="exponential")
def fisher_kernel(draw, model, data):
    """Eq. 16, with scores by finite differences and the pool's own Fisher matrix."""

    def log_p(mu):
        parts = np.r_[mu[0], 1 - mu[0]], mu[1:9].reshape(2, 4), mu[9:]
        return logsumexp(input_log_joint(*parts), 1)

    mode = mode_of_inputs()
    mu = np.r_[mode["weights"][0], mode["loc"].ravel(), mode["variance"]]
    scores = np.column_stack([(log_p(mu + h) - log_p(mu - h)) / 2e-6 for h in 1e-6 * np.eye(11)])
    Z = of_radius_one(scores @ np.linalg.cholesky(np.linalg.inv(np.cov(scores.T))))
    if model.form == "linear":
        features = with_kernel(features_of(data), Z @ Z.T, atol=1e-3)
    else:
        features = kernel_features(Z, draw.log_normal("length_scale", 1, 0.5), data.num_features)
    return softmax_regression(draw, draw.log_normal("strength", 10, 0.7) * features)


@formula("cluster-kernel", X + 1000 * (ROW[:, None] < 10), sizes=(2, 3), restarts=2)
def cluster_kernel(draw, model, data):
    """Every mixture of two finds the two far clusters here. Mixtures of three may differ."""
    twos, threes = np.split(features_of(data), [4], 1)
    membership = of_radius_one(np.eye(2)[1 * (ROW < 10)], ROW)
    with_kernel(twos, membership @ membership.T, atol=1e-4)
    np.testing.assert_allclose(threes, of_radius_one(threes, ROW), atol=1e-4)
    strength = draw.log_normal("strength", 3 / 2**0.5, 1, 2)
    return softmax_regression(draw, np.hstack([strength[0] * twos, strength[1] * threes]))


@formula("graph-prior", num_neighbors=12, num_functions=5)
def graph_prior(draw, model, data):
    distance = cdist(CAPPED, CAPPED)
    radius = np.sort(distance, 1)[:, [11]]
    links = softmax(np.where(distance <= radius, -12 * (distance / radius) ** 2, -np.inf), 1)
    ties = links.T @ ((np.median(radius) / radius) ** 2 * links) * (1 - np.eye(30))
    values, functions = linalg.eigh(np.diag(ties.sum(1)) - ties, np.diag(ties.sum(1)))
    features = signed_like(features_of(data), stats.zscore(links @ functions[:, 1:6]), atol=5e-3)
    np.testing.assert_allclose(data.state, values[1:6], atol=1e-5)
    strength = draw.log_normal("strength", 10, 1)
    variance = (np.asarray(data.state) + draw.log_normal("offset", 5e-5, 2)) ** -2
    return softmax_regression(draw, strength * np.sqrt(variance / variance.sum()) * features)
