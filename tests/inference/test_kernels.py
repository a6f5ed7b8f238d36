"""Other samplers on our density: NumPyro's kernels, and BlackJAX through `log_posterior`."""

import re
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from cases import blobs, normal, standard_error
from numpy.testing import assert_allclose
from numpyro import infer
from scipy import stats

import ssl_ppl

X, _, Y = blobs(40, classes=2)
#: With every row labelled, each mean has a normal posterior.
MEAN, SPREAD = np.array([X[t == Y].sum(0) for t in range(2)]) / 20.25, 20.25**-0.5


def two_means(data):
    components = dist.Normal(normal("loc", 2, 2, scale=2.0)).to_event(1)
    ssl_ppl.observe_mixture(data, jnp.ones(2) / 2, components)


@pytest.mark.parametrize(
    "method, options",
    [
        (infer.HMC, {}),
        (partial(infer.BarkerMH, dense_mass=True), {"num_samples": 3000}),
        (infer.SA, {"adapt_state_size": 20, "num_samples": 10_000}),
        (infer.AIES, {"num_samples": 3000}),
        ("nuts", {"dense_mass": True}),
    ],
)
def test_any_kernel_draws_from_the_posterior(method, options, tmp_path):
    fitted = ssl_ppl.fit(two_means, X, Y, method=method, **options)
    ssl_ppl.write_report(page := tmp_path / "report.html", fitted.thin(100), X, Y)
    assert ("Acceptance rate" in page.read_text()) == (method is not infer.AIES)
    draws = fitted.draws["loc"]
    assert (np.abs(draws.mean((0, 1)) - MEAN) < 4 * standard_error(draws)).all()
    assert_allclose(draws.std((0, 1)), SPREAD, rtol=0.12)


def test_a_kernel_serves_the_estimator_and_compiles_once(compilations, tmp_path):
    fitted = ssl_ppl.SemiSupervisedClassifier(two_means, method=infer.HMC).fit(X, Y)
    compilations()
    assert ssl_ppl.fit(two_means, X, Y, method=infer.HMC, seed=1).method == "HMC"
    assert compilations() == 0
    fitted.save(tmp_path / "fit")
    assert (
        ssl_ppl.load(tmp_path / "fit", {"two_means": two_means, "HMC": infer.HMC}).method
        is infer.HMC
    )


@pytest.mark.parametrize(
    "method, options, message",
    [
        (infer.NUTS(two_means), {}, "Pass its class"),
        (infer.DiscreteHMCGibbs, {}, "sums the classes out"),
        (infer.HMC, {"depth": 3}, "no option 'depth'"),
    ],
)
def test_what_is_no_kernel_is_refused(method, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ssl_ppl.fit(two_means, X, Y, method=method, **options)


def test_log_posterior_is_the_whole_density_in_the_users_precision():
    function, start, constrain = ssl_ppl.log_posterior(two_means, X, Y)
    assert start.dtype == np.float32
    assert_allclose(loc := constrain(start)["loc"], MEAN, atol=1e-3)
    prior = stats.norm.logpdf(loc, 0, 2).sum()
    assert_allclose(function.log_prior(start), prior, rtol=1e-5)
    assert_allclose(
        jax.jit(function)(start), prior + stats.norm.logpdf(X, loc[Y]).sum() - 40 * np.log(2), 1e-5
    )
    slopes = jax.vmap(jax.grad(function))(start + jnp.eye(4))
    assert_allclose(slopes, -np.eye(4) / SPREAD**2, atol=0.02)


def test_the_tempered_smc_of_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "posteriors.md").read_text()
    (code,) = [
        block for block in re.findall(r"(?s)```python\n(.*?)```", page) if "blackjax" in block
    ]
    found = {"ssl_ppl": ssl_ppl, "model": two_means, "X": X, "y": Y}
    exec(code, found)
    assert_allclose(found["draws"]["loc"].mean(0), MEAN, atol=0.05)
    assert_allclose(found["draws"]["loc"].std(0), SPREAD, rtol=0.15)
