"""A mixture's evidence and the masses of its modes, against quadrature."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blobs, normal
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import ssl_ppl
from ssl_ppl import models

GRID = np.linspace(-9, 9, 241)
MEANS = np.stack(np.meshgrid(GRID, GRID), -1).reshape(-1, 2)


def tiny(gap, size=14):
    truth = np.arange(size) % 2
    return np.random.default_rng(0).normal(size=(size, 1)) + gap * (truth[:, None] - 0.5), truth


def on_the_grid(X, y, prior, weights=(0.5, 0.5), table=None):
    """`log p(means, inputs, labels)` at each pair of means."""
    known = np.where(y[:, None] < 0, 1, (np.eye(2) if table is None else table)[:, y].T)
    joint = stats.norm.pdf(X, MEANS[:, None]) * weights * known
    return np.log(joint.sum(2) + 1e-300).sum(1) + stats.norm.logpdf(MEANS, prior, 2).sum(1)


def two_means(prior, weights=(0.5, 0.5), table=None):
    def program(data):
        loc = numpyro.sample("loc", dist.Normal(jnp.array(prior), 2.0).to_event(1))
        ssl_ppl.observe_mixture(
            data, jnp.array(weights), dist.Normal(loc[:, None]).to_event(1), table
        )

    return program


@pytest.mark.parametrize(
    "gap, labels, settings",
    [
        (4.0, 4, {"prior": [0.0, 0.0]}),
        (0.5, 2, {"prior": [0.0, 0.0]}),  # The two numberings merge into one mode.
        (4.0, 3, {"prior": [1.0, -0.5], "table": np.array([[0.8, 0.2], [0.3, 0.7]])}),
        (3.0, 4, {"prior": [0.0, 0.0], "weights": (0.4, 0.6)}),  # No axis renumbers this one.
    ],
)
def test_the_evidence_of_a_mixture(gap, labels, settings):
    X, truth = tiny(gap)
    y = np.where(np.arange(len(X)) < labels, truth, -1)
    exact = logsumexp(on_the_grid(X, y, **settings)) - logsumexp(
        on_the_grid(X, -1 + 0 * y, **settings)
    )
    assert_allclose(ssl_ppl.fit(two_means(**settings), X, y).evidence, exact, atol=0.08)


def test_the_evidence_counts_the_ways_to_match_clusters_and_classes():
    """Where clusters are plain, the labels only say which is which, or fill in a table."""
    X, y, _ = blobs(300, classes=5, per_class=2, gap=20.0)
    y[y > 2] = -1  # Two classes are left to share two clusters, in either order.
    options = {"classes": range(5)}
    fitted = ssl_ppl.fit(models.JointMixture(covariance="spherical"), X, y, **options)
    assert_allclose(fitted.evidence, np.log(2 / 120), atol=0.3)

    def with_a_table(data):
        table = numpyro.sample("table", dist.Dirichlet(jnp.ones((5, 5))).to_event(1))
        components = dist.Normal(normal("loc", 5, 2, scale=20.0)).to_event(1)
        ssl_ppl.observe_mixture(data, jnp.ones(5) / 5, components, table)

    assert_allclose(
        ssl_ppl.fit(with_a_table, X, y, **options).evidence, 3 * np.log(1 / 5 * 2 / 6), atol=0.4
    )


@pytest.mark.parametrize("method", ["laplace", "svi", "nuts", "gibbs"])
def test_the_draws_hold_each_mode_in_proportion_to_its_mass(method):
    """One soft label prefers one matching of two plain clusters, and the prior the other."""
    X, _ = tiny(6.0, 30)
    soft, table = np.full((30, 2), np.nan), np.array([[0.9, 0.1], [0.1, 0.9]])
    soft[0] = table[0]
    log_p = on_the_grid(X, np.where(np.arange(30) == 0, 0, -1), [0.3, -0.3], table=table)
    exact = np.exp(logsumexp(log_p[MEANS[:, 0] < MEANS[:, 1]]) - logsumexp(log_p))
    assert 0.7 < exact < 0.85
    fitted = ssl_ppl.fit(two_means([0.3, -0.3]), X, soft, method=method)
    for chain in fitted.draws["loc"]:
        assert_allclose(np.mean(chain[:, 0] < chain[:, 1]), exact, atol=0.02)
    assert_allclose(fitted.predict_proba([[-3.0]])[0, 0], exact, atol=0.02)


def test_three_classes_without_labels_get_a_third_each():
    X, y, truth = blobs(200, classes=4, per_class=3, gap=12.0)
    y[y > 0] = -1
    model = models.JointMixture(covariance="spherical")
    fitted = ssl_ppl.fit(model, X, y, classes=range(4), method="laplace")
    assert_allclose(
        fitted.predict_proba(X[truth == 2]).mean(0), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.06
    )


def test_compare_chooses_the_components_and_the_covariance():
    rng, cluster = np.random.default_rng(0), np.arange(400) % 4
    X = rng.normal(size=(400, 2)) @ [[1, 0.9], [0, 0.3]] + 6 * np.column_stack(
        [cluster % 2, -(cluster // 2)]
    )
    y = np.where(np.arange(400) < 24, np.isin(cluster, [0, 3]).astype(int), -1)
    candidates = {
        f"{count} {form}": models.SeparatorMixture(num_components=count, covariance=form)
        for count, form in [(2, "tied"), (4, "tied"), (4, "spherical")]
    }
    table = ssl_ppl.compare(candidates, X, y).droplevel("method")
    assert table["log_density"].idxmax() == "4 tied"
    true_density = stats.norm(0, 1).entropy() + stats.norm(0, 0.3).entropy() + np.log(4)
    assert_allclose(table.loc["4 tied", "log_density"], -true_density, atol=0.12)
    assert table.loc["4 tied", "evidence"] > table.loc["2 tied", "evidence"] + 5
