"""Mixtures whose weights, components or label likelihoods depend on the row."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import METHODS, blanked, blobs, normal, point
from covariates import CASES, batch_effects, library_sizes, positive, shares
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl.core.families.negative_binomial import RisingFactorial
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import run_at
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.inference.energy import Energy

SHORT = {"svi": {"num_steps": 400, "num_samples": 100}, "nuts": {"num_samples": 300}}


def energy_of(program, X, y, **options):
    data = ssl_ppl.Data.from_arrays(X, y, **options)
    energy = Energy.of(Program.of(program, data), data, jacobian=False)
    return energy, np.random.default_rng(0).normal(0, 0.4, energy.program.size)


def likelihood(energy, values):
    return jax.jit(lambda data: run_at(energy.program.model, data, values).observation.log_prob(0))(
        energy.data
    )


def assert_slopes_are_right(energy, at):
    """The gradient and a Hessian product, against differences."""
    step = 1e-5 * np.random.default_rng(1).normal(size=len(at))
    (high, ahead), (low, behind) = (energy.value_and_grad(at + h) for h in (step, -step))
    assert_allclose(energy.value_and_grad(at)[1] @ step, (high - low) / 2, rtol=1e-6)
    product = jax.jit(lambda e: jax.jvp(jax.grad(e), (at,), (step,))[1])(energy)
    assert_allclose(product, (ahead - behind) / 2, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_the_density_is_that_of_a_loop_over_rows(name):
    case = CASES[name]()
    with full_precision():
        energy, at = energy_of(case.program, case.X, case.y, extras=case.extras)
        values = jax.device_put(on_host := energy.values(at))
        stock = jax.jit(lambda data: log_density(case.program, (data,), {}, values)[0])(energy.data)
        ours, prior = (
            likelihood(energy, values),
            run_at(case.program, energy.data, values).log_prior(),
        )
        assert_allclose(stock, ours + prior)
    joint = [case.joint(on_host, *row) for row in zip(case.X, *case.extras.values(), strict=True)]
    each = [p.sum() if t < 0 else p[t] for p, t in zip(joint, case.y, strict=True)]
    assert_allclose(ours, np.log(each).sum(), rtol=1e-9)
    fitted = case.fit()
    joint = np.array(
        [case.joint(point(fitted), *row) for row in zip(case.X, *case.extras.values(), strict=True)]
    )
    assert_allclose(fitted.log_density(case.X, extras=case.extras), np.log(joint.sum(1)), rtol=1e-7)
    found = fitted.responsibilities(case.X, extras=case.extras)
    assert_allclose(found, joint / joint.sum(1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_every_back_end_beats_the_mixture_that_ignores_the_row(name):
    case = CASES[name]()
    methods = ("em", "laplace") if name.startswith("overdispersed") else METHODS
    fits = {method: case.fit(method=method, **SHORT.get(method, {})) for method in methods}
    assert all(case.error(fit) < 0.06 for fit in fits.values())
    assert np.diff(fits["em"].history).min() > -1e-6
    plain = ssl_ppl.fit("joint-mixture", case.X, case.y)
    assert np.mean(plain.predict(case.X) != case.truth) > 0.15


def by_row(name, data, size):
    """Components that scale with `size`, and the log density of each cell under them."""
    mean = size[:, None, None] * positive("mean", 2, data.num_features)
    return {
        "normal": lambda: dist.Normal(mean, size[:, None, None]).to_event(1),
        "poisson": lambda: dist.Poisson(mean).to_event(1),
        "negative binomial": lambda: dist.NegativeBinomial2(mean, positive("r", 2, 1)).to_event(1),
        "student t": lambda: dist.StudentT(4.0, mean).to_event(1),
        "product": lambda: [
            ([0, 2], dist.Poisson(mean[..., :2]).to_event(1)),
            ([1], dist.Normal(normal("loc", 2, 1), 9.0).to_event(1)),
        ],
    }[name]()


@pytest.mark.parametrize(
    "name, form",
    [
        ("normal", blanked),
        ("poisson", sparse.csr_array),
        ("negative binomial", blanked),
        ("student t", blanked),
        ("product", np.asarray),
    ],
)
def test_families_by_row_with_missing_cells_sparse_rows_and_a_table(name, form):
    rng = np.random.default_rng(0)
    X, size = form(rng.poisson(2.0, (150, 3)).astype(float)), rng.uniform(1, 3, 150)
    y, table, weight = (
        np.where(np.arange(150) < 9, np.arange(150) % 3, -1),
        rng.dirichlet(np.ones(3), 2),
        rng.random(150),
    )

    def program(data):
        ssl_ppl.observe_mixture(data, shares(2), by_row(name, data, data.extras["size"]), table)

    with full_precision():
        energy, at = energy_of(program, X, y, extras={"size": size}, sample_weight=weight)
        v = energy.values(at)
        ours = likelihood(energy, v)
        assert_slopes_are_right(energy, at)
    x, mean = (X.toarray() if sparse.issparse(X) else X)[:, None], size[:, None, None] * v["mean"]
    cells = {
        "normal": lambda: stats.norm.logpdf(x, mean, size[:, None, None]),
        "poisson": lambda: stats.poisson.logpmf(x, mean),
        "negative binomial": lambda: stats.nbinom.logpmf(x, v["r"], v["r"] / (v["r"] + mean)),
        "student t": lambda: stats.t.logpdf(x, 4, mean),
        "product": lambda: np.dstack(
            [
                stats.poisson.logpmf(x[..., ::2], mean[..., :2]),
                stats.norm.logpdf(x[..., 1:2], v["loc"], 9),
            ]
        ),
    }[name]()
    joint = v["weights"] * np.exp(np.nansum(cells, 2)) * np.where(y[:, None] < 0, 1, table[:, y].T)
    assert_allclose(ours, weight @ np.log(joint.sum(1)), rtol=1e-9)


def test_memory_does_not_grow_with_the_rows():
    def scratch(rows):
        X, y, _ = blobs(rows, columns=20, classes=5)
        with full_precision():
            energy, at = energy_of(
                batch_effects().program, X, y, extras={"batch": np.arange(rows) % 3}
            )
            energy = replace(energy, data=energy.data.like(vars(energy.data)["source"], rows))
            compiled = jax.jit(lambda e, v: jax.value_and_grad(e)(v)).lower(energy, at).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch(65_536) < 65_536 * 8 * 5  # Not even one number for each row and component


def test_on_disk_in_mini_batches_and_saved(tmp_path):
    case = batch_effects(70_000)
    np.save(path := tmp_path / "rows.npy", case.X)
    on_disk = ssl_ppl.fit(case.program, path, case.y, extras=case.extras)
    assert case.error(on_disk) < 0.04
    assert_allclose(point(on_disk)["scale"], point(case.fit())["scale"], rtol=1e-3)
    on_disk.save(tmp_path / "fit")
    loaded, some = (
        ssl_ppl.load(tmp_path / "fit", case.program),
        {"batch": case.extras["batch"][:50]},
    )
    assert_allclose(*(fit.predict_proba(case.X[:50], extras=some) for fit in (loaded, on_disk)))

    case = batch_effects()
    assert case.error(case.fit(method="svi", batch_size=64, **SHORT["svi"])) < 0.06


def test_partial_fit_learns_a_new_batch_and_keeps_the_earlier_ones():
    case = batch_effects(1152)
    parts = [np.flatnonzero(case.extras["batch"] == batch)[:320] for batch in range(3)]
    given = [(case.X[rows], case.y[rows], {"batch": case.extras["batch"][rows]}) for rows in parts]
    fitted = ssl_ppl.fit(case.program, *given[0][:2], extras=given[0][2])
    for X, y, extras in given[1:]:
        fitted = fitted.partial_fit(X, y, extras=extras)
    rows = np.concatenate(parts)
    whole = ssl_ppl.fit(
        case.program, case.X[rows], case.y[rows], extras={"batch": case.extras["batch"][rows]}
    )
    assert case.error(fitted) < 0.05 and fitted.evidence is None
    assert_allclose(point(fitted)["scale"], point(whole)["scale"], atol=0.01)


def test_deterministic_sites_and_simulations_follow_the_rows():
    case = batch_effects()
    fitted, new = case.fit(method="laplace", num_samples=20), {"batch": np.array([2, 0, 1])}
    found = fitted.deterministic(case.X[:3], extras=new)
    assert_allclose(found["offset"], fitted.draws["shift"][0][:, new["batch"]])
    simulated = fitted.posterior_predictive(case.X, num_draws=20, extras=case.extras)
    for batch in range(3):
        own = case.extras["batch"] == batch
        assert_allclose(simulated.X[:, own].mean((0, 1)), case.X[own].mean(0), atol=0.5)
    with pytest.raises(ValueError, match=r"extras\['batch'\] holds 3.*length 3"):
        fitted.predict(case.X[:3], extras={"batch": [0, 3, 1]})


def test_a_size_that_the_program_takes_from_sparse_rows():
    case = library_sizes()

    def program(data):
        total = data.X @ jnp.ones(4)
        rate = jnp.exp(jnp.log(total)[:, None, None] + normal("log_share", 2, 4, scale=3.0))
        ssl_ppl.observe_mixture(data, shares(2), dist.Poisson(rate).to_event(1))

    rows = np.flatnonzero(case.X.sum(1))[:300]  # Padding follows them.
    fitted = ssl_ppl.fit(program, sparse.csr_array(case.X[rows]), case.y[rows])
    assert np.mean(fitted.predict(sparse.csr_array(case.X[rows])) != case.truth[rows]) < 0.05


@given(st.floats(-4, 12), st.lists(st.integers(0, 5000), min_size=4, max_size=4))
def test_the_rising_factorial_is_a_sum_of_logarithms(log_r, counts):
    with full_precision():
        found = _rising(np.full((1, 1), np.exp(log_r)), np.array([counts], float))[0]
    assert_allclose(found, [np.log(np.exp(log_r) + np.arange(x)).sum() for x in counts], 1e-9, 1e-9)


_rising = jax.jit(lambda r, x: RisingFactorial.of(r)(x))


@pytest.mark.parametrize(
    "shape, form", [((), np.asarray), ((3,), sparse.csr_array), ((2, 3), blanked)]
)
def test_negative_binomial_components(shape, form):
    """The last column's counts lie beyond the table."""
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    X = form(
        rng.negative_binomial(4, 4 / (4 + np.array([[1, 20, 300], [9, 3, 900]])[truth])).astype(
            float
        )
    )
    y = np.where(np.arange(300) < 10, truth, -1)

    def program(data):
        counts = dist.NegativeBinomial2(10 * positive("mean", 2, 3), positive("r", *shape))
        ssl_ppl.observe_mixture(data, shares(2), counts.to_event(1))

    fitted = ssl_ppl.fit(program, X, y, tol=1e-8)
    v, x = point(fitted), (X.toarray() if sparse.issparse(X) else X)[:, None]
    cells = stats.nbinom.logpmf(x, v["r"], v["r"] / (v["r"] + 10 * v["mean"]))
    expected = special.logsumexp(np.nansum(cells, 2), 1, v["weights"])
    assert_allclose(fitted.log_density(X), expected, atol=1e-8)
    assert np.diff(fitted.history).min() > -1e-8
    with full_precision():
        energy, at = energy_of(program, X, y)
        assert np.abs(energy.value_and_grad(energy.vector(v))[1]).max() < 0.05
        if form is blanked:
            assert_slopes_are_right(energy, at)


