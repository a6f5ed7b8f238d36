"""Strengths are found by what they do, and chosen by the evidence whatever their support."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blobs, error, normal, point
from numpyro import handlers
from scipy import special, stats

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.runtime.numerics import full_precision

X, _, y = blobs(24, classes=2, gap=0.8)


def positive(name, *shape, **infer):
    return numpyro.sample(name, dist.HalfNormal().expand(shape).to_event(len(shape)), infer=infer)


def half_normal(name, scale):
    return numpyro.sample(name, dist.HalfNormal(scale).to_event(1))


def layers(x):
    return jnp.tanh(x @ normal("first", 2, 3)) @ normal("second", 3, scale=positive("s"))


def horseshoe(x):
    local = numpyro.sample("local", dist.HalfCauchy(positive("s")).expand([2]).to_event(1))
    return x @ (local * normal("z", 2))


def correlated(x):
    root = positive("s", 2)[:, None] * numpyro.sample("root", dist.LKJCholesky(2))
    return x @ numpyro.sample("w", dist.MultivariateNormal(jnp.zeros(2), scale_tril=root))


def noisy_labels(x):
    flips, p = numpyro.sample("flips", dist.Beta(1, 9)), jax.nn.sigmoid(x @ normal("w", 2))
    return jax.scipy.special.logit((1 - flips) * p + flips / 2)


def penalised(x):
    w = numpyro.sample("w", dist.ImproperUniform(dist.constraints.real, (), (2,)))
    s = positive("s")
    numpyro.factor("ridge", jnp.log(s) - s * jnp.sum(w**2))
    return x @ w


def uniform(x):
    s = positive("s")
    return x @ numpyro.sample("w", dist.Uniform(-s, s).expand([2]).to_event(1))


LOGITS = {
    "centred": (lambda x: x @ normal("w", 2, scale=positive("s")), {"s"}),
    "non-centred": (lambda x: x @ normal("z", 2) * positive("s"), {"s"}),
    "precision": (lambda x: x @ normal("w", 2, scale=positive("s") ** -0.5), {"s"}),
    "logarithm": (lambda x: x @ normal("w", 2, scale=jnp.exp(normal("s"))), {"s"}),
    "softplus": (lambda x: x @ (jax.nn.softplus(normal("s", 2)) * normal("z", 2)), {"s"}),
    "temperature": (lambda x: x @ normal("z", 2) / positive("s"), {"s"}),
    "of positive slopes": (lambda x: x @ positive("w", 2) * positive("s"), {"s"}),
    "of each positive slope": (lambda x: x @ half_normal("w", positive("s", 2)), {"s"}),
    "penalty": (penalised, {"s"}),
    "bounds": (uniform, {"s"}),
    "horseshoe": (horseshoe, {"s", "local"}),
    "correlated": (correlated, {"s", "root"}),
    "layers": (layers, {"s"}),
    "unit length": (lambda x: x @ (w := normal("w", 2)) / jnp.linalg.norm(w), set()),
    "rectified": (lambda x: jax.nn.relu(x @ normal("u", 2, 3)) @ normal("v", 3), set()),
    "positive slopes": (lambda x: x @ positive("w", 2) + normal("b"), set()),
    "common mean": (lambda x: x @ (normal("mean") + normal("w", 2)), set()),
    "two factors": (lambda x: x @ normal("u", 2, 1) @ normal("v", 1), set()),
    "noisy labels": (noisy_labels, set()),
    "declared": (lambda x: x @ normal("w", 2) + positive("s", strength=True), {"s"}),
    "disowned": (lambda x: x @ normal("w", 2) * positive("s", strength=False), set()),
}


@pytest.mark.parametrize("name", LOGITS)
def test_a_strength_is_a_site_that_scales_another(name):
    logits, expected = LOGITS[name]
    with full_precision():
        data = ssl_ppl.Data.from_arrays(X, y)
        program = Program.of(lambda data: ssl_ppl.observe_labels(data, logits(data.X)), data)
    assert set(program.strengths) == expected


@pytest.mark.parametrize(
    "prior, link, reference",
    [
        (dist.Uniform(0, 4), lambda s: s, stats.uniform(0, 4)),
        (dist.Normal(0, 1), jnp.exp, stats.lognorm(1)),
    ],
    ids=["uniform", "logarithm"],
)
@pytest.mark.parametrize("is_structured", [False, True])
def test_the_evidence_matches_importance_sampling(prior, link, reference, is_structured):
    def program(data):
        s = link(numpyro.sample("s", prior))
        if is_structured:
            ssl_ppl.observe_features(data, data.X, s / np.sqrt(2), bias_scale=0.0)
        else:
            ssl_ppl.observe_labels(data, data.X @ normal("w", 2, scale=s))

    rng, size = np.random.default_rng(0), 200_000
    w = reference.rvs((size, 1), rng) * rng.normal(size=(size, 2))
    log_p = special.log_expit(w @ X.T * (2 * y - 1)).sum(1)
    expected = special.logsumexp(log_p) - np.log(size)
    assert ssl_ppl.fit(program, X, y).evidence == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("prior", [dist.HalfNormal(3), dist.InverseGamma(1, 1)])
def test_a_laplace_prior_has_an_evidence_and_its_scale_does_not_collapse(prior):
    def lasso(data):
        each = dist.Laplace(0, numpyro.sample("s", prior))
        ssl_ppl.observe_labels(data, data.X @ numpyro.sample("w", each.expand([2]).to_event(1)))

    s = np.asarray(prior.sample(jax.random.key(0), (200_000,)))
    w = s[:, None] * np.random.default_rng(0).laplace(size=(len(s), 2))
    log_p = special.log_expit(w @ X.T * (2 * y - 1)).sum(1)
    fitted = ssl_ppl.fit(lasso, X, y)
    assert fitted.evidence == pytest.approx(special.logsumexp(log_p) - np.log(len(s)), abs=0.4)
    typical = np.exp(special.softmax(log_p) @ np.log(s))
    assert point(fitted)["s"] == pytest.approx(typical, rel=0.3)


@pytest.mark.parametrize("columns, method", [(40, "map"), (40, "laplace"), (1100, "map")])
def test_a_scale_for_each_column_finds_the_column_that_matters(columns, method):
    rows, labels, truth = blobs(200, columns, classes=2, per_class=30, gap=3.0)

    def program(data):
        w = normal("w", columns, scale=positive("s", columns) / columns**0.25)
        ssl_ppl.observe_labels(data, data.X @ w)

    fitted = ssl_ppl.fit(program, rows, labels, method=method)
    assert point(fitted)["s"].argmax() == 0 and point(fitted)["s"].min() > 0.1
    assert error(fitted, rows, truth) < 0.1


@pytest.mark.parametrize("method", ["em", "map", "laplace"])
def test_the_scale_of_a_mixtures_means_does_not_collapse_in_a_column_of_noise(method):
    rows, labels, truth = blobs(200, 4, classes=2, gap=2.5)

    def program(data):
        loc = normal("loc", 2, 4, scale=3 * positive("s", 4))
        ssl_ppl.observe_mixture(data, np.full(2, 0.5), dist.Normal(loc).to_event(1))

    fitted = ssl_ppl.fit(program, rows, labels, method=method)
    spread = 3 * point(fitted)["s"]
    assert 1.5 < spread[0] < 4 and (spread[1:] > 0.01).all() and (spread[1:] < 0.5).all()
    assert error(fitted, rows, truth) < 0.03


@pytest.mark.parametrize("link", [jnp.abs, jnp.square])
def test_a_strength_of_either_sign_does_not_stay_at_zero(link):
    def program(data):
        ssl_ppl.observe_labels(data, data.X @ normal("z", 2) * link(normal("s")))

    assert ssl_ppl.fit(program, X, y).predict_proba(X).max(1).mean() > 0.65


def network(data):
    s = 4 * numpyro.sample("s", dist.Beta(1, 1))
    hidden = jnp.tanh(data.X @ normal("first", 6, 6, scale=s))
    ssl_ppl.observe_labels(data, hidden @ normal("second", 6, scale=s))


@pytest.mark.parametrize("per_class", [4, 40])
def test_the_weights_of_a_network_do_not_stay_at_their_saddle(per_class):
    rows, labels, _ = blobs(100, 6, classes=2, per_class=per_class, gap=2.0)
    with warnings.catch_warnings(action="ignore"):
        fitted = ssl_ppl.fit(network, rows, labels)
    assert fitted.predict_proba(rows).max(1).mean() > 0.75
    assert fitted.converged == (per_class == 40) == (fitted.evidence is not None)


def test_the_evidence_is_of_the_labels_alone():
    conditioned = handlers.condition(models.Logistic(), {"strength": 3.0})
    expected = ssl_ppl.fit(models.Logistic(strength=3.0), X, y).evidence
    assert ssl_ppl.fit(conditioned, X, y).evidence == pytest.approx(expected)
    assert ssl_ppl.fit(handlers.scale(models.Logistic(), 0.5), X, y).evidence is None
