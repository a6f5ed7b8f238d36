import pickle

import numpy as np
import pandas as pd
import pytest
from cases import blobs, heavy_tailed_means, softmax_regression
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import ssl_ppl
from ssl_ppl.models import Gaussian, JointMixture, Product, SeparatorMixture

X, codes, truth = blobs(400, per_class=10, gap=2.0)
NAMES = np.array(["ant", "bee", "cat"])
y = np.where(codes >= 0, NAMES[codes], None)


@pytest.fixture(scope="module")
def sampled():
    return ssl_ppl.fit(
        heavy_tailed_means, pd.DataFrame(X, columns=["u", "v"]), y, method="nuts", num_samples=300
    )


def slow_probabilities(draws, rows):
    """[chain, draw, row, class]"""
    loc, scale = draws["loc"][:, :, None], draws["scale"][:, :, None, None]
    logits = stats.norm.logpdf(rows[:, None], loc, scale).sum(-1)
    return special.softmax(logits + np.log(draws["weights"])[:, :, None], -1)


def test_predictions_and_uncertainty_average_over_the_draws(sampled):
    p = slow_probabilities(sampled.draws, X[:50])
    np.testing.assert_allclose(sampled.predict_proba(X[:50]), p.mean((0, 1)), atol=1e-10)
    assert sampled.predict(X[:50]).tolist() == NAMES[p.mean((0, 1)).argmax(1)].tolist()
    total, aleatoric, epistemic = sampled.uncertainty(X[:50])
    np.testing.assert_allclose(total, stats.entropy(p.mean((0, 1)), axis=-1), atol=1e-10)
    np.testing.assert_allclose(aleatoric, stats.entropy(p, axis=-1).mean((0, 1)), atol=1e-10)
    np.testing.assert_allclose(epistemic, total - aleatoric, atol=1e-10)


def test_lack_of_knowledge_grows_away_from_the_data(sampled):
    near, far = zip(*sampled.uncertainty([[-1.0, 0.0], [-200.0, 0.0]])[1:], strict=True)
    assert near[0] > 10 * near[1] and far[1] > far[0]


@given(st.lists(st.integers(0, 399), min_size=1, max_size=100))
def test_a_row_is_predicted_alike_in_any_batch(sampled, rows):
    few = sampled.thin(5)
    np.testing.assert_allclose(few.predict_proba(X[rows]), few.predict_proba(X)[rows], atol=1e-12)


def test_many_rows_are_predicted_in_order(sampled):
    few = sampled.thin(2)
    np.testing.assert_allclose(
        few.predict_proba(np.tile(X, (100, 1))), np.tile(few.predict_proba(X), (100, 1))
    )


def test_arviz_summarises_and_compares(sampled):
    azs = pytest.importorskip("arviz_stats")
    tree = sampled.to_arviz()
    assert tree.posterior["loc"].dims == ("chain", "draw", "class", "feature")
    assert tree.posterior["scale"].dims == ("chain", "draw", "feature")
    assert "loc[bee, v]" in azs.summary(tree).index
    assert {"diverging", "energy", "lp"} <= set(tree.sample_stats)
    expected = np.log(slow_probabilities(sampled.draws, X[:30])[:, :, np.arange(30), codes[:30]])
    np.testing.assert_allclose(tree.log_likelihood["y"], expected, atol=1e-10)

    blind = ssl_ppl.fit(softmax_regression, X[:, 1:], y, method="laplace", num_samples=1000)
    assert azs.compare({"blind": blind.to_arviz(), "mixture": tree}).index[0] == "mixture"


def test_arviz_names_the_axes_of_zoo_models_and_keeps_to_labelled_rows():
    pytest.importorskip("arviz_base")
    rows, labels, _ = blobs(100_000, columns=3)
    family = Product([([0, 1], Gaussian("full")), ([2], "gaussian")])
    tree = ssl_ppl.fit(
        SeparatorMixture(num_components=3, family=family), rows[::-1], labels[::-1]
    ).to_arviz()
    assert tree.posterior["table"].dims[2:] == ("component", "class")
    assert tree.posterior["group0.covariance"].shape == (1, 1, 3, 2, 2)
    assert tree.log_likelihood["row"].values.tolist() == list(range(99_988, 100_000))


def test_predictive_simulation(sampled):
    after = sampled.posterior_predictive(num_draws=50)
    assert after.X.shape == (50, 400, 2) and set(after.y.ravel()) == set(NAMES)
    for code, name in enumerate(NAMES):
        np.testing.assert_allclose(
            after.X[after.y == name].mean(0), X[truth == code].mean(0), atol=0.2
        )
    before = sampled.prior_predictive(X[:5], num_draws=500)
    assert before.X.shape == (500, 5, 2)
    assert stats.kstest(before.parameters["loc"].ravel(), stats.t(3).cdf).pvalue > 0.01


def test_simulated_documents_keep_their_lengths():
    counts = np.random.default_rng(0).poisson(1 + 4 * np.eye(3)[truth])
    family = Product([([0, 2], "multinomial"), ([1], "poisson")])
    simulated = ssl_ppl.fit(JointMixture(family=family), counts, y).posterior_predictive(
        num_draws=2
    )
    assert (simulated.X[..., [0, 2]].sum(-1) == counts[:, [0, 2]].sum(1)).all()


def test_a_diagnostic_model_simulates_labels_only():
    fitted = ssl_ppl.fit(softmax_regression, X, y, method="laplace")
    simulated = fitted.posterior_predictive(X, num_draws=400)
    assert simulated.X is None
    np.testing.assert_allclose(
        (simulated.y == "bee").mean(0), fitted.predict_proba(X)[:, 1], atol=0.12
    )


def test_pickling_keeps_the_predictions():
    fitted = ssl_ppl.fit(JointMixture(family="student-t"), X, y)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X)
    )
