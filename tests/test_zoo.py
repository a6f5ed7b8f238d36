"""The laws that every entry of the zoo obeys."""

import pickle

import jax
import numpy as np
import pytest
from cases import blanked, error, point
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl.models import (
    ZOO,
    ClusterKernel,
    CoTraining,
    FisherKernel,
    Gaussian,
    GraphPrior,
    Logistic,
    MixtureDensity,
)

# Counts suit every model. Each class is high in one column of each half.
MEANS = np.array([[30, 8, 30, 8], [8, 30, 8, 30]])
truth = np.arange(240) % 2
X = np.random.default_rng(0).poisson(MEANS[truth]).astype(float)
y = np.where(np.arange(240) < 12, truth, -1)

SMALL = {
    "co-training": CoTraining([[0, 1], [2, 3]]),
    "cluster-kernel": ClusterKernel(sizes=(2, 4), restarts=2),
    "fisher-kernel": FisherKernel(
        MixtureDensity(num_components=2, family=Gaussian(loc=MEANS, variance=20.0))
    ),
    "graph-prior": GraphPrior(num_functions=16),
}
MODELS = {name: SMALL.get(name) or entry() for name, entry in ZOO.items()}
OPTIONS = {"svi": {"num_steps": 400}, "nuts": {"num_samples": 100, "num_warmup": 100}}

pytestmark = pytest.mark.filterwarnings("ignore::ssl_ppl.ConvergenceWarning")


@pytest.mark.parametrize("name", MODELS)
def test_every_back_end_predicts_new_rows(name):
    evidence = set()
    for method in ("em", "map", "laplace", "svi", "nuts"):
        fitted = ssl_ppl.fit(
            MODELS[name], X[:200], y[:200], method=method, **OPTIONS.get(method, {})
        )
        assert error(fitted, X[200:], truth[200:]) == 0, method
        evidence.add(fitted.evidence)
        if method == "em":
            assert np.diff(fitted.history).min() > -1e-6 * abs(fitted.history[-1])
    assert evidence == {None} if "mixture" in name else -12 * np.log(2) < min(evidence) < 0


@pytest.mark.parametrize("name", MODELS)
def test_predictions_survive_reordering_rebatching_and_pickling(name):
    fitted = ssl_ppl.fit(MODELS[name], X[:200], y[:200])
    p = fitted.predict_proba(X)
    np.testing.assert_allclose(fitted.predict_proba(X[::-7]), p[::-7], atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(X), p)
    assert np.isfinite(fitted.predict_proba(1e6 * X[:3])).all()


@pytest.mark.parametrize("name", MODELS)
def test_awkward_tables(name):
    one_each, flat = np.where(np.arange(200) < 2, truth[:200], -1), np.ones((30, 4))
    for rows, labels in (blanked(X), y), (sparse.csr_array(X), y), (X, one_each), (X, truth):
        assert error(ssl_ppl.fit(MODELS[name], rows[:200], labels[:200]), X, truth) < 0.3
    assert np.isfinite(ssl_ppl.fit(MODELS[name], flat, y[:30]).predict_proba(X)).all()


@pytest.mark.parametrize("name", MODELS)
def test_stock_numpyro_runs_it(name):
    mcmc = MCMC(
        NUTS(MODELS[name], max_tree_depth=3), num_warmup=10, num_samples=10, progress_bar=False
    )
    mcmc.run(jax.random.key(0), ssl_ppl.Data.from_arrays(X[:200], y[:200]))
    draws = mcmc.get_samples()
    assert draws.keys() == ssl_ppl.fit(MODELS[name], X[:200], y[:200]).draws.keys()
    assert all(np.isfinite(x).all() for x in draws.values())


@pytest.mark.parametrize("name", [name for name in MODELS if "mixture" not in name])
def test_a_diagnostic_log_density_is_its_priors_and_its_predictions(name):
    fitted = ssl_ppl.fit(MODELS[name], X[:200], y[:200])
    values = point(fitted)
    with jax.enable_x64(True):
        data = ssl_ppl.Data.from_arrays(X[:200], y[:200])
        total, trace = log_density(MODELS[name], (data,), {}, values)
        strengths = sum(
            trace[n]["fn"].log_prob(x).sum() for n, x in values.items() if n != "coefficients"
        )
    labels = np.log(fitted.predict_proba(X[:12])[np.arange(12), y[:12]]).sum()
    expected = float(strengths) + stats.norm.logpdf(values["coefficients"]).sum() + labels
    assert float(total) == pytest.approx(expected, abs=1e-4)


def test_logistic_is_softmax_regression_on_centred_rows():
    fitted = ssl_ppl.fit(Logistic(scaling="none", strength=2.0), X, y)
    w = point(fitted)["coefficients"]
    Z = (X - X[:12].mean(0)) / np.sqrt(X[:12].var(0).sum())
    p = special.softmax(2 * Z @ w[:-1] + w[-1], 1)
    np.testing.assert_allclose(fitted.predict_proba(X), p, atol=1e-9)
    residual = np.eye(2)[y[:12]] - p[:12]
    np.testing.assert_allclose(w, np.vstack([2 * Z[:12].T @ residual, residual.sum(0)]), atol=1e-3)
