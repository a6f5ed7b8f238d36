"""What `auto` says of the pool, and comparisons in which a fit fails."""

import matplotlib
import numpy as np
import pytest
from cases import blobs, error
from scipy import special

import ssl_ppl
from ssl_ppl.auto.findings import looks_mislabelled
from ssl_ppl.auto.stacking import ScoredLabels
from ssl_ppl.auto.summary import weights_as_tests

matplotlib.use("Agg")

X, y, truth = blobs(rows=120, classes=2, per_class=10, gap=1.5)


def broken(data):
    raise KeyError("no such site")


def test_the_summary_describes_predictions_under_known_shares():
    rng, shares = np.random.default_rng(3), [0.04, 0.9, 0.06]
    classes = np.r_[np.arange(120) % 3, rng.choice(3, 880, p=shares)]
    rows = rng.normal(size=(1000, 3)) + 0.8 * np.eye(3)[classes]
    labels = np.where(np.arange(1000) < 120, classes, -1)
    model = ssl_ppl.Auto(use_defaults=False)
    fitted = ssl_ppl.fit(model, rows, labels, class_proportions=shares)
    summary = fitted.summary()
    assert summary.expected_error == pytest.approx(
        error(fitted, rows[120:], classes[120:]), abs=0.03
    )
    # ScoredLabels alone would gain as much from the shares, so the pool gets no credit for them.
    assert summary.gain == 0 and summary.verdict == "did not help"
    assert 0 not in fitted.with_class_proportions([0, 0.9, 0.1]).predict(rows)


def test_labels_stand_for_the_pool_in_its_proportions():
    labels = ScoredLabels(np.arange(40) % 2, np.ones(40))
    np.testing.assert_allclose(weights_as_tests(labels, np.array([0.5, 0.5])), 1)
    tests = weights_as_tests(labels, np.array([0.9, 0.1]))
    assert tests[::2].sum() / tests.sum() == pytest.approx(0.9)
    assert tests.sum() == pytest.approx(20 / (0.9**2 + 0.1**2))


def test_only_what_a_row_itself_says_makes_its_label_suspect():
    rng, classes = np.random.default_rng(0), 1 * (np.arange(1000) % 40 == 0)

    def probabilities(gap):
        x = rng.normal(size=1000) + gap * (classes - 0.5)
        return special.expit(np.outer(gap * x - np.log(39), [-1, 1]))

    assert not looks_mislabelled(probabilities(0.6), classes).any()
    given = classes.copy()
    given[[0, 1]] = 0, 1
    assert np.flatnonzero(looks_mislabelled(probabilities(9.0), given)).tolist() == [0, 1]


def test_compare_ranks_what_it_can_and_keeps_the_reasons():
    with pytest.warns(UserWarning, match="no such site"):
        table = ssl_ppl.compare([broken, "logistic"], X, y, methods=["gibbs", "map"])
    assert table.index[0] == ("logistic", "map") and table["log_loss"].count() == 1
    assert table["converged"].tolist() == [True, False, False, False]
    assert table.loc[("broken", "map"), "failure"] == "KeyError: 'no such site'"
    assert "does not apply" in table.loc[("logistic", "gibbs"), "failure"]
    assert [text.get_text() for text in ssl_ppl.plots.comparison(table).texts] == ["failed"] * 3
    with pytest.raises(KeyError, match=r"(?s)no such site.*text-mixture.*Negative"):
        ssl_ppl.compare([broken, "text-mixture"], X, y)


def test_auto_goes_on_without_a_candidate_that_fails():
    with pytest.warns(UserWarning, match="broken failed with KeyError"):
        fitted = ssl_ppl.fit(ssl_ppl.Auto([broken, "logistic"], use_defaults=False), X, y)
    assert "broken" not in fitted.weights and error(fitted, X, truth) < 0.15
    assert list(fitted.summary().failures) == ["broken"] and "no such site" in str(fitted.summary())
    with pytest.raises(KeyError, match="no such site"):
        ssl_ppl.fit(ssl_ppl.Auto([broken], use_defaults=False), X, y)


def test_a_learning_curve_has_a_gap_where_a_fit_fails():
    class NeedsAPool(ssl_ppl.models.Logistic):
        def prepare(self, dataset):
            if len(dataset) < 10:
                raise ValueError("too few rows")
            return super().prepare(dataset)

    with pytest.warns(UserWarning, match="labels only failed"):
        curve = ssl_ppl.learning_curve(NeedsAPool(), X, truth, [4, 12], repeats=1)
    failed = curve[curve["error"].isna()]
    assert failed[["fit", "num_labels", "failure"]].values.tolist() == [
        ["labels only", 4, "ValueError: too few rows"]
    ]
    assert len(ssl_ppl.plots.learning_curve(curve).lines) == 3
