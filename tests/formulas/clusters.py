"""The log densities of the entries that build on clusters, curves and experts."""

from functools import reduce

import numpy as np
import numpyro.distributions as dist
from scipy import stats
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from formulas import (
    KNOWN,
    LINEAR,
    STANDARD,
    WITH_ONES,
    X,
    experts,
    formula,
    joint_likelihood,
    learned,
    normal_densities,
    of_labels,
    principal_scores,
    rbf,
    signed_like,
    y,
)


@formula("gtm-mixture", grid_size=4, maps_per_class=2, scaling="standard")
@formula("gtm-mixture", grid_size=3, latent_dim=2, pure=True, scaling="standard")
def gtm_mixture(draw, model, data):
    side, count = np.linspace(0, 1, model.grid_size)[:, None], 3 * model.maps_per_class
    vectors, values, _ = np.linalg.svd(rbf(side, side, 0.15 * model.latent_dim))
    basis = reduce(np.kron, [vectors * np.sign(vectors[0]) * values**0.5] * model.latent_dim)
    maps, weights = draw.normal("maps", count, len(basis), 4), draw.shares("weights", [2] * count)
    variance = draw("variance", stats.invgamma(1, scale=1 / 10), count)
    logits = None if model.pure else 3 * basis @ draw.normal("logits", count, len(basis), 3)
    log_joint = np.full((30, 3), -np.inf)
    for m in range(count):
        nodes, own = X.mean(0) + X.std(0) * (basis @ maps[m]), np.eye(3)[m // model.maps_per_class]
        table = own if model.pure else softmax((4 + np.log(2)) * own + logits[m], 1)
        each = stats.norm.logpdf(X[:, None], nodes, variance[m] ** 0.5 * X.std(0)).sum(2)
        log_map = logsumexp(each[..., None], 1, b=table * weights[m] / len(nodes))
        log_joint = np.logaddexp(log_joint, log_map)
    return joint_likelihood(log_joint)


class Mixture:
    """The mixture of the inputs: the library's mode or, in a joint fit, a draw from its prior."""

    def __init__(self, draw, model, clusters):
        self.scores = signed_like(STANDARD @ clusters.principal.axes, principal_scores(STANDARD))
        self.weights, self.loc, self.precision = clusters.weights, clusters.loc, clusters.precision
        self.log_density = 0.0
        if model.inputs == "joint":  # The scores have a mean variance of one as they are.
            scale = self.scores.std(0)
            self.weights = draw.shares("weights", [2, 2])
            self.loc = draw("loc", stats.norm(0, 2.5 * scale), 2, 4)
            narrow = stats.invwishart(6, np.diag(2 * scale**2 / 2**0.5))
            self.precision = np.linalg.inv(draw.each("covariance", [narrow] * 2))
            self.log_density = logsumexp(self.log_joint(self.scores), 1).sum()

    def log_joint(self, at):
        return np.log(self.weights) + normal_densities(at, self.loc, np.linalg.inv(self.precision))

    def responsibilities(self, at=None):
        return softmax(self.log_joint(self.scores if at is None else at), 1)


@formula("cluster-then-label", num_components=2, scaling="standard")
def cluster_then_label(draw, model, data):
    mixture = Mixture(draw, model, learned(model))
    table = draw.shares("table", np.full((2, 3), 1 + 0.5 / 3))
    return of_labels(np.log(mixture.responsibilities() @ table))


@formula("local-experts", num_components=2, scaling="standard")
def local_experts(draw, model, data):
    gate, Z = Mixture(draw, model, learned(model).clusters).responsibilities(), LINEAR
    centres = gate.T @ Z / gate.sum(0)[:, None]
    width = np.sqrt(np.sum(gate * cdist(Z, centres, "sqeuclidean")) / 30)
    return of_labels(np.log((gate[..., None] * experts(draw, Z, centres, width)).sum(1)))


@formula("mixture-of-experts")
def mixture_of_experts(draw, model, data):
    gate = softmax(5 * WITH_ONES @ draw.normal("gate", 5, 4), 1)
    return of_labels(np.log((gate[..., None] * experts(draw, LINEAR, np.zeros((4, 4)))).sum(1)))


def copied(draw, odds):
    """Each labelled row copies the label of another, with the `odds[row, example]`."""
    noise, labels = draw("noise", stats.beta(1.5, 20)), y[KNOWN]
    right = (odds * (labels[:, None] == labels)).sum(1) / odds.sum(1)
    return np.log((1 - noise) * right + noise / 3).sum()


@formula("mixture-metric", num_components=2, scaling="standard")
@formula(
    "mixture-metric",
    num_components=2,
    inputs="joint",
    power=dist.Uniform(2.0, 6.0),
    scaling="standard",
)
def mixture_metric(draw, model, data):
    mixture = Mixture(draw, model, learned(model).distances.clusters)
    examples = mixture.scores[KNOWN]
    power = draw("power", stats.uniform(2, 4)) if model.inputs == "joint" else 6

    def path(a, b):
        stops = np.vstack([a, b, mixture.loc])
        metrics = np.tensordot(mixture.responsibilities(stops), mixture.precision, 1)
        ends = list(zip(stops, metrics, strict=True))
        squares = np.array([[(u - v) @ (A + B) @ (u - v) / 2 for u, A in ends] for v, B in ends])
        return shortest_path(squares ** (power / 2))[0, 1] ** (1 / power)

    straight = draw("straight", stats.beta(3, 3))
    stretched = examples * draw.log_normal("relevance", 1, 0.15, 4)
    paths, lines = cdist(examples, examples, path), cdist(stretched, stretched)
    distances = paths ** (1 - straight) * lines**straight
    np.fill_diagonal(distances, np.inf)
    return mixture.log_density + copied(draw, distances ** -draw.log_normal("sharpness", 4, 0.7))
