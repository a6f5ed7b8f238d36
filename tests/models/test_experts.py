"""Models that label or split the clusters of the inputs, and experts under a gate."""

import numpy as np
import pytest
from cases import error, point
from scipy import special

import ssl_ppl
from ssl_ppl.models.mixtures.cluster_then_label import ClusterThenLabel
from ssl_ppl.models.mixtures.gtm_mixture import GTMMixture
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
# One cloud, with a boundary shaped like a V.
VALLEY = 1 * (noise[:, 1] > 1.5 * np.abs(noise[:, 0]) - 1)


def first(count, truth):
    return np.where(count > ROWS, truth, -1)


def features_of(X, y):
    Z = X / X.std(0)
    return (Z - Z[y >= 0].mean(0)) / np.sqrt(Z[y >= 0].var(0).sum())


def test_the_components_do_not_depend_on_the_labels():
    honest = ssl_ppl.fit(ClusterThenLabel(), SQUARE, first(8, CHEQUERED))
    assert error(honest, SQUARE, CHEQUERED) == 0
    other = ssl_ppl.fit(ClusterThenLabel(), SQUARE, first(40, corner // 2))
    assert error(other, SQUARE, corner // 2) == 0
    for name in ("weights", "loc", "precision"):
        np.testing.assert_array_equal(*(getattr(f._prepared.state, name) for f in (honest, other)))


def test_local_experts_split_a_cluster_when_the_labels_say_so():
    whole = ssl_ppl.fit(ClusterThenLabel(), SQUARE, first(60, CUT))
    split, is_cut = ssl_ppl.fit(LocalExperts(), SQUARE, first(60, CUT)), corner == 0
    assert error(whole, SQUARE[is_cut], CUT[is_cut]) > 0.35
    assert error(split, SQUARE[is_cut], CUT[is_cut]) < 0.15
    assert error(split, SQUARE[~is_cut], CUT[~is_cut]) < 0.01


def test_experts_under_a_diagnostic_gate_sit_along_the_boundary():
    posterior = ssl_ppl.fit(MixtureOfExperts(num_experts=2), noise, first(150, VALLEY))
    values, Z = point(posterior), features_of(noise, first(150, VALLEY))
    gate = special.softmax(5 * (Z @ values["gate"][:-1] + values["gate"][-1]), 1)
    is_near = np.abs(noise[:, 1] - 1.5 * np.abs(noise[:, 0]) + 1) < 0.5
    left, right = (gate[is_near & (side * noise[:, 0] > 0.3)].mean(0) for side in (-1, 1))
    assert np.abs(left - right).min() > 0.5  # Each arm of the V has an expert of its own.


def test_the_metric_copes_with_more_components_than_clusters():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    X = 1.5 * rng.normal(size=(2, 6))[truth] + rng.normal(size=(400, 6))
    y = np.where(np.arange(400) < 10, truth, -1)
    assert error(ssl_ppl.fit(MixtureMetric(), X, y), X, truth) < 0.08


def test_the_program_can_average_over_the_clusters(tmp_path):
    side = ROWS % 2
    X = noise + 10 * side[:, None]
    posterior = ssl_ppl.fit(
        ClusterThenLabel(num_components=2, inputs="averaged"), X, first(8, side)
    )
    posterior.save(tmp_path / "fit")
    assert point(posterior)["input_variation"].any()
    assert error(ssl_ppl.load(tmp_path / "fit"), X, side) == 0


def test_maps_follow_skewed_columns_of_unlike_scales():
    truth = ROWS % 2
    X = np.exp(2 * noise + np.outer(truth, [6, -6])) * [1e-3, 1e4]
    X[-1, 0] = np.nan
    posterior = ssl_ppl.fit(GTMMixture(grid_size=8), X, first(12, truth))
    assert error(posterior, X, truth) < 0.06


def test_labels_can_give_part_of_a_map_to_another_class():
    """The classes take turns along one line, so no class lies on one stretch."""
    X = np.column_stack([np.linspace(0, 4, 300, endpoint=False), 0.01 * noise[:, 0]])
    truth = X[:, 0].astype(int) % 2
    posterior = ssl_ppl.fit(GTMMixture(scaling="none"), X, np.where(ROWS % 10 == 5, truth, -1))
    assert error(posterior, X, truth) < 0.1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ClusterThenLabel(num_components=0), "num_components must be"),
        (LocalExperts(num_axes=2.5), "num_axes must be"),
        (LocalExperts(inputs="both"), "inputs must be"),
        (MixtureMetric(power=0.5), "power must be"),
        (MixtureOfExperts(num_experts=0), "num_experts must be"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, SQUARE, first(8, CHEQUERED))