def two_means():
    return shares(2), dist.Normal(normal("loc", 2, 2, scale=3.0)).to_event(1)


@pytest.mark.parametrize("table", [None, np.array([[0.9, 0.1], [0.3, 0.7]])])
def test_soft_and_selected_labels_are_cases_of_one_likelihood(table):
    X, y, _ = blobs(100, classes=2)
    soft = np.where(y[:, None] < 0, np.nan, 0.2 + 0.6 * np.eye(2)[y])

    def with_soft(data):
        ssl_ppl.observe_mixture(data, *two_means(), table)

    def own_soft(data):
        ssl_ppl.observe_mixture(data, *two_means(), table, log_label=jnp.log(data.extras["soft"]))

    def with_selected(data):
        ssl_ppl.observe_selected(data, *two_means(), jax.nn.sigmoid(normal("odds", 2)), table)

    def own_selected(data):
        parts, rates = two_means(), jax.nn.sigmoid(normal("odds", 2))
        log_label = jnp.where(
            data.y[:, None] < 0, jnp.log1p(-rates), jnp.log(rates) + data.log_label
        )
        ssl_ppl.observe_mixture(data, *parts, table, log_label=log_label)

    def at(program, y, **options):
        energy, vector = energy_of(program, X, y, **options)
        return np.hstack(energy.value_and_grad(vector))

    with full_precision():
        assert_allclose(
            at(own_soft, y, extras={"soft": np.nan_to_num(soft, nan=1)}), at(with_soft, soft)
        )
        assert_allclose(at(own_selected, y), at(with_selected, y))


