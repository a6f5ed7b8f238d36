"""Categories, flags and ratings in mixtures; and which mostly empty tables are words."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from cases import blobs, error, point
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.words import is_text
from ssl_ppl.models.parts.densities.categories import find_categories
from ssl_ppl.models.parts.densities.idle_columns import without_idle_categories
from ssl_ppl.models.parts.densities.mixed_columns import MixedColumns

REALS, y, truth = blobs(rows=500, columns=3, classes=2, per_class=8, gap=1.0)
REALS[:, 1:] += 2 * truth[:, None]
_rng = np.random.default_rng(1)
NOISE = np.column_stack(
    [np.eye(4)[_rng.integers(4, size=500)], _rng.random((500, 2)) < 0.4, _rng.integers(1, 6, 500)]
)
X = np.hstack([REALS, NOISE])


@given(
    st.lists(st.integers(2, 12), min_size=1, max_size=4),
    st.booleans(),
    st.booleans(),
    st.integers(0, 1000),
)
def test_indicators_are_read_as_their_categories(sizes, drops_first, is_standardised, seed):
    rng = np.random.default_rng(seed)
    blocks = [np.eye(size)[rng.permutation(500) % size, int(drops_first) :] for size in sizes]
    table = np.hstack([*blocks, REALS, rng.integers(-2, 3, (500, 1))])
    dataset = Dataset.from_arrays(stats.zscore(table) if is_standardised else table)
    assert [category.size for category in find_categories(dataset)] == [*sizes, 5]
    components = MixedColumns(models.Gaussian())
    split = components.prepare(dataset)
    np.testing.assert_allclose(components.decode(split.encode(dataset).X, split), dataset.X)


def test_a_level_that_cannot_be_read_is_missing():
    group, *_, rating = find_categories(Dataset.from_arrays(NOISE))
    new = np.zeros((4, 7))
    new[:, :4] = [0, 0, 1, 0], [np.nan, 1, 0, 0], [0.25] * 4, [0, np.nan, 0, 0]
    new[:, 6] = 1, 3.8, 9, np.nan
    assert group.codes(new).tolist() == [2, 1, 4, 4] and rating.codes(new).tolist() == [0, 3, 4, 5]


def test_the_mixture_is_normal_over_reals_and_categorical_over_the_rest(tmp_path):
    table = X[:, :7]
    fitted = ssl_ppl.fit("joint-mixture", table, y)
    values = point(fitted)
    normal = stats.norm.logpdf(REALS[:, None], values["loc"], values["variance"] ** 0.5).sum(2)
    shares = NOISE[:, :4] @ np.log(values["alike.probs"]).T
    p = special.softmax(normal + shares + np.log(values["weights"]), 1)
    fitted.save(tmp_path / "fit")
    for rows in table, sparse.csr_array(table):
        np.testing.assert_allclose(ssl_ppl.load(tmp_path / "fit").predict_proba(rows), p, atol=1e-9)
    simulated = fitted.posterior_predictive(num_draws=1).X[0]
    np.testing.assert_allclose(simulated.mean(0), table.mean(0), atol=0.25)


@pytest.mark.parametrize(
    "model",
    [
        "separator-mixture",
        "kernel-proportions",
        models.JointMixture(family=models.Gaussian(loc=dist.Normal(0, 5))),
        "cluster-then-label",
        models.SelectedLabels(covariance="tied"),
        models.GTMMixture(grid_size=4),
        models.CoEM([[0, 1], range(2, 10)]),
    ],
)
def test_categories_of_noise_do_not_take_over(model):
    assert error(ssl_ppl.fit(model, X, y), X, truth) < 0.1


def test_a_category_that_alone_tells_the_class_decides():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(18, 80, 500), "income": rng.lognormal(size=500)})
    frame["plan"] = np.array(["basic", "trial", "gold", "team"])[
        2 * truth + NOISE[:, 4].astype(int)
    ]
    assert error(ssl_ppl.fit("joint-mixture", frame, y), frame, truth) < 0.02


@pytest.mark.parametrize("method", ["em", "gibbs"])
def test_a_pattern_that_the_labels_do_not_share_does_not_split_the_pool(method):
    rng = np.random.default_rng(0)
    region, size = rng.integers(4, size=500), rng.lognormal(size=500)
    offices = np.where(rng.random((3, 500)) < 0.9, region, rng.integers(4, size=(3, 500)))
    table = np.column_stack([REALS, size, size + rng.normal(0, 0.1, 500), *np.eye(4)[offices]])
    labels = np.where(np.arange(500) < 80, truth, -1)
    fitted = ssl_ppl.fit("joint-mixture", table, labels, method=method)
    assert error(fitted, table, truth) < 0.1 and fitted.draws["loc"].shape[-1] == 3
    assert fitted.to_arviz()["posterior"]["alike.probs"].shape[2:] == (3, 4)
    with_fewer = ssl_ppl.fit("joint-mixture", table, y, init=fitted)
    assert with_fewer.converged


def test_only_categories_of_noise_are_kept_from_distances():
    telling = truth ^ (np.arange(500) % 7 == 0)
    kept = without_idle_categories(Dataset.from_arrays(np.column_stack([X, telling]), y)).X
    assert np.flatnonzero(kept.any(0)).tolist() == [0, 1, 2, 10]


def test_ones_own_conditional_prior_sees_the_tables_columns():
    def with_the_rating(data, mu):
        assert data.num_features == len(data.summary.mean) == 10
        rating = data.X[:, 9:] - data.summary.mean[9]
        ssl_ppl.observe_features(data, jnp.hstack([mu["responsibilities"], rating / 10]), 3.0)

    model = models.InputDependent(models.MixtureDensity(num_components=2), with_the_rating)
    assert error(ssl_ppl.fit(model, X, y), X, truth) < 0.1


def test_a_mixture_of_classes_is_no_model_of_the_inputs():
    with pytest.raises(ValueError, match="Use MixtureDensity"):
        ssl_ppl.fit(models.FisherKernel(models.JointMixture()), REALS, y)


def test_a_fixed_variance_covers_every_column():
    model = models.JointMixture(family=models.Gaussian(variance=1.0))
    assert point(ssl_ppl.fit(model, X, y))["loc"].shape == (2, 10)


def test_words_are_told_from_other_mostly_empty_tables():
    rng = np.random.default_rng(0)
    words = rng.multinomial(25, special.softmax(-np.log(np.arange(1, 401))), 500)
    indicators = np.hstack([np.eye(60)[rng.integers(60, size=500)] for _ in range(3)])
    tables = [
        (words, True),
        (words > 0, True),
        (words / np.linalg.norm(words, axis=1, keepdims=True), True),
        (np.column_stack([indicators, rng.integers(18, 80, 500)]), False),
        ((rng.random((500, 200)) < 0.05) * rng.lognormal(size=(500, 200)), False),
    ]
    for table, expected in tables:
        for rows in table, sparse.csr_array(table):
            assert is_text(Dataset.from_arrays(rows)) == expected
