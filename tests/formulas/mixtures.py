"""The log densities of the mixtures."""

import numpy as np
from cases import blanked
from scipy import stats
from scipy.spatial.distance import cdist

from formulas import (
    KNOWN,
    ROW,
    STANDARD,
    WORDS,
    X,
    documents,
    features_of,
    formula,
    gaussians,
    joint_likelihood,
    normal_densities,
    signed_like,
    y,
)
from ssl_ppl import models


def means_and_covariances(draw, covariance, table=X):
    if covariance != "shared":
        return gaussians(draw, 3, covariance, table)
    loc = draw("loc", stats.norm(table.mean(0), 2.5 * table.std(0)), 3, 4)
    variance = draw("variance", stats.invgamma(2, scale=1.5 * table.var(0)), 4)
    return loc, np.array([np.diag(variance)] * 3)


@formula("joint-mixture")
@formula("joint-mixture", covariance="spherical", unlabeled_weight=0.3)
@formula("joint-mixture", covariance="tied")
@formula("joint-mixture", covariance="full")
def joint_mixture(draw, model, data):
    weights = draw.shares("weights", [2, 2, 2])
    densities = normal_densities(X, *means_and_covariances(draw, model.covariance or "diag"))
    return joint_likelihood(np.log(weights) + densities, model.unlabeled_weight)


@formula("joint-mixture", family=models.Subspace(rank=2))
def subspace(draw, model, data):
    """Each class is a normal density of the whole row, in the table's own units."""
    _, lengths, axes = np.linalg.svd(STANDARD / 30**0.5)
    on, off = signed_like(data.state.projection.axes, axes[:2].T, atol=1e-5), axes[2:].T
    loc, covariances = gaussians(draw, 3, "full", STANDARD @ on)
    covariances = on @ covariances @ on.T + np.mean(lengths[2:] ** 2) * off @ off.T
    scale = X.std(0)
    normals = X.mean(0) + loc @ on.T * scale, covariances * np.outer(scale, scale)
    log_weights = np.log(draw.shares("weights", [2, 2, 2]))
    return joint_likelihood(log_weights + normal_densities(X, *normals))


_rng = np.random.default_rng(2)
TALLIES, FLAGS, CODES = _rng.poisson(2, (30, 4)), _rng.random((30, 1)) < 0.3, ROW // 7 % 3
_GROUPS = [([0], "student-t"), ([1, 2, 3], "multinomial"), ([4], "poisson"), ([5], "bernoulli")]
_PRODUCT = models.Product([*_GROUPS, ([6], "categorical")])


@formula("joint-mixture", np.column_stack([X[:, 0], TALLIES, FLAGS, CODES]), family=_PRODUCT)
def product_of_the_other_families(draw, model, data):
    loc, variance = gaussians(draw, 3, table=X[:, :1], prefix="group0.")
    log_joint = stats.t.logpdf(X[:, :1], 4, loc.T, variance.ravel() ** 0.5)
    probs, counts = draw.shares("group1.probs", np.full((3, 3), 2)), TALLIES[:, None, :3]
    log_joint += stats.multinomial.logpmf(counts, counts.sum(2), probs)
    rate = draw("group2.rate", stats.gamma(1.5, scale=2 * TALLIES[:, 3].mean()), 3, 1)
    log_joint += stats.poisson.logpmf(TALLIES[:, 3:], rate.T)
    probs = draw("group3.probs", stats.beta(1 + 2 * FLAGS.mean(), 3 - 2 * FLAGS.mean()), 3, 1)
    log_joint += stats.bernoulli.logpmf(FLAGS, probs.T)
    log_joint += np.log(draw.shares("group4.probs", np.full((3, 1, 3), 1 + 2 / 3))[:, 0, CODES].T)
    return joint_likelihood(log_joint + np.log(draw.shares("weights", [2, 2, 2])))


@formula("separator-mixture")
@formula("separator-mixture", centers_per_class=2)
def separator_mixture(draw, model, data):
    """Eq. 12."""
    if model.centers_per_class:
        table = np.eye(3)[[0, 0, 1, 1, 2, 2]]
    else:
        table = draw.shares("table", np.full((9, 3), 1 + 0.2 / 3))
    weights = draw.shares("weights", [2] * len(table))
    densities = np.exp(normal_densities(X, *gaussians(draw, len(table))))
    return joint_likelihood(np.log(weights * densities @ table))


@formula("text-mixture", WORDS)
@formula("text-mixture", WORDS, unlabeled_weight=0.3)
def text_mixture(draw, model, data):
    weights = draw.shares("weights", [2 + model.unlabeled_weight * 30 / 6] * 3)
    densities = documents(draw, "probs", 10, [0.03] * 3, model.unlabeled_weight)
    return joint_likelihood(np.log(weights) + densities, model.unlabeled_weight)


@formula("factor-mixture", rank=2)
@formula("factor-mixture", rank=2, noise="spherical")
@formula("factor-mixture", blanked(X, 0.05), rank=2, noise="diag")
def factor_mixture(draw, model, data):
    table = features_of(data)
    scale, Z = np.nanstd(table, 0)[:, None], np.nan_to_num(stats.zscore(table, nan_policy="omit"))
    _, lengths, axes = np.linalg.svd(Z / 30**0.5)
    principal = signed_like(data.state[1], scale * axes[:2].T * lengths[:2], atol=1e-5)
    W = draw("loadings", stats.norm(0.3 * principal, scale / 2**0.5), 3, 4, 2)
    loc, noise = means_and_covariances(draw, model.noise, table)
    densities = normal_densities(table, loc, W @ W.mT + noise)
    return joint_likelihood(np.log(draw.shares("weights", [2, 2, 2])) + densities)


@formula("kernel-proportions")
def kernel_proportions(draw, model, data):
    squares = cdist(STANDARD, STANDARD[KNOWN], "sqeuclidean")
    width = np.sqrt(np.where(squares > 0, squares, np.inf).min(1).mean() / 4)
    windows = stats.norm.pdf(STANDARD[:, None], STANDARD, width).prod(2)
    densities = np.column_stack([windows[:, y == t].mean(1) for t in range(3)])
    return joint_likelihood(np.log(draw.shares("weights", [2, 2, 2]) * densities))
