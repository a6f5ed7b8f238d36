import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blanked, blobs, error, heavy_tailed_means, point
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl.inference.em.conjugate import conjugate_sites
from ssl_ppl.models import Gaussian, JointMixture, Product, SeparatorMixture, TextMixture

X, y, truth = blobs(1500, columns=3, gap=1.8)
COUNTS = np.random.default_rng(0).poisson(np.array([[6, 1, 2], [1, 6, 2], [2, 2, 7]])[truth])
MIXED = JointMixture(
    family=Product([([0, 1], Gaussian("full")), ([2], "poisson"), ([3, 4], "categorical")])
)

CONJUGATE = {
    "spherical": (JointMixture(covariance="spherical"), X),
    "diag, missing cells": (JointMixture(covariance="diag"), blanked(X)),
    "tied": (JointMixture(covariance="tied"), X),
    "full, missing cells": (JointMixture(covariance="full"), blanked(X)),
    "multinomial, missing cells": (JointMixture(family="multinomial"), blanked(COUNTS, 0.05)),
    "bernoulli, sparse": (JointMixture(family="bernoulli"), sparse.csr_array(COUNTS > 3)),
    "product": (
        MIXED,
        np.column_stack([X[:, :2], COUNTS[:, 2], COUNTS[:, 0] > 3, COUNTS[:, 1] // 3]),
    ),
    "separator": (SeparatorMixture(num_components=3), X),
    "text": (TextMixture(), sparse.csr_array(COUNTS)),
}
CUSTOM = {
    "a program of one's own": (heavy_tailed_means, X),
    "one prior replaced": (JointMixture(family=Gaussian(scale=dist.HalfNormal(2.0))), X),
    "student-t": (JointMixture(family="student-t"), X),
}


@pytest.mark.parametrize("name", CONJUGATE | CUSTOM)
def test_em_climbs_to_the_mode_that_map_finds(name):
    model, rows = (CONJUGATE | CUSTOM)[name]
    early = ssl_ppl.fit(model, rows, y, method="em", max_iter=1, tol=0)
    em = ssl_ppl.fit(
        model, rows, y, method="em", init=early, max_iter=400 if name in CONJUGATE else 100, tol=0
    )
    assert np.diff(em.history).min() > -1e-6 * abs(em.history[-1])
    closed = set(conjugate_sites(em._program))
    assert closed == set(em.draws) if name in CONJUGATE else "weights" in closed < set(em.draws)

    assert len(early.history) == 2
    mode = ssl_ppl.fit(model, rows, y, method="map", init=early, tol=0.003)
    assert mode.history[-1] == pytest.approx(em.history[-1], abs=0.02)
    for site, value in point(em).items():
        np.testing.assert_allclose(point(mode)[site], value, atol=0.01, rtol=0.01)


def test_one_step_equals_the_textbook_update():
    priors = Gaussian(loc=dist.Normal(0.0, 2.0), variance=dist.InverseGamma(3.0, 2.0))
    start = {"weights": np.array([0.2, 0.3, 0.5]), "loc": X[:3], "variance": np.full((3, 3), 2.0)}
    step = point(ssl_ppl.fit(JointMixture(family=priors), X, y, init=start, max_iter=1, tol=0))

    logits = np.log(start["weights"]) + stats.norm.logpdf(X[:, None], X[:3], 2**0.5).sum(2)
    r = np.where(y[:, None] >= 0, np.eye(3)[y], special.softmax(logits, 1))
    n = r.sum(0)[:, None]
    loc = (r.T @ X / 2) / (n / 2 + 1 / 4)
    squares = np.einsum("ik,ikj->kj", r, (X[:, None] - loc) ** 2)
    np.testing.assert_allclose(step["weights"], (n[:, 0] + 1) / (len(X) + 3), rtol=1e-5)
    np.testing.assert_allclose(step["loc"], loc, atol=1e-5)
    np.testing.assert_allclose(step["variance"], (2 + squares / 2) / (4 + n / 2), rtol=1e-5)


def test_a_site_with_two_uses_gets_no_closed_form():
    def pooled(data):
        centre = numpyro.sample("centre", dist.Normal(0.0, 3.0).expand([3]).to_event(1))
        loc = numpyro.sample("loc", dist.Normal(centre, 2.0).expand([3, 3]).to_event(2))
        variance = numpyro.sample("variance", dist.InverseGamma(2.0, 1.0))
        numpyro.factor("small", -variance)
        numpyro.deterministic("spread", loc.std())
        ssl_ppl.observe_mixture(
            data, jnp.ones(3) / 3, dist.Normal(loc, jnp.sqrt(variance)).to_event(1)
        )

    fitted = ssl_ppl.fit(pooled, X, y, tol=1e-8)
    assert conjugate_sites(fitted._program) == ("loc",)
    found = point(fitted)
    np.testing.assert_allclose(found["centre"], found["loc"].sum(0) / (3 + 4 / 9), atol=1e-3)
    assert found["spread"] == pytest.approx(found["loc"].std())


def test_many_unlabelled_rows_bring_the_bayes_error():
    rows, labels, classes = blobs(200_000, columns=20, classes=2, per_class=5, gap=1.0)
    fitted = ssl_ppl.fit(JointMixture(covariance="spherical"), rows, labels, restarts=2, tol=1e-7)
    assert error(fitted, rows, classes) == pytest.approx(stats.norm.cdf(-1), abs=0.003)
    assert error(ssl_ppl.fit("joint-mixture", rows[:10], labels[:10]), rows, classes) > 0.22


def test_the_separator_follows_classes_with_several_modes():
    rows, labels, corner = blobs(800, classes=4, per_class=6, gap=5.0)
    labels, classes = np.where(labels < 0, -1, labels % 2), corner % 2
    assert (
        error(ssl_ppl.fit(SeparatorMixture(centers_per_class=2), rows, labels), rows, classes)
        < 0.01
    )
    assert error(ssl_ppl.fit(JointMixture(covariance="tied"), rows, labels), rows, classes) > 0.2


def test_sparse_rows_too_large_to_make_dense():
    columns = np.arange(60_000) % 2 * 500_000 + np.arange(60_000) // 2 % 3
    documents = sparse.csr_array((np.ones(60_000), (np.arange(60_000), columns)), (60_000, 10**6))
    labels = np.where(np.arange(60_000) < 6, np.arange(60_000) % 2, -1)
    fitted = ssl_ppl.fit("text-mixture", documents, labels, max_iter=3, tol=0)
    assert error(fitted, documents, np.arange(60_000) % 2) == 0


@pytest.mark.parametrize("method", ["em", "map"])
def test_an_unbounded_objective_is_reported_by_site(method):
    model = JointMixture(family=Gaussian(scale=dist.HalfNormal(2.0)))
    with pytest.raises(ValueError, match="without bound as site 'scale'"):
        ssl_ppl.fit(model, np.column_stack([X[:, :2], np.full(len(X), 7.0)]), y, method=method)


def test_stopping_early_is_reported():
    with pytest.warns(ssl_ppl.ConvergenceWarning, match="max_iter=2"):
        assert not ssl_ppl.fit("joint-mixture", X, y, max_iter=2, tol=1e-12).converged


def test_a_mixture_takes_no_quota():
    with pytest.raises(ValueError, match="diagnostic programs"):
        ssl_ppl.fit("joint-mixture", X, y, quota=2)
