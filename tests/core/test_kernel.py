"""The kernel against SciPy's densities, summed row by row."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from cases import blanked, blobs
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.families import as_family
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import full_precision

K, D, ROWS = 3, 4, 20


def covariance(a):
    return a @ a.swapaxes(-1, -2) / 4 + np.eye(a.shape[-1])


def cellwise(log_density):
    return lambda x, *p: np.nansum(log_density(x, *p))


def multivariate(x, loc, cov):
    seen = ~np.isnan(x)
    return stats.multivariate_normal.logpdf(x[seen], loc[seen], cov[np.ix_(seen, seen)])


def multinomial(x, probs):
    seen = ~np.isnan(x)
    return stats.multinomial.logpmf(x[seen], x[seen].sum(), probs[seen] / probs[seen].sum())


def categorical(x, probs):
    return sum(np.log(p[int(code)]) for code, p in zip(x, probs, strict=True) if code == code)


normal, poisson = cellwise(stats.norm.logpdf), cellwise(stats.poisson.logpmf)

# name: (largest value, or None for real cells; the shapes of a and b; ours; component k's, slowly)
FAMILIES = {
    "spherical": (
        None, (K, D), (K, 1),
        lambda a, b: dist.Normal(a, jnp.exp(b)).to_event(1),
        lambda x, a, b, k: normal(x, a[k], np.exp(b[k])),
    ),
    "diag": (
        None, (K, D), (K, D),
        lambda a, b: dist.Normal(a, jnp.exp(b)).to_event(1),
        lambda x, a, b, k: normal(x, a[k], np.exp(b[k])),
    ),
    "tied": (
        None, (K, D), (D, D),
        lambda a, b: dist.MultivariateNormal(a, covariance(b)),
        lambda x, a, b, k: multivariate(x, a[k], covariance(b)),
    ),
    "full": (
        None, (K, D), (K, D, D),
        lambda a, b: dist.MultivariateNormal(a, covariance(b)),
        lambda x, a, b, k: multivariate(x, a[k], covariance(b[k])),
    ),
    "student-t": (
        None, (K, D), (K, D),
        lambda a, b: dist.StudentT(4.0, a, jnp.exp(b)).to_event(1),
        lambda x, a, b, k: cellwise(stats.t.logpdf)(x, 4, a[k], np.exp(b[k])),
    ),
    "poisson": (
        5, (K, D), (),
        lambda a, b: dist.Poisson(jnp.exp(a + b)).to_event(1),
        lambda x, a, b, k: poisson(x, np.exp(a[k] + b)),
    ),
    "bernoulli": (
        1, (K, D), (),
        lambda a, b: dist.Bernoulli(logits=a + b).to_event(1),
        lambda x, a, b, k: cellwise(stats.bernoulli.logpmf)(x, special.expit(a[k] + b)),
    ),
    "multinomial": (
        5, (K, D), (D,),
        lambda a, b: dist.Multinomial(probs=jax.nn.softmax(a + b[None])),
        lambda x, a, b, k: multinomial(x, special.softmax(a[k] + b)),
    ),
    "categorical": (
        2, (K, D, 3), (),
        lambda a, b: dist.Categorical(logits=a * b).to_event(1),
        lambda x, a, b, k: categorical(x, special.softmax(a[k] * b, -1)),
    ),
    "product": (
        5, (K, 2), (K, 2),
        lambda a, b: [([3, 1], dist.Normal(a, 2.0).to_event(1)),
                      ([0, 2], dist.Poisson(jnp.exp(b)).to_event(1))],
        lambda x, a, b, k: normal(x[[3, 1]], a[k], 2) + poisson(x[[0, 2]], np.exp(b[k])),
    ),
}  # fmt: skip


def slow_log_likelihood(X, evidence, weight, log_component, log_weights, table):
    total = 0.0
    for x, likelihood, w in zip(X, evidence, weight, strict=True):
        logits = log_weights + [log_component(x, k) for k in range(len(log_weights))]
        total += w * special.logsumexp(logits, b=table @ likelihood)
    return total


def site_log_density(data, weights, components, table=None):
    return log_density(ssl_ppl.observe_mixture, (data, weights, components, table), {}, {})[0]


def assert_value_and_gradient(fast, slow, parameters, rng):
    value, gradient = jax.jit(jax.value_and_grad(fast))(parameters)
    assert value == pytest.approx(slow(parameters), rel=1e-5)
    for index, parameter in enumerate(parameters):
        direction = rng.normal(size=parameter.shape)
        ahead, behind = list(parameters), list(parameters)
        ahead[index], behind[index] = parameter + 1e-5 * direction, parameter - 1e-5 * direction
        expected = (slow(ahead) - slow(behind)) / 2e-5
        assert np.vdot(gradient[index], direction) == pytest.approx(expected, rel=1e-3, abs=1e-3)


LAYOUTS = [(name, form, True) for name in FAMILIES for form in ("dense", "missing", "sparse")]
LAYOUTS += [
    (name, form, False) for name in ("diag", "tied") for form in ("dense", "missing", "sparse")
]
LAYOUTS += [("spherical", form, False) for form in ("dense", "missing")]


@pytest.mark.parametrize(("name", "form", "own_centres"), LAYOUTS)
def test_log_density_and_gradient_equal_a_slow_sum(name, form, own_centres):
    top, shape_a, shape_b, ours, reference = FAMILIES[name]
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (ROWS, D)) if top is None else rng.integers(top + 1, size=(ROWS, D))
    X = X * (rng.random(X.shape) < 0.7)
    X = blanked(X) if form == "missing" else X.astype(float)
    y, weight = rng.integers(-1, K, ROWS), rng.uniform(0.5, 2, ROWS)
    data = ssl_ppl.Data.from_arrays(
        sparse.csr_array(X) if form == "sparse" else X, y, sample_weight=weight
    )
    data = replace(data, own_centres=own_centres)
    evidence = np.vstack([np.eye(K), np.ones(K)])[y]

    def fast(p):
        return site_log_density(data, jax.nn.softmax(p[0]), ours(p[1], p[2]))

    def slow(p):
        log_weights = special.log_softmax(p[0])
        return slow_log_likelihood(
            X, evidence, weight, lambda x, k: reference(x, p[1], p[2], k), log_weights, np.eye(K)
        )

    parameters = [np.asarray(rng.normal(0, 0.5, shape)) for shape in ((K,), shape_a, shape_b)]
    assert_value_and_gradient(fast, slow, parameters, rng)


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("is_soft", [False, True])
def test_tables_and_soft_labels(has_table, is_soft):
    rng = np.random.default_rng(1)
    c, X = 2 if has_table else K, rng.normal(size=(ROWS, D))
    evidence = rng.dirichlet(np.ones(c), ROWS) if is_soft else np.eye(c)[np.arange(ROWS) % c]
    known = np.arange(ROWS) < 12
    y = (
        np.where(known[:, None], evidence, np.nan)
        if is_soft
        else np.where(known, evidence.argmax(1), -1)
    )
    data, evidence = ssl_ppl.Data.from_arrays(X, y), np.where(known[:, None], evidence, 1)

    def fast(p):
        table = jax.nn.softmax(p[2]) if has_table else None
        return site_log_density(data, jax.nn.softmax(p[0]), dist.Normal(p[1]).to_event(1), table)

    def slow(p):
        table = special.softmax(p[2], 1) if has_table else np.eye(K)
        return slow_log_likelihood(
            X,
            evidence,
            np.ones(ROWS),
            lambda x, k: normal(x, p[1][k]),
            special.log_softmax(p[0]),
            table,
        )

    assert_value_and_gradient(fast, slow, [rng.normal(size=s) for s in ((K,), (K, D), (K, c))], rng)


@pytest.mark.parametrize("name", ["diag", "tied", "student-t"])
def test_second_derivatives_pass_through_the_statistics(name):
    _, shape_a, shape_b, ours, _ = FAMILIES[name]
    rng = np.random.default_rng(2)
    X, a, b = rng.normal(size=(ROWS, D)), rng.normal(0, 0.5, shape_a), rng.normal(0, 0.3, shape_b)
    with full_precision():
        data = replace(ssl_ppl.Data.from_arrays(X, classes=range(K)), own_centres=False)

        def fast(a):
            return site_log_density(data, jnp.ones(K) / K, ours(a, b))

        def plain(a):
            return jax.nn.logsumexp(ours(a, b).log_prob(X[:, None]), 1).sum()

        np.testing.assert_allclose(*(jax.jit(jax.hessian(f))(a) for f in (fast, plain)), atol=1e-8)


def test_a_weight_of_exactly_zero_has_finite_gradients():
    X, y, _ = blobs(30)
    data = ssl_ppl.Data.from_arrays(X, np.where(y == 2, -1, y), classes=range(3))
    value, gradients = jax.value_and_grad(
        lambda w, loc: site_log_density(data, w, dist.Normal(loc).to_event(1)), (0, 1)
    )(jnp.array([0.5, 0.5, 0.0]), jnp.zeros((3, 2)))
    assert all(np.isfinite(x).all() for x in (value, *gradients))


@pytest.mark.parametrize("is_full", [False, True])
def test_energy_differences_stay_accurate_at_a_million_float32_rows(is_full):
    X, y, _ = blobs(2**20, gap=2.0)
    dataset = Dataset.from_arrays(X.astype(np.float32), y)
    centre = np.array([[2, 0], [-1, 3**0.5], [-1, -(3**0.5)]])
    nearby = np.random.default_rng(0).normal(0, 2e-3, (8, 2, 3, 2))

    @jax.jit
    def value(data, shift):
        loc, scale = centre + shift[0], jnp.exp(shift[1])
        full = dist.MultivariateNormal(
            loc, scale_tril=scale[..., None] * np.array([[1, 0], [0.1, 1]])
        )
        family = as_family(full if is_full else dist.Normal(loc, scale).to_event(1), (3, 2))
        return kernel.sweep(kernel.Mixture(jnp.ones(3) / 3, None, family), data)[0]

    with full_precision():
        narrow, wide = (
            replace(ssl_ppl.Data.pack(dataset, dataset.summary, dtype), own_centres=False)
            for dtype in (np.float32, np.float64)
        )
        errors = [float(value(narrow, shift) - value(wide, shift)) for shift in nearby]
    assert np.std(errors) < 0.02


@jax.jit
def _statistics(data, share):
    family = as_family(dist.Poisson(jnp.arange(1.0, 81).reshape(2, 40) / 20).to_event(1), (2, 40))
    return kernel.sweep(kernel.Mixture(jnp.array([0.3, 0.7]), None, family), data, share)


@given(seed=st.integers(0, 10**6), parts=st.integers(1, 7))
def test_shares_of_shuffled_rows_add_up_to_the_whole(seed, parts):
    rng = np.random.default_rng(seed)
    X, y, order = rng.poisson(2, (1200, 40)), rng.integers(-1, 2, 1200), rng.permutation(1200)
    whole = _statistics(ssl_ppl.Data.from_arrays(X, y, unlabeled=-1), (0, 1))
    shuffled = ssl_ppl.Data.from_arrays(X[order], y[order], unlabeled=-1)
    total = jax.tree.map(
        lambda *x: sum(x), *(_statistics(shuffled, (i, parts)) for i in range(parts))
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), total, whole)


def test_sparse_rows_multiply_like_dense_ones_whatever_their_lengths():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 900)) * (rng.random((300, 900)) < 0.02)
    X[5], X[6] = 0, 1
    W, picked = rng.normal(size=(900, 2)), np.array([6, 6, 5, 299])
    data = ssl_ppl.Data.from_arrays(sparse.csr_array(X))
    np.testing.assert_allclose((data.X @ W)[:300], X @ W, atol=1e-3)
    gradient = jax.grad(lambda W: jnp.sum(data.take(picked).X @ W))(W)
    np.testing.assert_allclose(gradient[:, 0], X[picked].sum(0), atol=1e-5)


@pytest.mark.parametrize("columns", [1, 5, 19, 66])
def test_the_fast_forms_of_a_full_covariance_give_the_careful_sums(columns):
    rng = np.random.default_rng(0)
    X, y, _ = blobs(100, columns)
    loc, cov = rng.normal(size=(K, columns)), covariance(rng.normal(size=(K, columns, columns)))
    with full_precision():
        family = as_family(dist.MultivariateNormal(loc, cov), loc.shape)
        mixture, data = kernel.Mixture(np.ones(K) / K, None, family), ssl_ppl.Data.from_arrays(X, y)
        sums = (jax.jit(kernel.sweep)(mixture, replace(data, own_centres=c)) for c in (False, True))
        for fast, own_centres in zip(*map(jax.tree.leaves, sums), strict=True):
            np.testing.assert_allclose(fast, own_centres, atol=1e-8)


@pytest.mark.parametrize("scale_shape", [(K, 1), (1, 1)])
def test_spheres_scored_by_squared_norms_agree_with_diagonal_components(scale_shape):
    rng = np.random.default_rng(0)
    dataset = Dataset.from_arrays(rng.normal(1000, 1, (300, 64)).astype(np.float32))
    loc, scale = rng.normal(1000, 0.2, (K, 64)), rng.uniform(1, 1.1, scale_shape)

    def sweep(scale, dtype):
        data = replace(ssl_ppl.Data.pack(dataset, dataset.summary, dtype), own_centres=False)
        family = as_family(dist.Normal(loc, scale).to_event(1), loc.shape)
        return jax.jit(kernel.sweep)(kernel.Mixture(jnp.ones(K) / K, None, family), data)

    with full_precision():
        value, spheres = jax.device_get(sweep(scale, np.float32))
        exact, diagonal = jax.device_get(sweep(scale * np.ones(64), np.float64))
    assert value == pytest.approx(exact, rel=1e-7)
    np.testing.assert_allclose(spheres.family.first, diagonal.family.first, atol=1e-3)
    pooled = diagonal.family.second.sum(1, keepdims=True)
    np.testing.assert_allclose(spheres.family.second, pooled, rtol=1e-5)
