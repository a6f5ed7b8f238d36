"""`numpyro.param` sites are point estimates under every back end."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import METHODS, blobs, error, normal, point
from jax.example_libraries import stax
from numpy.testing import assert_allclose
from numpyro.distributions import constraints
from sklearn.datasets import make_moons

import ssl_ppl


def with_a_fitted_scale(data):
    scale = numpyro.param("scale", 3.0, constraint=constraints.positive)
    components = dist.Normal(normal("loc", 2, 2, scale=100.0), scale).to_event(1)
    ssl_ppl.observe_mixture(data, jnp.ones(2) / 2, components)


@pytest.mark.parametrize("method", [*METHODS, "gibbs"])
def test_a_parameter_stands_at_the_maximum_of_the_likelihood(method):
    X, y, truth = blobs(200, classes=2, gap=6.0)
    fitted = ssl_ppl.fit(with_a_fitted_scale, X, y, method=method)
    residuals = X - np.array([X[truth == t].mean(0) for t in range(2)])[truth]
    assert_allclose(fitted.draws["scale"], residuals.std(), rtol=2e-3)
    assert fitted.draws["scale"].shape == fitted.draws["loc"].shape[:2] and fitted.evidence is None
    if method not in ("em", "map"):
        assert_allclose(fitted.draws["loc"].std((0, 1)), residuals.std() / 10, rtol=0.15)
        assert_allclose(
            fitted.prior_predictive(num_draws=3).parameters["scale"], residuals.std(), 2e-3
        )


def network(data):
    layers = stax.serial(stax.Dense(8), stax.Tanh, stax.Dense(2))
    ssl_ppl.observe_labels(data, numpyro.module("net", layers, (-1, 2))(data.X))


def network_with_a_sampled_head(data):
    hidden = numpyro.param("hidden", lambda key: jax.random.normal(key, (3, 8)))
    numpyro.factor("decay", -jnp.square(hidden).sum() / 50)
    strength = numpyro.sample("strength", dist.LogNormal(1.0, 0.5))
    features = jnp.tanh(data.X @ hidden[:2] + hidden[2])
    ssl_ppl.observe_labels(data, strength * features @ normal("head", 8))


@pytest.mark.parametrize(
    "program, method",
    [(network, "map"), (network, "nuts"), (network_with_a_sampled_head, "laplace")],
)
def test_a_network_classifies_two_moons_and_is_saved(program, method, tmp_path):
    X, truth = make_moons(400, noise=0.08, random_state=0)
    fitted = ssl_ppl.fit(program, X, np.where(np.arange(400) < 200, truth, -1), method=method)
    assert error(fitted, X, truth) < 0.04  # A line errs on 12%.
    fitted.save(tmp_path / "fit")
    assert_allclose(
        ssl_ppl.load(tmp_path / "fit", program).predict_proba(X), fitted.predict_proba(X)
    )


def test_a_network_is_a_density():
    """The classes are two parallel waves, whose shape the pool shows."""
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    x = rng.uniform(-3, 3, 400)
    X = np.column_stack([x, 2 * np.sin(x) + 1.5 * truth + rng.normal(0, 0.15, 400)])

    def program(data):
        curve = numpyro.module(
            "curve", stax.serial(stax.Dense(6), stax.Tanh, stax.Dense(1)), (-1, 1)
        )
        noise = numpyro.sample("noise", dist.LogNormal())
        line = dist.Normal(curve(data.X[:, :1]) + normal("level", 2, scale=3.0), noise)
        ssl_ppl.observe_joint(data, line.log_prob(data.X[:, 1:]) - jnp.log(2))

    fitted = ssl_ppl.fit(program, X, np.where(np.arange(400) < 12, truth, -1))
    assert error(fitted, X, truth) < 0.01 and point(fitted)["noise"] < 0.17


def test_a_parameter_that_scales_a_prior_is_chosen_by_the_evidence():
    """For a linear model with known noise, the marginal likelihood has a closed form."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 6))
    t = X @ rng.normal(0, 0.7, 6) + rng.normal(size=30)

    def program(data):
        scale = numpyro.param("scale", 1.0, constraint=constraints.positive)
        ssl_ppl.observe_labels(data, dist.Normal(data.X @ normal("w", 6, scale=scale)))

    grid = np.linspace(0.1, 3, 600)
    covariances = grid[:, None, None] ** 2 * (X @ X.T) + np.eye(30)
    best = grid[np.argmin(np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, t) @ t)]
    fitted = ssl_ppl.fit(program, X, t, task="regression", method="laplace")
    assert_allclose(fitted.draws["scale"], best, rtol=0.03)


def test_the_other_sites_still_get_all_their_modes():
    X, _, truth = blobs(200, classes=2, gap=6.0)
    fitted = ssl_ppl.fit(with_a_fitted_scale, X, None, classes=[0, 1], method="laplace")
    assert_allclose(fitted.predict_proba(X[truth == 0]).mean(0), 0.5, atol=0.03)
