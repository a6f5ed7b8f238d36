"""From MAP to sampling: `contrast`, its plot, and ArviZ's checks on the export."""

from dataclasses import replace

import arviz_plots
import arviz_stats
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from cases import blobs, normal
from numpy.testing import assert_allclose
from scipy import stats

import ssl_ppl
from ssl_ppl import plots
from ssl_ppl.advice.contrast.measures import pareto_k

CELLS, CODES, TRUTH = blobs(300, per_class=10)
X = pd.DataFrame(CELLS, columns=["width", "height"])
Y = np.array(["ash", "elm", "oak", None])[CODES]


def separator(data):
    with numpyro.plate("component", 3):
        table = numpyro.sample("table", dist.Dirichlet(jnp.ones(3)))
    with numpyro.plate("component", 3, dim=-2), numpyro.plate("column", 2):
        loc = numpyro.sample("loc", dist.Normal(0.0, 5.0))
    ssl_ppl.observe_mixture(data, jnp.ones(3) / 3, dist.Normal(loc).to_event(1), table)


@pytest.fixture(scope="module")
def fits():
    return {
        method: ssl_ppl.fit(separator, X, Y, method=method) for method in ("map", "laplace", "nuts")
    }


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def swapped(fit, chains=slice(None)):
    draws = {name: x.copy() for name, x in fit.draws.items()}
    for x in draws.values():
        x[chains] = x[chains][:, :, [2, 0, 1]]
    return replace(fit, _result=replace(fit._result, draws=draws))


def test_contrast_measures_what_it_says(fits):
    table = ssl_ppl.contrast(fits, X)
    p, q = (fits[name].predict_proba(X) for name in ("map", "nuts"))
    assert_allclose(table.loc["map", "probability_change"], np.abs(p - q).sum(1).mean() / 2)
    assert table.loc["map", "class_change"] == np.mean(p.argmax(1) != q.argmax(1))
    assert table.loc["map", "spread"] == 0 and 0.85 < table.loc["laplace", "spread"] < 1.15
    # A class fills its cluster's row of the table: the mode is 1, and the posterior Beta(11, 2).
    assert_allclose(
        table.loc["map", "shift"], stats.beta(2, 11).mean() / stats.beta(2, 11).std(), 0.1
    )
    assert table.loc["map", "site"].startswith("table[")
    assert_allclose(table.loc["nuts", "log_loss"], -np.log(10 / 12), atol=0.02)
    assert (
        table["pareto_k"].notna().tolist() == [False, True, False] and (table["seconds"] > 0).all()
    )
    assert str(table).endswith(table.verdict) and "map is not enough" in table.verdict
    assert "<p>map is not enough" in table._repr_html_()
    scored = ssl_ppl.contrast(fits, X, np.array(["ash", "elm", "oak"])[TRUTH])
    assert_allclose(scored.loc["nuts", "log_loss"], -np.log(q[np.arange(300), TRUTH]).mean())


def test_swapped_components_change_nothing(fits):
    others = {"map": swapped(fits["map"]), "nuts": swapped(fits["nuts"], chains=slice(1, 2))}
    before, after = (ssl_ppl.contrast(each, X, Y).loc["map"] for each in (fits, others))
    assert_allclose(after["shift"], before["shift"])
    assert_allclose(others["nuts"].responsibilities(X), fits["nuts"].responsibilities(X))


def test_pareto_k_tells_a_narrow_approximation_from_a_wide_one():
    """For a normal target, k is one less the ratio of the variances."""
    z = np.random.default_rng(0).normal(size=20_000)
    for variance in (0.1, 0.6):
        assert_allclose(pareto_k((1 - variance) * z**2 / 2), 1 - variance, atol=0.13)
    assert pareto_k(-(z**2)) < 0.3


@pytest.mark.parametrize("model", ["logistic", "own"])
def test_the_ratios_are_flat_where_the_gaussian_is_right(model):
    def own(data):
        ssl_ppl.observe_labels(data, dist.Normal(data.X @ normal("w", 2)))

    X, _, truth = blobs(600, classes=2, gap=0.5)
    task = {"task": "regression"} if model == "own" else {}
    fitted = ssl_ppl.fit(own if task else model, X, truth, method="laplace", **task)
    assert fitted._result.log_ratios.std() < (1e-4 if task else 0.15)
    point = ssl_ppl.fit(own if task else model, X, truth, method="map", **task)
    assert (
        "map is enough to predict" in ssl_ppl.contrast({"map": point, "laplace": fitted}, X).verdict
    )


def test_contrast_refuses_what_it_cannot_compare(fits):
    with pytest.raises(ValueError, match="is a point estimate"):
        ssl_ppl.contrast(fits, X, reference="map")
    with pytest.raises(ValueError, match="not fits of one model"):
        ssl_ppl.contrast({**fits, "other": ssl_ppl.fit("logistic", X, Y)}, X)


def test_the_plot_overlays_the_fits(fits):
    figure = plots.posteriors(fits, sites=["loc"], entries=6)
    assert [ax.get_title() for ax in figure.axes[:2]] == ["loc[0, width]", "loc[0, height]"]
    for ax in figure.axes:
        point, *curves = ax.lines
        peaks = [curve.get_xdata()[curve.get_ydata().argmax()] for curve in curves]
        assert_allclose(peaks, point.get_xdata()[0], atol=0.08)


@pytest.mark.parametrize("of", ["labels", "inputs"])
def test_arviz_checks_run_on_the_export(fits, of):
    fitted = fits["nuts"].thin(200)
    tree = fitted.to_arviz(groups="all", of=of)
    assert list(tree["prior"]["loc"]["column"].values) == ["width", "height"]
    assert_allclose(tree["prior"]["loc"].std(), 5, rtol=0.05)
    assert_allclose(
        tree["log_prior"]["loc"], stats.norm.logpdf(fitted.draws["loc"], 0, 5).sum((2, 3))
    )
    name = {"labels": "y", "inputs": "X"}[of]
    seen, drawn = (tree[group][name] for group in ("observed_data", "posterior_predictive"))
    if of == "labels":
        assert_allclose((drawn == seen).mean(), 11 / 13, atol=0.02)
        assert 0.4 < arviz_stats.loo_pit(tree)["y"].mean() < 0.6
        assert "plot" in arviz_plots.plot_loo_pit(tree, backend="matplotlib").viz
    else:
        assert_allclose(drawn.std(["chain", "draw", "row"]), seen.std("row"), rtol=0.03)
        mean = np.exp(tree["log_likelihood"]["X"]).mean(["chain", "draw"])
        assert_allclose(np.log(mean), fitted.log_density(X))
    sensitivity = arviz_stats.psense_summary(tree, var_names="loc")
    assert (sensitivity["prior"] < 0.05).all()
    check = arviz_plots.plot_ppc_rootogram if of == "labels" else arviz_plots.plot_ppc_dist
    assert "plot" in check(tree, backend="matplotlib").viz
    arviz_plots.plot_ppc_dist(tree, group="prior_predictive", num_samples=3, backend="matplotlib")


def test_loo_copes_with_labels_that_are_certain():
    X, y, _ = blobs(200, gap=20.0)
    tree = ssl_ppl.fit("joint-mixture", X, y, method="laplace").to_arviz()
    assert_allclose(arviz_stats.loo(tree).elpd, 0, atol=1e-6)
