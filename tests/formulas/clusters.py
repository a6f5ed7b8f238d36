"""The log densities of the entries that build on clusters, curves and experts."""

from functools import reduce

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from formulas import (
    CAPPED,
    CAPPED_UNITS,
    KNOWN,
    LINEAR,
    WITH_ONES,
    X,
    copied_labels,
    experts,
    formula,
    joint_likelihood,
    learned,
    normal_densities,
    of_labels,
    of_radius_one,
    principal_scores,
    rbf,
    signed_like,
)


@formula("gtm-mixture", grid_size=4, maps_per_class=2)
@formula("gtm-mixture", grid_size=3, latent_dim=2)
def gtm_mixture(draw, model, data):
    side, count = np.linspace(0, 1, model.grid_size)[:, None], 3 * model.maps_per_class
    vectors, values, _ = np.linalg.svd(rbf(side, side, 0.15 * model.latent_dim))
    basis = reduce(np.kron, [vectors * np.sign(vectors[0]) * values**0.5] * model.latent_dim)
    maps, weights = draw.normal("maps", count, len(basis), 4), draw.shares("weights", [2] * count)
    variance = draw("variance", stats.invgamma(1, scale=CAPPED.var(0).mean() / 10), count)
    log_joint = np.full((30, 3), -np.inf)
    for m in range(count):
        nodes, t = X.mean(0) + X.std(0) * (basis @ maps[m]), m // model.maps_per_class
        each = stats.norm.logpdf(X[:, None], nodes, variance[m] ** 0.5 * CAPPED_UNITS).sum(2)
        log_map = logsumexp(each, 1, b=weights[m] / len(nodes))
        log_joint[:, t] = np.logaddexp(log_joint[:, t], log_map)
    return joint_likelihood(log_joint)


def responsibilities(clusters, scores):
    densities = normal_densities(scores, clusters.loc, np.linalg.inv(clusters.precision))
    return softmax(np.log(clusters.weights) + densities, 1)


def scores_of(clusters):
    return signed_like(CAPPED @ clusters.principal.axes, principal_scores(CAPPED))


@formula("cluster-then-label", num_components=2)
def cluster_then_label(draw, model, data):
    clusters, table = learned(model), draw.shares("table", np.full((2, 3), 1 + 0.5 / 3))
    return of_labels(np.log(responsibilities(clusters, scores_of(clusters)) @ table))


@formula("local-experts", num_components=2)
def local_experts(draw, model, data):
    clusters, Z = learned(model).clusters, of_radius_one(CAPPED)
    gate = responsibilities(clusters, scores_of(clusters))
    centres = gate.T @ Z / gate.sum(0)[:, None]
    width = np.sqrt(np.sum(gate * cdist(Z, centres, "sqeuclidean")) / 30)
    return of_labels(np.log((gate[..., None] * experts(draw, Z, centres, width)).sum(1)))


@formula("mixture-of-experts")
def mixture_of_experts(draw, model, data):
    gate = softmax(5 * WITH_ONES @ draw.normal("gate", 5, 4), 1)
    return of_labels(np.log((gate[..., None] * experts(draw, LINEAR, np.zeros((4, 4)))).sum(1)))


@formula("mixture-metric", num_components=2)
def mixture_metric(draw, model, data):
    clusters = learned(model).distances.clusters
    examples = scores_of(clusters)[KNOWN]

    def distance(a, b):
        stops = np.vstack([a, b, clusters.loc])
        metrics = np.tensordot(responsibilities(clusters, stops), clusters.precision, 1)
        ends = list(zip(stops, metrics, strict=True))
        squares = np.array([[(u - v) @ (A + B) @ (u - v) / 2 for u, A in ends] for v, B in ends])
        return shortest_path(squares**3)[0, 1] ** (1 / 6)

    return copied_labels(draw, cdist(examples, examples, distance)[..., None])
