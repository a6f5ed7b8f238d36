"""What authors of programs rely on: `check`, stock NumPyro, extras, and compiling once."""

import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import METHODS, blobs, error, heavy_tailed_means, point, softmax_regression

import ssl_ppl
from ssl_ppl.models import Gaussian, JointMixture

X, y, truth = blobs(500)


def means(data, prior=None):
    prior = dist.Normal(0.0, 5.0) if prior is None else prior
    return numpyro.sample("loc", prior.expand([3, data.num_features]).to_event(2))


def mixture(data, loc):
    ssl_ppl.observe_mixture(data, jnp.ones(3) / 3, dist.Normal(loc).to_event(1))


FAULTY = {
    "needs .to_event": lambda d: ssl_ppl.observe_mixture(d, jnp.ones(3) / 3, dist.Normal(means(d))),
    "pass table=": lambda d: ssl_ppl.observe_mixture(
        d, jnp.ones(2), dist.Normal(means(d)).to_event(1)
    ),
    "rows by classes": lambda d: ssl_ppl.observe_labels(d, means(d) @ d.X.T),
    "Shapes do not fit": lambda d: ssl_ppl.observe_labels(d, d.X @ means(d)),
    "must end in": means,
    "'loc' is a discrete": lambda d: mixture(d, means(d, dist.Poisson(1.0))),
    "'loc' is a numpyro.mutable": lambda d: mixture(d, numpyro.primitives.mutable("loc", 0.0)),
    "site 'loc' is not finite": lambda d: mixture(d, jnp.sqrt(0 * means(d))),
    "use jax.numpy": lambda d: mixture(d, np.tanh(means(d))),
    "'loc' depends on the rows": lambda d: mixture(d, means(d, dist.Normal(d.X.mean(0), 1.0))),
    "other rows of its batch": lambda d: ssl_ppl.observe_labels(
        d, (d.X - d.X.mean(0)) @ means(d).T
    ),
    "one value a row": lambda d: ssl_ppl.observe_labels(
        d, numpyro.sample("f", dist.Normal().expand([d.num_rows, 3]).to_event(2))
    ),
}


@pytest.mark.parametrize("message", FAULTY)
def test_check_says_what_is_wrong(message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.check(FAULTY[message], X, y)


@pytest.mark.parametrize("model", [heavy_tailed_means, softmax_regression])
def test_check_passes_a_sound_program(model):
    assert ssl_ppl.check(model, X, y) is None


def test_plates_and_priors_that_are_functions():
    def shared_centre(data):
        with numpyro.plate("columns", data.num_features):
            return dist.Normal(numpyro.sample("centre", dist.Normal(data.summary.mean, 9.0)), 5.0)

    fitted = ssl_ppl.fit(JointMixture(family=Gaussian(loc=shared_centre)), X + 50, y)
    np.testing.assert_allclose(point(fitted)["centre"], 50, atol=0.2)


def test_extras_follow_their_rows():
    def shifted(data):
        rows = data.X - data.extras["shift"]
        ssl_ppl.observe_labels(data, dist.Categorical(logits=rows @ means(data).T))

    shift = np.random.default_rng(0).normal(0, 30, X.shape)
    fitted = ssl_ppl.fit(shifted, X + shift, y, method="map", extras={"shift": shift})
    assert np.mean(fitted.predict(X + shift, extras={"shift": shift}) != truth) < 0.02
    with pytest.raises(ValueError, match=r"extras \['shift'\]"):
        fitted.predict(X)


@pytest.mark.parametrize("method", METHODS)
def test_a_second_fit_of_a_similar_shape_compiles_nothing(method, compilations):
    def job(rows, seed):
        rows, labels, classes = blobs(rows, per_class=4 + seed, seed=seed)
        model = JointMixture(family=Gaussian(loc=dist.Laplace(0.0, 9.0)))
        assert (
            error(ssl_ppl.fit(model, rows, labels, method=method, seed=seed), rows, classes) < 0.01
        )

    job(500, 0)
    assert compilations() > 0
    job(490, 1)
    assert compilations() == 0


def test_a_changed_outer_variable_is_a_new_program():
    width = np.array([1e-3, 1e-3])

    def model(data):
        mixture(data, means(data, dist.Normal(0.0, width)))

    assert abs(point(ssl_ppl.fit(model, X, y))["loc"]).max() < 0.01
    width = np.array([10.0, 10.0])
    assert abs(point(ssl_ppl.fit(model, X, y))["loc"]).max() > 3


def test_a_seed_fixes_the_draws():
    first, again, other = (
        ssl_ppl.fit("joint-mixture", X, y, method="nuts", seed=s) for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.draws["loc"], again.draws["loc"])
    assert not np.array_equal(first.draws["loc"], other.draws["loc"])


def test_progress_goes_to_standard_error_when_asked(capsys):
    ssl_ppl.fit("joint-mixture", X, y, method="nuts")
    assert capsys.readouterr() == ("", "")
    ssl_ppl.fit("joint-mixture", X, y, method="nuts", progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "NUTS: 100%" in err


def test_fitting_leaves_settings_alone_and_imports_no_more_than_it_needs():
    script = """
import sys, ssl_ppl.app.cli
assert "jax" not in sys.modules
import jax, ssl_ppl
before = dict(jax.config.values)
ssl_ppl.fit("joint-mixture", [[0.0], [1.0], [9.0]], [0, None, 1]).predict([[2.0]])
assert before == dict(jax.config.values)
assert not {"sklearn", "arviz_base", "matplotlib", "pandas", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_batches_of_large_matrices_do_not_deadlock():
    """Two threads that each make batched LAPACK calls must share XLA's pool of two."""
    script = """
import numpy as np, ssl_ppl
X, y = np.random.default_rng(0).normal(size=(8192, 128)), np.arange(8192) % 10
model = ssl_ppl.models.JointMixture(covariance="full")
assert len(ssl_ppl.fit(model, X, y, max_iter=5, tol=0).history) == 6
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_filling_missing_cells_from_the_batch_is_refused():
    def program(data):
        filled = jnp.where(jnp.isnan(data.X), jnp.nanmean(data.X, 0), data.X)
        ssl_ppl.observe_labels(data, filled @ means(data).T)

    holed = X.copy()
    holed[17, 1] = np.nan
    with pytest.raises(ValueError, match="other rows of its batch"):
        ssl_ppl.fit(program, holed, y)


@pytest.mark.parametrize("base", [dist.Exponential, lambda rate: dist.Gamma(2.0, rate)])
def test_a_shifted_component_has_no_mass_below_its_shift(base):
    side, delay = np.arange(80) % 2, np.array([[0.0], [2.0]])
    waits = delay[side] + np.random.default_rng(0).gamma(2.0, 0.5, (80, 2))

    def program(data):
        shift = dist.transforms.AffineTransform(delay, 1.0)
        rate = numpyro.sample("rate", dist.LogNormal().expand([2, 2]).to_event(2))
        components = dist.TransformedDistribution(base(rate), shift).to_event(1)
        ssl_ppl.observe_mixture(data, np.full(2, 0.5), components)

    fitted = ssl_ppl.fit(program, waits, np.where(np.arange(80) < 6, side, -1))
    assert fitted.predict_proba([[1.0, 3.0], [np.nan, 1.9]])[:, 1].max() < 1e-12
    assert np.mean(fitted.predict(waits) != side) < 0.05
