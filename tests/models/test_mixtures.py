"""Mixtures of factor analysers and of topographic maps, and labels not drawn at random."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from cases import blanked, blobs, error, point
from scipy import special
from sklearn.datasets import make_circles

import ssl_ppl
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.families import as_family
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.models import JointMixture
from ssl_ppl.models.labels.selected_labels import SelectedLabels
from ssl_ppl.models.mixtures.factor_mixture import FactorMixture
from ssl_ppl.models.mixtures.gtm_mixture import GTMMixture
from ssl_ppl.models.parts.densities.gaussians import FactorAnalyser

TINY, LABELS, _ = blobs(rows=12, columns=3, classes=2, per_class=2, gap=1.0)


@pytest.mark.parametrize("X", [TINY, blanked(TINY)], ids=["complete", "missing"])
def test_latent_factors_give_the_slope_and_curvature_of_the_full_covariance(X):
    def low_rank(loc, W, noise):
        return dist.LowRankMultivariateNormal(loc, W, jnp.exp(noise), validate_args=False)

    def full(*parameters):
        return dist.MultivariateNormal(parameters[0], low_rank(*parameters).covariance_matrix)

    def derivatives(components):
        def value(parameters):
            family = as_family(components(*parameters), (2, 3))
            return kernel.log_likelihood(kernel.Mixture(jnp.ones(2) / 2, None, family), data)

        return jax.jit(lambda at, along: jax.jvp(jax.grad(value), (at,), (along,)))(at, along)

    rng = np.random.default_rng(1)
    at, along = ([rng.normal(size=s) for s in [(2, 3), (2, 3, 2), (2, 3)]] for _ in range(2))
    with full_precision():
        data = ssl_ppl.Data.from_arrays(X, LABELS)
        ours, theirs = (jax.tree.leaves(derivatives(form)) for form in (low_rank, full))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-8)


def subspaces(rows, columns, noise, seed=0):
    """Two classes that vary along two directions each, much more than their means differ."""
    rng, truth = np.random.default_rng(seed), np.arange(rows) % 2
    W, loc = rng.normal(size=(2, columns, 2)), 0.3 * rng.normal(size=(2, columns))
    X = loc[truth] + (W[truth] @ rng.normal(size=(rows, 2, 1)))[..., 0]
    return X + noise * rng.normal(size=X.shape), truth


def test_under_faint_noise_em_finds_probabilistic_pca_in_a_few_steps():
    X, truth = subspaces(400, 6, noise=0.02)
    flat = {"loc": dist.Normal(0.0, 1e3), "variance": dist.InverseGamma(1e-9, 1e-9)}
    family = FactorAnalyser(2, "spherical", loadings=dist.Normal(np.eye(6, 2), 1e3), **flat)
    values = point(ssl_ppl.fit(JointMixture(family=family), X, truth, max_iter=30, tol=1e-8))
    for t, W in enumerate(values["loadings"]):
        spectrum, axes = np.linalg.eigh(np.cov(X[truth == t].T, bias=True))
        noise, leading = spectrum[:4].mean(), axes[:, 4:]
        assert values["variance"][t] == pytest.approx(noise, rel=0.01)
        np.testing.assert_allclose(values["loc"][t], X[truth == t].mean(0), atol=1e-4)
        np.testing.assert_allclose(W @ W.T, leading * (spectrum[4:] - noise) @ leading.T, atol=1e-3)


def curves(name, rows=600):
    if name == "circles":
        return make_circles(rows, noise=0.07, factor=0.5, random_state=0)
    rng, truth = np.random.default_rng(0), np.arange(rows) % 2
    turn = np.sqrt(rng.uniform(1, 90, rows))
    arms = turn * np.array([np.cos(turn + np.pi * truth), np.sin(turn + np.pi * truth)])
    return arms.T + 0.2 * rng.normal(size=(rows, 2)), truth


@pytest.mark.parametrize("name", ["circles", "spirals"])
def test_the_gtm_mixture_labels_curves_from_one_label_each(name):
    X, truth = curves(name)
    y = np.full(500, -1)
    y[np.unique(truth, return_index=True)[1]] = 0, 1
    fitted = ssl_ppl.fit(GTMMixture(), X[:500], y)
    assert error(fitted, X[500:], truth[500:]) <= 0.01
    assert np.diff(fitted.history).min() > -1e-6 and fitted.history[-1] > fitted.history[0] + 1


def test_selected_labels_remove_the_bias_of_labelling_one_class_more():
    X, _, truth = blobs(rows=6000, classes=2, gap=0.8)
    rates = np.array([0.6, 0.05])
    y = np.where(np.random.default_rng(1).random(6000) < rates[truth], truth, -1)
    aware, unaware = (ssl_ppl.fit(model, X, y) for model in (SelectedLabels(), "joint-mixture"))

    bayes = special.expit(1.6 * X[:, 0])
    assert np.abs(aware.predict_proba(X)[:, 0] - bayes).mean() < 0.03
    assert np.abs(unaware.predict_proba(X)[:, 0] - bayes).mean() > 0.15
    np.testing.assert_allclose(point(aware)["label_rates"], rates, rtol=0.2)
    np.testing.assert_allclose(aware.class_proportions, 0.5, atol=0.03)
    assert aware.posterior_predictive(num_draws=4).y.mean() == pytest.approx(0.5, abs=0.05)
    assert np.diff(aware.history).min() > -0.01


def test_labelling_rates_may_be_zero_or_one():
    X, _, truth = blobs(rows=300, classes=3, gap=3.0)
    rates = np.array([1.0, 0.3, 0.0])
    y = np.where(np.random.default_rng(0).random(300) < rates[truth], truth, -1)
    fitted = ssl_ppl.fit(SelectedLabels(label_rates=rates), X, y, classes=[0, 1, 2])
    assert error(fitted, X, truth) < 0.03
    np.testing.assert_allclose(fitted.class_proportions, 1 / 3, atol=0.02)
    with pytest.raises(ValueError, match=r"0 for the classes \[0\]"):
        ssl_ppl.fit(SelectedLabels(label_rates=rates[::-1]), X, y, classes=[0, 1, 2])


@pytest.mark.filterwarnings("ignore::ssl_ppl.ConvergenceWarning")
def test_draws_of_full_covariances_keep_classes_that_are_thin_and_close():
    rng, truth = np.random.default_rng(0), np.arange(180) % 3
    X = 0.25 * rng.normal(size=(180, 8)) + rng.normal(size=(180, 1))
    X[:, :2] += 1.5 * np.eye(3, 2)[truth]
    y, options = np.where(np.arange(180) < 18, truth, -1), {"num_samples": 200, "num_chains": 1}
    fitted = ssl_ppl.fit(JointMixture(covariance="full"), X, y, method="gibbs", **options)
    assert error(fitted, X, truth) < 0.05


def test_bad_settings_are_refused():
    for build, words in [
        (lambda: FactorMixture(rank=0), "rank must be"),
        (lambda: FactorMixture(noise="full"), "noise must be"),
        (lambda: GTMMixture(latent_dim=3), "latent_dim must be"),
        (lambda: SelectedLabels(label_rates=[0.5, 1.1]), "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=words):
            build()
    with pytest.raises(ValueError, match=r"site 'loc'.* factors"):
        ssl_ppl.fit(JointMixture(family="factor-analyser"), TINY, LABELS, method="gibbs")
