"""Models that label, measure or split the clusters of the inputs, and experts under a gate."""

from functools import cache

import jax
import numpy as np
import pytest
from cases import error, point
from numpyro.infer.util import log_density
from scipy import special, stats
from scipy.sparse.csgraph import shortest_path
from sklearn.neighbors import KNeighborsClassifier

import ssl_ppl
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.mixtures.cluster_then_label import ClusterThenLabel
from ssl_ppl.models.mixtures.local_experts import LocalExperts
from ssl_ppl.models.mixtures.mixture_metric import MixtureMetric
from ssl_ppl.models.mixtures.mixture_of_experts import MixtureOfExperts

ROWS = np.arange(300)
noise = np.random.default_rng(0).normal(size=(300, 2))

# Four clusters, of which opposite ones share a class.
corner = ROWS % 4
SQUARE = noise + 5 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])[corner]
CHEQUERED = corner % 2
# The same, but the first cluster is cut in two.
CUT = np.where(corner == 0, noise[:, 0] > noise[:, 1], CHEQUERED)
# Two long clusters side by side, with labels at opposite ends.
along = np.linspace(-10, 10, 300)
STRIPES = np.column_stack([along, 2.0 * (ROWS % 2) + 0.1 * noise[:, 1]])
AT_THE_ENDS = np.where(np.isin(ROWS, [0, 20, 40, 259, 279, 299]), ROWS % 2, -1)
# One cloud, with a boundary shaped like a V.
VALLEY = 1 * (noise[:, 1] > 1.5 * np.abs(noise[:, 0]) - 1)


def first(count, truth):
    return np.where(count > ROWS, truth, -1)


CASES = {
    "cluster-then-label": (ClusterThenLabel(), SQUARE, first(8, CHEQUERED)),
    "mixture-metric": (MixtureMetric(), STRIPES, AT_THE_ENDS),
    "local-experts": (LocalExperts(), SQUARE, first(60, CUT)),
    "mixture-of-experts": (MixtureOfExperts(num_experts=2), noise, first(150, VALLEY)),
}


@cache
def fitted(name):
    return ssl_ppl.fit(*CASES[name])


def log_joint(name):
    model, X, y = CASES[name]
    with jax.enable_x64(True):
        data = model.prepared(ssl_ppl.Data.from_arrays(X, y))
        return float(jax.jit(lambda v: log_density(model, (data,), {}, v)[0])(point(fitted(name))))


def responsibilities(clusters, score):
    parts = zip(clusters.weights, clusters.loc, np.linalg.inv(clusters.precision), strict=True)
    joint = [np.log(w) + stats.multivariate_normal.logpdf(score, m, S) for w, m, S in parts]
    return special.softmax(joint)


def scores_of(clusters, X):
    return clusters.principal(Dataset.from_arrays(X))


def features_of(X, y):
    Z = X / X.std(0)
    return (Z - Z[y >= 0].mean(0)) / np.sqrt(Z[y >= 0].var(0).sum())


def expert(values, k, x, local):
    logits = 5 * x @ values["shared"] + 3 * local @ values["own"][:, k] + 2 * values["bias"][k]
    return special.softmax(logits)


def standard_normal(values):
    return sum(stats.norm.logpdf(value).sum() for value in values.values())


