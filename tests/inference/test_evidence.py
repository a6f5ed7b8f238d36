"""Strengths and evidence, against quadrature, importance sampling and refitting."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blobs, point
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special, stats

import ssl_ppl
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.inference.evidence import latent_gaussian, softmax_process
from ssl_ppl.models import Logistic

X, _, y = blobs(60, gap=1.2)


def structured(data):
    ssl_ppl.observe_features(data, data.X, numpyro.sample("strength", dist.LogNormal(0.0, 1.0)))


def centred(data):
    """The same model as a user might write it. Its joint mode has a strength of zero."""
    strength = numpyro.sample("strength", dist.LogNormal(0.0, 1.0))
    slopes = numpyro.sample("slopes", dist.Normal(0.0, strength).expand([2, 3]).to_event(2))
    bias = numpyro.sample("bias", dist.Normal().expand([3]).to_event(1))
    ssl_ppl.observe_labels(data, data.X @ slopes + bias)


def test_evidence_and_strength_match_importance_sampling():
    rng, size = np.random.default_rng(0), 400_000
    strength = rng.lognormal(size=size)
    slopes, bias = (
        strength[:, None, None] * rng.normal(size=(size, 2, 3)),
        rng.normal(size=(size, 1, 3)),
    )
    log_p = special.log_softmax(X[:30] @ slopes + bias, 2)[:, np.arange(30), y[:30]].sum(1)
    typical = np.exp(special.softmax(log_p) @ np.log(strength))
    for model in (structured, centred):
        fitted = ssl_ppl.fit(model, X[:30], y[:30])
        assert fitted.evidence == pytest.approx(special.logsumexp(log_p) - np.log(size), abs=0.25)
        assert point(fitted)["strength"] == pytest.approx(typical, rel=0.25)


@pytest.mark.parametrize("model", [structured, centred])
@pytest.mark.parametrize("method", ["map", "laplace", "svi", "nuts"])
def test_the_strength_follows_the_labels_and_does_not_collapse(model, method):
    # At its default step, NUTS diverges a few times on separated classes, and may warn.
    options = {"method": method} | ({"target_accept_prob": 0.97} if method == "nuts" else {})
    weak, strong = (
        np.median(ssl_ppl.fit(model, blobs(60, gap=gap)[0], y, **options).draws["strength"])
        for gap in (0.7, 2.5)
    )
    assert 0.2 < weak < strong / 1.5


def slow_laplace(design, labels, weight):
    """Newton's method on all the coefficients at once: the mode, its covariance, the evidence."""
    target, w = np.eye(3)[labels], np.zeros(3 * design.shape[1])
    rows = np.einsum("cd,ij->icdj", np.eye(3), design).reshape(len(design), 3, -1)
    for _ in range(30):
        p = special.softmax(rows @ w, 1)
        W = weight[:, None, None] * p[:, :, None] * (np.eye(3) - p[:, None])
        precision = np.eye(len(w)) + np.einsum("icj,icd,idk->jk", rows, W, rows, optimize=True)
        w += linalg.solve(precision, np.einsum("i,icj,ic->j", weight, rows, target - p) - w)
    peak = weight @ np.log((p * target).sum(1)) - w @ w / 2
    return w.reshape(3, -1).T, np.linalg.inv(precision), peak - np.linalg.slogdet(precision)[1] / 2


@given(st.integers(0, 10**6))
def test_the_dual_evidence_and_its_gradient_equal_the_primal_ones(seed):
    rng = np.random.default_rng(seed)
    (design, change), weight = rng.normal(size=(2, 12, 4)), rng.uniform(0, 2, 12)
    labels = softmax_process.Likelihood(np.where(np.eye(3)[:, y[:12]], 0, -1e25), weight)
    with full_precision():
        found = softmax_process.evaluate(design @ design.T, labels, np.zeros((3, 12)))
    value, gradient = float(found.log_evidence), np.asarray(found.gradient)
    here, ahead, behind = (
        slow_laplace(design + h * change, y[:12], weight)[2] for h in (0, 1e-5, -1e-5)
    )
    assert value == pytest.approx(here, abs=1e-4)
    assert np.vdot((gradient + gradient.T) @ design, change) == pytest.approx(
        (ahead - behind) / 2e-5, abs=5e-3
    )


def unit_strength(data):
    ssl_ppl.observe_features(data, data.X)


@pytest.mark.parametrize("rows", [60, 3000], ids=["few labels", "more than the cubic steps take"])
def test_laplace_draws_have_the_mode_and_covariance_of_newtons_method(rows):
    features, _, labels = blobs(rows, gap=1.2)
    assert (rows > latent_gaussian.label_limit(3)) == (rows == 3000)
    mode, covariance, evidence = slow_laplace(
        np.column_stack([features, np.ones(rows)]), labels, np.ones(rows)
    )
    fitted = ssl_ppl.fit(unit_strength, features, labels, method="laplace", num_samples=4000)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    z = (fitted.draws["coefficients"][0] - mode).mT.reshape(4000, -1) @ whiten.T
    np.testing.assert_allclose(z.mean(0), 0, atol=0.07)
    np.testing.assert_allclose(np.cov(z.T), np.eye(9), atol=0.2)
    assert fitted.evidence == pytest.approx(evidence, abs=0.15)


def test_leave_one_out_is_close_to_refitting():
    design, approximate = (
        np.column_stack([X, np.ones(60)]),
        ssl_ppl.fit(unit_strength, X, y)._result.left_out,
    )
    exact = [design[i] @ slow_laplace(design, y, 1.0 * (np.arange(60) != i))[0] for i in range(60)]
    np.testing.assert_allclose(np.exp(approximate), special.softmax(exact, 1), atol=0.015)


def test_a_weight_of_three_is_the_label_three_times():
    weight = np.arange(60) % 4
    weighted = ssl_ppl.fit(Logistic(), X, y, sample_weight=weight)
    repeated = ssl_ppl.fit(Logistic(), X.repeat(weight, 0), y.repeat(weight))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-4)
    assert weighted.evidence == pytest.approx(repeated.evidence, abs=0.01)


def test_a_penalty_on_the_pool_leaves_no_evidence():
    def penalised(data):
        logits = data.X @ numpyro.sample("slopes", dist.Normal().expand([2, 3]).to_event(2))
        ssl_ppl.pool_factor("small", data, -0.01 * jnp.square(logits).sum(1))
        ssl_ppl.observe_labels(data, logits)

    assert ssl_ppl.fit(penalised, X, np.where(np.arange(60) < 9, y, -1)).evidence is None


def test_class_proportions_can_be_given():
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(10) % 2, rng.random(3000) < 0.1]
    rows, labels = rng.normal(1.5 * truth, 1)[:, None], np.where(np.arange(3010) < 10, truth, -1)
    inferred = ssl_ppl.fit("logistic", rows, labels, method="laplace")
    given = inferred.with_class_proportions({0: 0.9, 1: 0.1})
    np.testing.assert_allclose(given.class_proportions, [0.9, 0.1], atol=1e-3)
    assert np.mean(given.predict(rows) != truth) < np.mean(inferred.predict(rows) != truth) - 0.05
    assert stats.spearmanr(*(f.predict_proba(rows)[:, 1] for f in (given, inferred)))[0] > 0.99
    with pytest.raises(ValueError, match="sum to one"):
        ssl_ppl.fit("logistic", rows, labels, class_proportions=[9, 1])
