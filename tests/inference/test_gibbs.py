"""Gibbs sampling against posteriors in closed form, sums over all labellings, and NUTS."""

from itertools import product

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from cases import blanked, blobs, heavy_tailed_means, softmax_regression, standard_error
from scipy import special, stats

import ssl_ppl
from ssl_ppl.inference.em import conditionals
from ssl_ppl.models import Bernoulli, Gaussian, JointMixture, Poisson, Product, SeparatorMixture


def assert_mean(draws, expected, error=0.0):
    """Within 4.5 Monte Carlo standard errors."""
    distance = np.abs(draws.mean((0, 1)) - expected)
    assert (distance < 4.5 * np.hypot(standard_error(draws), error)).all()


def test_with_all_rows_labelled_it_draws_from_the_closed_form():
    rng, y = np.random.default_rng(0), np.arange(14) % 3 // 2
    X = np.column_stack([rng.normal(size=(14, 3)) @ rng.normal(size=(3, 3)), rng.poisson(3, 14)])
    X[:3, 3] = np.nan
    scale = np.eye(3) + 0.5
    gaussian = Gaussian("full", loc=0.0, variance=dist.InverseWishart(9.0, scale))
    family = Product([([0, 1, 2], gaussian), ([3], Poisson(dist.Gamma(2.0, 1.0)))])
    draws = ssl_ppl.fit(JointMixture(family=family), X, y, method="gibbs", restarts=1).draws

    for t, rows in enumerate([X[y == 0], X[y == 1]]):
        counts = rows[~np.isnan(rows[:, 3]), 3]
        exact = {
            "weights": stats.beta(2 + len(rows), 2 + 14 - len(rows)),
            "group1.rate": stats.gamma(2 + counts.sum(), scale=1 / (1 + len(counts))),
        }
        for name, posterior in exact.items():
            assert stats.kstest(draws[name][:, :, t].ravel(), posterior.cdf).pvalue > 1e-3
        wishart = stats.invwishart(9 + len(rows), scale + rows[:, :3].T @ rows[:, :3])
        covariance = draws["group0.covariance"][:, :, t]
        assert_mean(covariance, wishart.mean())
        assert_mean((covariance - wishart.mean()) ** 2, wishart.var())


def test_it_matches_a_sum_over_all_components_with_a_table_and_repeated_rows():
    X = np.array([[1, 1], [0, 0], [1, np.nan], [0, 1], [1, 0]])
    y, repeats = np.array([0, 1, -1, 1, -1]), np.array([2, 1, 3, 1, 2])
    yes = np.array([[4.0], [1.0]])  # The components differ a priori, so their means do too.
    model = SeparatorMixture(
        num_components=2, family=Bernoulli(dist.Beta(yes, 2.0)), table=dist.Dirichlet(np.ones(2))
    )
    options = {"sample_weight": repeats, "num_samples": 5000, "restarts": 1}
    draws = ssl_ppl.fit(model, X, y, method="gibbs", **options).draws

    X, y = X.repeat(repeats, 0), y.repeat(repeats)
    r = np.eye(2)[list(product(range(2), repeat=len(y)))].mT  # [assignment, component, row]
    betas = {
        "weights": (2 + r[:, 0].sum(1), 2 + r[:, 1].sum(1)),
        "table": (1 + r @ (y == 0), 1 + r @ (y == 1)),
        "probs": (yes + r @ (X == 1), 2 + r @ (X == 0)),
    }
    log_odds = sum(special.betaln(*pair).reshape(len(r), -1).sum(1) for pair in betas.values())
    for name, (a, b) in betas.items():
        x = draws[name] if name == "probs" else draws[name][..., 0]
        for power in (1, 2):
            moment = special.poch(a, power) / special.poch(a + b, power)
            assert_mean(x**power, np.average(moment, 0, special.softmax(log_odds)))


def test_it_agrees_with_nuts_under_soft_labels_and_missing_cells(compilations):
    X, y, _ = blobs(rows=60, classes=2, per_class=8, gap=1.5)
    X, soft = blanked(X, 0.1), np.where(y[:, None] < 0, np.nan, 0.1 + 0.8 * np.eye(2)[y])
    ours, theirs = (
        ssl_ppl.fit("joint-mixture", X, soft, method=method, num_samples=count, restarts=1)
        for method, count in (("gibbs", 4000), ("nuts", 1000))
    )
    for name, x in theirs.draws.items():
        for moment in (lambda v: v, lambda v, x=x: np.abs(v - x.mean((0, 1)))):
            expected = moment(x)
            assert_mean(moment(ours.draws[name]), expected.mean((0, 1)), standard_error(expected))

    compilations()
    again = ssl_ppl.fit("joint-mixture", X, soft, method="gibbs", num_samples=4000, restarts=1)
    np.testing.assert_array_equal(again.draws["loc"], ours.draws["loc"])
    assert compilations() == 0


def test_a_joint_normal_draw_has_the_inverse_precision_as_its_covariance():
    precision, slope = np.array([[2.0, 1.5], [1.5, 4.0]]), np.array([1.0, -2.0])
    given = conditionals.JointNormal(np.ones(2), slope, precision)
    x = jax.jit(jax.vmap(given.draw))(jax.random.split(jax.random.key(0), 4000))
    centred = np.asarray(x)[None] - 1 - np.linalg.solve(precision, slope)
    assert_mean(centred, 0)
    assert_mean(centred[..., None] * centred[..., None, :], np.linalg.inv(precision))


def test_it_refuses_what_it_cannot_draw_exactly():
    X, y, _ = blobs(rows=60, classes=2)
    soft = np.where(y[:, None] < 0, np.nan, 0.1 + 0.8 * np.eye(2)[y])
    for model, rows, labels, words in [
        (heavy_tailed_means, X, y, "site 'loc': its StudentT prior"),
        (softmax_regression, X, y, "ends in observe_mixture"),
        ("logistic", X, y, "needs a mixture with conjugate priors"),
        ("separator-mixture", X, soft, "site 'table': soft labels"),
        (JointMixture(unlabeled_weight=0.3), X, y, "a fraction of a row"),
        (JointMixture(covariance="tied"), blanked(X), y, "site 'loc'.* missing"),
    ]:
        with pytest.raises(ValueError, match=words):
            ssl_ppl.fit(model, rows, labels, method="gibbs")