@pytest.mark.parametrize("kind, method", [("mixture", "em"), ("labels", "em"), ("labels", "map")])
def test_a_program_learns_from_votes_of_unknown_skill(kind, method):
    """Three simulated sources vote on every row, and no row has a label."""
    X, _, truth = blobs(600, classes=2, gap=1.5)
    skill = np.array([0.9, 0.7, 0.55])
    votes = np.where(
        np.random.default_rng(1).random((600, 3)) < skill, truth[:, None], 1 - truth[:, None]
    )

    def program(data):
        skill = numpyro.sample("skill", dist.Beta(4.0, 2.0).expand([3]).to_event(1))
        agrees = data.extras["votes"][:, None] == jnp.arange(2)[:, None]
        log_label = jnp.log(jnp.where(agrees, skill, 1 - skill)).sum(2)
        if kind == "mixture":
            ssl_ppl.observe_mixture(data, *two_means(), log_label=log_label)
        else:
            ssl_ppl.observe_labels(
                data, data.X @ normal("slopes", 2, scale=3.0), log_label=log_label
            )

    fitted = ssl_ppl.fit(program, X, None, classes=[0, 1], extras={"votes": votes}, method=method)
    assert_allclose(point(fitted)["skill"], skill, atol=0.04)
    assert np.mean(fitted.predict(X, extras={"votes": 0 * votes}) != truth) < 0.09