def test_the_components_do_not_depend_on_the_labels():
    honest = fitted("cluster-then-label")
    assert error(honest, SQUARE, CHEQUERED) == 0
    other = ssl_ppl.fit(ClusterThenLabel(), SQUARE, first(40, corner // 2))
    assert error(other, SQUARE, corner // 2) == 0
    for name in ("weights", "loc", "precision"):
        np.testing.assert_array_equal(*(getattr(f._prepared.state, name) for f in (honest, other)))


def test_the_log_density_of_cluster_then_label():
    posterior = fitted("cluster-then-label")
    table, clusters = point(posterior)["table"], posterior._prepared.state
    expected = sum(stats.dirichlet.logpdf(row, [1.25, 1.25]) for row in table)
    for score, label in zip(scores_of(clusters, SQUARE[:8]), CHEQUERED, strict=False):
        expected += np.log(responsibilities(clusters, score) @ table[:, label])
    assert log_joint("cluster-then-label") == pytest.approx(expected, abs=1e-6)


def test_the_mixture_metric_follows_long_clusters():
    known = AT_THE_ENDS >= 0
    euclidean = KNeighborsClassifier(1).fit(STRIPES[known], AT_THE_ENDS[known])
    assert error(euclidean, STRIPES, ROWS % 2) > 0.4
    assert error(fitted("mixture-metric"), STRIPES, ROWS % 2) < 0.02


def test_the_mixture_metric_scores_each_label_by_its_shortest_paths_to_the_others():
    values, known = point(fitted("mixture-metric")), AT_THE_ENDS >= 0
    clusters, labels = (
        fitted("mixture-metric")._prepared.state.distances.clusters,
        AT_THE_ENDS[known],
    )

    def distance(a, b):
        nodes = np.vstack([a, b, clusters.loc])
        G = [np.tensordot(responsibilities(clusters, x), clusters.precision, 1) for x in nodes]
        ends = list(zip(nodes, G, strict=True))
        squares = np.array([[(u - v) @ (A + B) @ (u - v) / 2 for u, A in ends] for v, B in ends])
        return shortest_path(squares**3)[0, 1] ** (1 / 6)

    expected = stats.lognorm.logpdf(values["sharpness"], 0.7, scale=10)
    expected += stats.beta.logpdf(values["noise"], 1.5, 20)
    scores = scores_of(clusters, STRIPES[known])
    for i, score in enumerate(scores):
        others = np.delete(np.arange(6), i)
        odds = np.array([distance(score, scores[j]) for j in others]) ** -values["sharpness"]
        vote = odds @ (labels[others] == labels[i]) / odds.sum()
        expected += np.log((1 - values["noise"]) * vote + values["noise"] / 2)
    assert log_joint("mixture-metric") == pytest.approx(expected, abs=1e-6)


def test_local_experts_split_a_cluster_when_the_labels_say_so():
    whole = ssl_ppl.fit(ClusterThenLabel(), SQUARE, first(60, CUT))
    split, is_cut = fitted("local-experts"), corner == 0
    assert error(whole, SQUARE[is_cut], CUT[is_cut]) > 0.35
    assert error(split, SQUARE[is_cut], CUT[is_cut]) < 0.15
    assert error(split, SQUARE[~is_cut], CUT[~is_cut]) < 0.01


def test_the_log_density_of_local_experts():
    values, clusters = point(fitted("local-experts")), fitted("local-experts")._prepared.state[0]
    Z = features_of(SQUARE, first(60, CUT))
    r = np.array([responsibilities(clusters, score) for score in scores_of(clusters, SQUARE)])
    centres = r.T @ Z / r.sum(0)[:, None]
    width = np.sqrt(np.sum(r * ((Z[:, None] - centres) ** 2).sum(2)) / len(Z))
    expected = standard_normal(values)
    for x, gate, label in zip(Z[:60], r, CUT, strict=False):
        each = [expert(values, k, x, (x - centres[k]) / width)[label] for k in range(4)]
        expected += np.log(gate @ each)
    assert log_joint("local-experts") == pytest.approx(expected, abs=1e-6)


def test_experts_under_a_diagnostic_gate_sit_along_the_boundary():
    posterior = fitted("mixture-of-experts")
    assert error(posterior, noise, VALLEY) < 0.05
    values, Z = point(posterior), features_of(noise, first(150, VALLEY))
    gate = special.softmax(5 * (Z @ values["gate"][:-1] + values["gate"][-1]), 1)
    is_near = np.abs(noise[:, 1] - 1.5 * np.abs(noise[:, 0]) + 1) < 0.5
    left, right = (gate[is_near & (side * noise[:, 0] > 0.3)].mean(0) for side in (-1, 1))
    assert np.abs(left - right).min() > 0.5  # Each arm of the V has an expert of its own.


def test_the_log_density_of_a_mixture_of_experts():
    values = point(fitted("mixture-of-experts"))
    expected = standard_normal(values)
    for x, label in zip(features_of(noise, first(150, VALLEY))[:150], VALLEY, strict=False):
        gate = special.softmax(5 * np.r_[x, 1] @ values["gate"])
        expected += np.log(gate @ [expert(values, k, x, x)[label] for k in range(2)])
    assert log_joint("mixture-of-experts") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ClusterThenLabel(num_components=0), "num_components must be"),
        (LocalExperts(num_axes=2.5), "num_axes must be"),
        (MixtureMetric(power=0.5), "power must be"),
        (MixtureOfExperts(num_experts=0), "num_experts must be"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, SQUARE, first(8, CHEQUERED))
