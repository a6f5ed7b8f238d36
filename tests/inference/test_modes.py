"""A back end that draws from the posterior is right, or says that it has not converged."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blobs, normal
from numpy.testing import assert_allclose
from scipy import special

import ssl_ppl
from ssl_ppl import models

X, y, truth = blobs(150, classes=3, per_class=2)


def means(data):
    loc = normal("loc", 3, 2, scale=5)
    ssl_ppl.observe_mixture(data, np.full(3, 1 / 3), dist.Normal(loc).to_event(1))


@pytest.mark.parametrize(
    "method, options",
    [("laplace", {}), ("svi", {}), ("nuts", {"num_chains": 1}), ("gibbs", {"num_chains": 1})],
)
def test_two_classes_that_the_labels_cannot_tell_apart_get_half_each(method, options):
    fitted = ssl_ppl.fit(
        means, X, np.where(y == 0, 0, -1), classes=[0, 1, 2], method=method, **options
    )
    assert_allclose(fitted.predict_proba(X[truth == 1]).mean(0), [0, 0.5, 0.5], atol=0.03)


@pytest.mark.parametrize(
    "model", [models.SeparatorMixture(centers_per_class=2), models.SelectedLabels()]
)
def test_soft_labels_that_barely_lean_leave_both_matchings(model):
    rows, labels, _ = blobs(150, classes=2, per_class=1)
    soft = np.where(labels[:, None] >= 0, 0.4 + 0.2 * np.eye(2)[labels], np.nan)
    p = ssl_ppl.fit(model, rows, soft, method="svi").predict_proba(rows[::2])
    assert_allclose(p[:, 0].mean(), 0.6**2 / (0.6**2 + 0.4**2), atol=0.1)


def test_more_matchings_than_are_tried_are_a_concern():
    rows, labels, _ = blobs(200, classes=5, gap=12.0)
    model, labels = models.JointMixture(covariance="spherical"), np.where(labels == 0, 0, -1)
    with pytest.warns(ssl_ppl.ConvergenceWarning, match="more modes than the draws cover"):
        ssl_ppl.fit(model, rows, labels, classes=range(5), method="laplace")


def test_a_diagnostic_program_with_a_mirror_image_draws_both():
    def either_sign(data):
        sides = dist.Categorical(np.full(2, 0.5)), dist.Normal(np.array([-3.0, 3.0]), 0.3)
        ssl_ppl.observe_labels(data, data.X[:, 0] * numpyro.sample("w", dist.Mixture(*sides)))

    rows, labels = np.array([[1.0], [1.0], [2.0], [-2.0]]), [0, 1, -1, -1]
    fitted = ssl_ppl.fit(either_sign, rows, labels, method="laplace")
    assert_allclose(np.mean(fitted.draws["w"] > 0), 0.5, atol=0.02)


@pytest.mark.parametrize("is_structured", [False, True])
def test_laplace_on_separated_classes_predicts_as_the_exact_posterior_does(is_structured):
    def program(data):
        if is_structured:
            ssl_ppl.observe_features(data, data.X, 5.0, bias_scale=0.0)
        else:
            ssl_ppl.observe_labels(data, data.X @ normal("w", 2, 3, scale=5))

    w = 5 * np.random.default_rng(0).normal(size=(200_000, 2, 3))
    likelihood = special.log_softmax(X[:6] @ w, 2)[:, np.arange(6), y[:6]].sum(1)
    kept = w[np.log(np.random.default_rng(1).random(len(w))) < likelihood]
    exact = special.softmax(X @ kept, 2).mean(0)
    p = ssl_ppl.fit(program, X, y, method="laplace").predict_proba(X)
    assert np.abs(p - exact).sum(1).mean() / 2 < 0.05
