"""What NumPyro would do with a program, `fit` does too, or refuses by name."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blobs, error, normal, point
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.contrib.control_flow import scan

import ssl_ppl
from ssl_ppl import models

X, y, truth = blobs(90, classes=2, gap=1.5)
EVEN = np.full(2, 0.5)


def linear(data):
    ssl_ppl.observe_labels(data, data.X @ normal("w", 2))


def means(data):
    ssl_ppl.observe_mixture(data, EVEN, dist.Normal(normal("loc", 2, 2, scale=3)).to_event(1))


def under(handler, observe):
    def program(data):
        w = normal("w", 2, 2)
        with handler(data):
            observe(data, w)

    return program


def labels(data, w):
    ssl_ppl.observe_labels(data, data.X @ w)


def mixture(data, w):
    ssl_ppl.observe_mixture(data, EVEN, dist.Normal(w).to_event(1))


def subsampled(data):
    with numpyro.plate("columns", 2, subsample_size=1):
        ssl_ppl.observe_labels(data, data.X[:, 0] * numpyro.sample("w", dist.Normal()))


def twice(data):
    with handlers.scope(prefix="first"):
        linear(data)
    linear(data)


def with_logits(logits):
    return lambda data: ssl_ppl.observe_labels(data, logits(data) * normal("w"))


def one_a_row(data):
    with numpyro.plate("rows", data.num_rows):
        own = numpyro.sample("own", dist.Normal())
    ssl_ppl.observe_labels(data, own)


class CentresEachBatch(models.Model):
    def encode(self, dataset, state):
        return dataset.with_features(dataset.X - dataset.X.mean(0)), state

    def program(self, data):
        linear(data)


REFUSED = [
    ("inside the plate 'rows'", under(lambda d: numpyro.plate("rows", d.num_rows), labels)),
    ("handlers.mask", under(lambda d: handlers.mask(mask=d.X[:, 0] > 0), labels)),
    ("handlers.scale", under(lambda d: handlers.scale(scale=d.weight), mixture)),
    ("handlers.scale", under(lambda d: handlers.scale(scale=jnp.exp(normal("t"))), mixture)),
    ("'columns' subsamples", subsampled),
    ("one observation site", twice),
    (
        "sum to one",
        lambda d: ssl_ppl.observe_mixture(
            d, jnp.exp(normal("w", 2)), dist.Normal(np.eye(2)).to_event(1)
        ),
    ),
    ("own data", lambda data: means(replace(data, weight=data.weight / 2))),
    ("NumPyro handler around it", lambda data: models.Logistic()(data)),
    (
        "moves with the site 'low'",
        lambda d: ssl_ppl.observe_mixture(
            d, EVEN, dist.Uniform(normal("low", 2, 2) - 9, 9.0).to_event(1)
        ),
    ),
    (
        "outside the support",
        lambda d: ssl_ppl.observe_mixture(d, EVEN, dist.LogNormal(normal("m", 2, 2)).to_event(1)),
    ),
    (
        "whole numbers",
        lambda d: ssl_ppl.observe_mixture(
            d, EVEN, dist.GeometricLogits(normal("m", 2, 2)).to_event(1)
        ),
    ),
    ("other rows", with_logits(lambda d: d.X[:, 0] / jnp.abs(d.X).max())),
    ("other rows", with_logits(lambda d: d.X[:, 0] - (d.y == 0) @ d.X[:, 0] / 4)),
    ("other rows", with_logits(lambda d: d.X[:, 0] / d.num_rows)),
    ("its place", with_logits(lambda d: d.X[:, 0] + jnp.arange(d.num_rows) / 50)),
    ("other rows", CentresEachBatch()),
    (r"\['own'\] have one value a row", one_a_row),
    ("each time that it runs", with_logits(lambda d: d.X @ np.random.default_rng().random(2))),
]


@pytest.mark.parametrize("message, program", REFUSED, ids=[message for message, _ in REFUSED])
def test_fit_refuses_by_name(message, program):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(program, X, y)


@pytest.mark.parametrize(
    "observe, method", [(labels, "em"), (labels, "laplace"), (mixture, "em"), (mixture, "svi")]
)
def test_a_scale_around_the_observation_weighs_every_row(observe, method):
    tempered = ssl_ppl.fit(under(lambda _: handlers.scale(scale=0.3), observe), X, y, method=method)
    plain = under(lambda _: handlers.scope(prefix="rows"), observe)
    weighted = ssl_ppl.fit(plain, X, y, method=method, sample_weight=np.full(len(X), 0.3))
    assert_allclose(tempered.draws["w"], weighted.draws["w"], atol=0.02)


def test_gibbs_sampling_refuses_a_scale_by_name():
    with pytest.raises(ValueError, match=r"handlers\.scale"):
        ssl_ppl.fit(handlers.scale(means, 0.5), X, y, method="gibbs")


def test_a_factor_on_the_coefficients_of_observe_features_counts():
    def held_at_two(data):
        numpyro.factor("known", -1e3 * (ssl_ppl.observe_features(data, data.X)[1, 0] - 2) ** 2)

    assert point(ssl_ppl.fit(held_at_two, X, y))["coefficients"][1, 0] == pytest.approx(2, abs=0.01)


def test_sites_inside_a_scan_are_sampled_as_stock_numpyro_samples_them():
    def walk(data):
        def step(last, _):
            following = numpyro.sample("w", dist.LogNormal(jnp.log(last), 1.0))
            return following, following

        ssl_ppl.observe_labels(data, -data.X @ scan(step, 1.0, None, length=2)[1])

    def unrolled(data):
        first = numpyro.sample("a", dist.LogNormal())
        second = numpyro.sample("b", dist.LogNormal(jnp.log(first), 1.0))
        ssl_ppl.observe_labels(data, -data.X @ jnp.stack([first, second]))

    fitted, control = (ssl_ppl.fit(program, X, y) for program in (walk, unrolled))
    assert_allclose(fitted.predict_proba(X), control.predict_proba(X), atol=0.01)
    logs = np.log(fitted.prior_predictive(num_draws=2000).parameters["w"])
    assert_allclose(np.cov(logs.T), [[1, 1], [1, 2]], atol=0.2)


def test_a_row_outside_a_components_support_is_not_of_its_class():
    low = np.array([[0.0], [2.0]])
    waits = low[truth] + np.random.default_rng(0).exponential(2.0, (len(X), 1))
    waits[0] = 0  # The bound itself is inside.

    def delayed(data):
        components = dist.TruncatedNormal(normal("loc", 2, 1), 3.0, low=low)
        ssl_ppl.observe_mixture(data, EVEN, components.to_event(1))

    fitted = ssl_ppl.fit(delayed, waits, y)
    p = fitted.predict_proba([[0.0], [1.9], [2.1]])[:, 1]
    assert p[0] == p[1] == 0 and p[2] > 0.4
    with pytest.raises(ValueError, match=r"row 1: .* outside the support"):
        fitted.predict([[1.0], [-1.0]])


def test_loadings_with_a_prior_mean_of_zero_leave_their_saddle():
    rng = np.random.default_rng(0)
    rows = (
        rng.normal(size=(90, 1)) * [2, 2, -2] + 0.3 * rng.normal(size=(90, 3)) + 9 * truth[:, None]
    )
    family = models.FactorAnalyser(rank=1, loadings=dist.Normal(0, 3))
    loadings = point(ssl_ppl.fit(models.JointMixture(family=family), rows, y))["loadings"]
    assert_allclose(np.abs(loadings), 2, atol=0.6)


def test_handlers_around_a_zoo_entry_keep_its_preparation_and_its_back_ends(tmp_path):
    model = handlers.scope(handlers.condition(models.GP(), {"length_scale": 0.7}), "gp")
    fitted, control = (ssl_ppl.fit(m, X, y) for m in (model, models.GP(length_scale=0.7)))
    assert_allclose(fitted.predict_proba(X), control.predict_proba(X), atol=0.03)
    assert repr(fitted).startswith("Posterior(GP,")
    fitted.save(tmp_path / "fit")
    assert_allclose(ssl_ppl.load(tmp_path / "fit", model).predict_proba(X), fitted.predict_proba(X))
    with pytest.raises(ValueError, match="does not apply to gp"):
        ssl_ppl.fit(model, X, y, method="gibbs")


def test_programs_that_differ_only_where_a_trace_is_silent_share_no_code():
    def with_backward_pass(sign):
        identity = jax.custom_vjp(lambda w: w)
        identity.defvjp(lambda w: (w, None), lambda _, slope: (sign * slope,))
        return lambda data: ssl_ppl.observe_labels(data, data.X @ identity(normal("w", 2)))

    ssl_ppl.fit(with_backward_pass(0.0), X, y, method="svi", num_steps=40)
    assert error(ssl_ppl.fit(with_backward_pass(1.0), X, y), X, truth) < 0.15

    def on(support):
        def program(data):
            w = numpyro.sample("w", dist.ImproperUniform(support, (), (2,)))
            numpyro.factor("prior", -jnp.sum((w - np.array([-3, 1])) ** 2))
            ssl_ppl.observe_labels(data, data.X @ w)

        return point(ssl_ppl.fit(program, X, y, method="svi"))["w"][0]

    assert on(dist.constraints.ordered_vector) < 0 < on(dist.constraints.positive_ordered_vector)


def test_arviz_keeps_the_programs_own_names():
    def program(data):
        with numpyro.plate("group", 2, dim=-2), numpyro.plate("class", 3):
            offsets = numpyro.sample("y", dist.Normal().expand([2]).to_event(1))
        ssl_ppl.observe_labels(data, data.X @ normal("feature", 2) + offsets.mean() + normal("row"))

    tree = ssl_ppl.fit(program, X, y, method="nuts", num_samples=300).to_arviz()
    assert tree["posterior"]["y"].dims[2:] == ("group", "class", "y_dim_2")
    assert set(tree["posterior"].data_vars) == {"y", "feature", "row"}
    assert tree["log_likelihood"]["y"].sizes == {"chain": 2, "draw": 300, "row": 8}
    stats = tree["sample_stats"]
    assert not stats["reached_max_treedepth"].any()
    assert (2 ** stats["tree_depth"] > stats["n_steps"]).all()


@pytest.mark.parametrize(
    ("has_pool_term", "pool_rows", "expected"),
    [(False, None, 2048), (True, None, 2992), (True, 100, 100)],
)
def test_the_program_says_how_many_rows_a_model_encodes(has_pool_term, pool_rows, expected):
    sizes = []

    class Counting(ssl_ppl.models.Model):
        def encode(self, dataset, state):
            sizes.append(int((dataset.y < 0).sum()))
            return dataset, state

        def program(self, data):
            logits = data.X @ normal("slopes", 2)
            if has_pool_term:
                ssl_ppl.pool_factor("margin", data, -1e-4 * jnp.exp(-(logits**2)))
            ssl_ppl.observe_labels(data, logits)

    Counting.pool_rows = pool_rows
    X, y, _ = blobs(rows=3000, classes=2)
    data = Counting().prepared(ssl_ppl.Data.from_arrays(X, y))
    assert max(sizes) == expected and data.weight.sum() == pytest.approx(3000)
    np.testing.assert_allclose(data.summary.mean, X.mean(0), atol=1e-5)
