"""Awkward inputs, and their right results."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from cases import METHODS, blanked, blobs, error, heavy_tailed_means, point
from scipy import sparse

import ssl_ppl
from ssl_ppl.models import JointMixture, SeparatorMixture, TextMixture

X, y, truth = blobs(2500)
COVARIANCES = ("spherical", "diag", "tied", "full")


def is_distribution(p):
    return np.isfinite(p).all() and np.allclose(p.sum(1), 1) and (p >= 0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "labels", [truth, np.where(np.arange(2500) < 3, truth, -1)], ids=["all", "one"]
)
def test_every_row_labelled_and_one_label_a_class(method, labels):
    assert error(ssl_ppl.fit("joint-mixture", X, labels, method=method), X, truth) < 0.01


@pytest.mark.parametrize(
    "labels", [np.full(2500, -1), np.where(y == 2, 2, -1)], ids=["none", "one"]
)
def test_too_few_classes_are_refused_unless_declared(labels):
    with pytest.raises(ValueError, match="classes="):
        ssl_ppl.fit("joint-mixture", X, labels)
    predicted = ssl_ppl.fit("joint-mixture", X, labels, classes=[0, 1, 2]).predict(X)
    assert np.bincount(predicted).min() > 800 and (predicted[labels == 2] == 2).all()


def test_class_proportions_are_inferred_or_given():
    kept = (truth == 0) | ((truth == 1) & (np.arange(2500) < 280))
    inferred = ssl_ppl.fit("joint-mixture", X[kept], y[kept])
    np.testing.assert_allclose(inferred.class_proportions, [0.9, 0.1], atol=0.01)
    given = ssl_ppl.fit(JointMixture(weights=[0.8, 0.2]), X[kept], y[kept])
    np.testing.assert_allclose(given.class_proportions, [0.8, 0.2])


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("case", ["offset", "far apart"])
def test_float32_gives_the_predictions_of_float64(covariance, case):
    rows = blobs(2500, gap=2.0)[0] + (1e4 if case == "offset" else 1e4 * (truth == 2)[:, None])
    rows = rows.astype(np.float32)
    narrow = ssl_ppl.fit(JointMixture(covariance=covariance), rows, y, max_iter=40, tol=0)
    with jax.enable_x64(True):
        wide = ssl_ppl.fit(JointMixture(covariance=covariance), rows, y, max_iter=40, tol=0)
    np.testing.assert_allclose(narrow.predict_proba(rows), wide.predict_proba(rows), atol=1e-3)
    assert error(narrow, rows, truth) < 0.1
    spread = point(narrow).get("variance", point(narrow).get("covariance"))
    variances = spread if covariance in COVARIANCES[:2] else np.diagonal(spread, 0, -2, -1)
    assert 0.8 < variances.min() <= variances.max() < 2.5
    assert is_distribution(narrow.predict_proba([[1e6, -1e6], [3e38, 1e30]]))


@pytest.mark.parametrize("unit", [1e-20, 1e-6, 1e6, 1e20])
def test_units_do_not_matter(unit):
    rows = (X + np.array([0, 1e9])) * [1, unit]
    scaled, plain = (ssl_ppl.fit("joint-mixture", r, y).predict_proba(r) for r in (rows, X))
    np.testing.assert_allclose(scaled, plain, atol=1e-3)


@pytest.mark.parametrize("method", ["em", "nuts"])
def test_a_custom_prior_on_distant_clusters(method):
    rows = X + 1e4 * (truth == 2)[:, None]
    fitted = ssl_ppl.fit(heavy_tailed_means, rows, y, method=method)
    np.testing.assert_allclose(fitted.draws["scale"].mean((0, 1)), 1, atol=0.05)


def test_huge_counts_and_a_very_long_document():
    rng = np.random.default_rng(0)
    counts = rng.poisson(1e7 + 1e4 * np.eye(3)[truth])
    assert error(ssl_ppl.fit(JointMixture(family="poisson"), counts, y), counts, truth) < 0.035
    words = sparse.csr_array(rng.poisson(0.2 + np.eye(3)[truth]))
    for model in (TextMixture(), JointMixture(family="multinomial")):
        p = ssl_ppl.fit(model, words, y).predict_proba([[10, 100_000, 0], [0, 0, 0]])
        assert is_distribution(p) and p[0].argmax() == 1


DEGENERATE = {
    "constant, duplicate and collinear": (np.column_stack([X, X[:, 0], X.sum(1), 0 * y + 5]), y),
    "identical rows": (np.ones((30, 3)), y[:30]),
    "wide": (np.random.default_rng(0).normal(size=(4, 1000)), [0, 1, 0, -1]),
    "an empty column and an empty row": (np.pad(X[:59], (0, 1), constant_values=np.nan), y[:60]),
}


@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize(
    "model", [JointMixture(), JointMixture(covariance="full"), SeparatorMixture()]
)
def test_degenerate_tables_give_a_finite_fit(name, model):
    rows, labels = DEGENERATE[name]
    fitted = ssl_ppl.fit(model, rows, labels)
    assert all(np.isfinite(x).all() for x in fitted.draws.values())
    assert is_distribution(fitted.predict_proba(rows))


@pytest.mark.parametrize(
    "model",
    [
        JointMixture(covariance="tied"),
        JointMixture(family="student-t"),
        SeparatorMixture(num_components=3),
    ],
)
def test_blank_cells_are_marginalised_from_every_start(model):
    rows = blanked(X)
    fitted = ssl_ppl.fit(model, rows, y, restarts=4)
    assert error(fitted, X, truth) < 0.01
    np.testing.assert_allclose(
        fitted.predict_proba([[np.nan, np.nan]])[0], fitted.class_proportions
    )


def test_a_weight_of_three_is_the_row_three_times():
    weight = np.random.default_rng(0).integers(4, size=2500)
    weighted = ssl_ppl.fit("joint-mixture", X, y, sample_weight=weight, tol=1e-9)
    repeated = ssl_ppl.fit("joint-mixture", X.repeat(weight, 0), y.repeat(weight), tol=1e-9)
    for name, value in point(weighted).items():
        np.testing.assert_allclose(point(repeated)[name], value, atol=2e-4)


def test_soft_labels_of_certainty_are_hard_labels():
    soft = np.where(y[:, None] >= 0, np.eye(3)[y], np.nan)
    fits = (ssl_ppl.fit("joint-mixture", X, labels) for labels in (soft, y))
    np.testing.assert_allclose(*(fitted.predict_proba(X) for fitted in fits), atol=1e-5)


@pytest.mark.parametrize("covariance", ["spherical", "diag"])
def test_three_rows_columns_and_classes(covariance):
    rows = np.array([[0.0, 1, 5], [2, 9, 4], [7, 3, 3]])
    model = JointMixture(covariance=covariance)
    square = ssl_ppl.fit(model, rows, [0, 1, 2], sample_weight=[2, 2, 2])
    longer = ssl_ppl.fit(model, rows.repeat(2, 0), [0, 0, 1, 1, 2, 2])
    np.testing.assert_allclose(square.predict_proba(rows + 1), longer.predict_proba(rows + 1))
    assert square.predict(rows).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.where(np.arange(2500)[:, None] == 7, np.inf, X)}, "infinity in row 7"),
        ({"X": X[:-1]}, "2499 rows, but y"),
        ({"X": X[:, 0]}, "rows and columns"),
        ({"X": np.full((2500, 2), "red")}, "must hold numbers"),
        ({"model": "text-mixture"}, "Negative values"),
        ({"model": JointMixture(family="poisson")}, "needs counts"),
        ({"model": JointMixture(family="bernoulli"), "X": abs(X)}, "flags of 0 and 1"),
        ({"model": JointMixture(family="categorical"), "X": abs(X)}, "category codes"),
        ({"model": JointMixture(weights=[0.5, 0.5])}, "'weights' has the axes"),
        ({"model": "nope"}, "The zoo has"),
        ({"method": "nope"}, "method must be"),
        ({"sample_weight": [1, 2]}, "sample_weight has shape"),
        ({"sample_weight": -np.ones(2500)}, "not negative"),
        ({"extras": {"length": [1]}}, "length has shape"),
        ({"init": {"nope": 1}}, "the sites are"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"num_samples": 5}, "has no option 'num_samples'"),
    ],
)
def test_bad_input_is_refused_by_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ssl_ppl.fit(**{"model": "joint-mixture", "X": X, "y": y} | change)


def test_a_fit_too_large_for_memory_is_refused_at_once():
    wide = sparse.eye_array(100, 300_000, format="csr")
    with pytest.raises(MemoryError, match=r"needs about [\d,]+ GiB.*diagonal"):
        ssl_ppl.fit(JointMixture(covariance="full"), wide, y[:100])


@pytest.mark.parametrize("model", ["auto", "gp"])
def test_too_many_labels_for_memory_are_refused(model, monkeypatch):
    monkeypatch.setattr("ssl_ppl.core.runtime.memory.physical_memory", lambda: 2**24)
    with pytest.raises(MemoryError, match=r"2,500 labelled rows.*joint-mixture"):
        ssl_ppl.fit(model, X, truth)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b"]).astype("Float64")
    frame.iloc[20, 0] = pd.NA
    fitted = ssl_ppl.fit("joint-mixture", frame, y)
    np.testing.assert_array_equal(
        fitted.predict_proba(frame[["b", "a"]]), fitted.predict_proba(frame)
    )
    with pytest.raises(ValueError, match=r"lacks the columns 'b'"):
        fitted.predict(frame[["a"]])
    with pytest.raises(ValueError, match="has 1 columns, but the fit had 2"):
        fitted.predict(X[:, :1])


def test_a_program_is_traced_with_soft_labels_if_the_table_has_them():
    def program(data):
        slope = numpyro.sample("slope", dist.Normal())
        if data.soft is not None:
            slope += numpyro.sample("for_soft_labels", dist.Normal())
        ssl_ppl.observe_labels(data, data.X * slope)

    rows = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    fitted = ssl_ppl.fit(program, rows, np.array([[0.9, 0.1], [0.2, 0.8], [0.0, 0.0]]))
    assert set(fitted.draws) == {"slope", "for_soft_labels"}
    assert fitted.predict(rows[:2]).tolist() == [0, 1]
