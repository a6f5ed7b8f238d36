"""What each conditional prior is for."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from cases import blobs, error, point, standard_error
from numpyro import handlers
from scipy import optimize, sparse, special, stats
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import log_loss

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.scaling import Scaler
from ssl_ppl.models.parts.densities.fisher_scores import FisherScores
from ssl_ppl.models.parts.densities.inputs import FittedInputs


def first_of_each(truth, count=1):
    rank = np.cumsum(truth[:, None] == np.unique(truth), 0)[np.arange(len(truth)), truth]
    return np.where(rank <= count, truth, -1)


@pytest.mark.parametrize("model", [models.Logistic(scaling="none"), models.GP(scaling="none")])
def test_under_an_independent_prior_the_pool_changes_nothing(model):
    X, y, _ = blobs(300, gap=1.5)
    alone, with_pool = (
        ssl_ppl.fit(model, X[:12], y[:12]),
        ssl_ppl.fit(model, X * np.where(y < 0, 3, 1)[:, None], y),
    )
    np.testing.assert_allclose(alone.predict_proba(X), with_pool.predict_proba(X), atol=1e-6)
    assert alone.evidence == pytest.approx(with_pool.evidence, abs=1e-6)


SHAPES = {
    "moons": lambda n, seed: make_moons(n, noise=0.08, random_state=seed),
    "circles": lambda n, seed: make_circles(n, noise=0.05, factor=0.5, random_state=seed),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_graph_prior_keeps_the_gaps_of_a_pool_with_more_rows_than_landmarks(shape):
    X, truth = SHAPES[shape](5000, 0)
    assert (
        error(ssl_ppl.fit("graph-prior", X, first_of_each(truth)), *SHAPES[shape](1000, 1)) < 0.02
    )


@pytest.mark.parametrize("nodes", [300, 1500])
def test_a_graph_of_ones_own(nodes):
    rng, truth = np.random.default_rng(0), np.arange(nodes + 100) % 3
    links = sparse.csr_array(
        rng.random((len(truth), nodes)) < np.where(truth[:, None] == truth[:nodes], 40, 2) / nodes
    )
    X = np.zeros((len(truth), 1))
    fitted = ssl_ppl.fit(
        "graph-prior", X[:nodes], first_of_each(truth[:nodes], 2), extras={"graph": links[:nodes]}
    )
    assert (
        np.mean(fitted.predict(X[nodes:], extras={"graph": links[nodes:]}) != truth[nodes:]) < 0.02
    )
    with pytest.raises(ValueError, match="a column for each"):
        fitted.predict(X[nodes:], extras={"graph": links[nodes:, :5]})


def test_the_cluster_kernel_averages_over_a_mixture_of_ones_own():
    X, y, truth = blobs(1000, columns=50, classes=2, per_class=3, gap=2.0)
    model = models.ClusterKernel(input_model=models.MixtureDensity(num_components=2))
    assert (
        error(ssl_ppl.fit(model, X, y), X, truth)
        < 0.05
        < error(ssl_ppl.fit("gp", X, y), X, truth) / 2
    )


def easy_blobs():
    """Two classes in six columns, on which `logistic` errs by 4% with ten labels each."""
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    X = 1.5 * rng.normal(size=(2, 6))[truth] + rng.normal(size=(400, 6))
    return X, first_of_each(truth, 10), truth


def test_the_cluster_kernel_copes_with_skewed_columns_of_unlike_scales():
    X, y, truth = easy_blobs()
    X = np.exp(X) * 10.0 ** np.array([5, 0, -1, 2, 1, -3])
    assert error(ssl_ppl.fit("cluster-kernel", X, y), X, truth) < 0.08
    assert error(ssl_ppl.fit(models.ClusterKernel(scaling="none"), X, y), X, truth) > 0.2


def test_the_automatic_scaling_straightens_tails_and_keeps_flags_small():
    rng = np.random.default_rng(0)
    skewed, flag, level = np.exp(rng.normal(size=500)), rng.random(500) < 0.1, rng.random(500)
    X = np.column_stack([1e4 * skewed, -skewed, 3 + 5 * flag, level])
    dataset = Dataset.from_arrays(X)
    Z = (scaler := Scaler.of(dataset, "auto"))(dataset)
    assert np.abs(stats.skew(Z[:, :2])).max() < 0.4
    np.testing.assert_allclose(Z[:, 2], flag - flag.mean(), atol=1e-6)
    np.testing.assert_allclose(Z[:, [0, 1, 3]].std(0), 1, rtol=1e-5)
    np.testing.assert_allclose(scaler.undo(Z), X, rtol=1e-4)


@pytest.mark.parametrize("columns", [4, 100])
def test_the_automatic_scaling_keeps_a_unit_that_the_columns_share(columns):
    X = np.random.default_rng(0).normal(size=(500, columns)) * np.linspace(0.01, 1, columns)
    dataset = Dataset.from_arrays(X)
    assert Scaler.of(dataset, "auto").key == Scaler.of(dataset, "none").key


def test_combined_parts_give_their_strength_to_the_one_that_fits():
    model = models.Combined(
        [models.GraphPrior(), models.Logistic(strength=dist.LogNormal(1.0, 2.0))]
    )
    X, truth = SHAPES["circles"](500, 0)
    curved, straight = (
        point(ssl_ppl.fit(model, X, first_of_each(t, 30))) for t in (truth, 1 * (X[:, 0] > 0))
    )
    assert curved["part1.strength"] < curved["part0.strength"]
    assert straight["part1.strength"] > straight["part0.strength"]


# --- input-dependent


def test_the_default_grows_with_the_classes_and_not_with_the_columns():
    rng, truth = np.random.default_rng(0), np.arange(600) % 12
    X = 0.35 * rng.normal(size=(12, 200))[truth] + rng.normal(size=(600, 200))
    assert error(ssl_ppl.fit("input-dependent", X, first_of_each(truth, 2)), X, truth) < 0.05


def test_the_labels_choose_the_linear_part_where_the_classes_cut_across_the_clusters():
    X, _, _ = easy_blobs()
    X[:, 0] = np.random.default_rng(1).normal(size=len(X))
    X[:, 1:] *= 3
    truth = 1 * (X[:, 0] > 0)
    fitted = ssl_ppl.fit("input-dependent", X, first_of_each(truth, 30))
    assert point(fitted)["strength"] < point(fitted)["linear_strength"] / 3
    assert error(fitted, X, truth) < 0.1


def two_clusters(data):
    loc = numpyro.sample("loc", dist.Normal(0.0, 3.0).expand([2, data.num_features]).to_event(2))
    ssl_ppl.observe_mixture(data, jnp.ones(2) / 2, dist.Normal(loc).to_event(1))


def across_the_gap(data, mu):
    gap, middle = mu["loc"][1] - mu["loc"][0], mu["loc"].mean(0)
    slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
    ssl_ppl.observe_labels(data, slope * (data.X - middle) @ gap)


def test_the_default_conditional_says_what_it_needs():
    data = ssl_ppl.Data.from_arrays(*blobs()[:2])
    with pytest.raises(ValueError, match="input_model that is a mixture"):
        models.SharedComponents()(data, {"mean": 0.0})
    with pytest.raises(ValueError, match="linear_strength=0"):
        models.SharedComponents()(data, {"log_responsibilities": None})


@pytest.mark.parametrize("inputs", ["plugin", "averaged", "joint"])
def test_unlabelled_rows_lower_the_held_out_log_loss(inputs):
    (X, y, _), (new, _, truth) = (blobs(500, 10, 2, gap=1.5, seed=seed) for seed in (0, 1))
    model = models.InputDependent(two_clusters, across_the_gap)
    fitted, alone = (
        ssl_ppl.fit(model, X, y, inputs=inputs, method="laplace"),
        ssl_ppl.fit("logistic", X, y),
    )
    assert log_loss(truth, fitted.predict_proba(new)) < 0.8 * log_loss(
        truth, alone.predict_proba(new)
    )
    assert fitted.evidence > alone.evidence


@pytest.mark.parametrize("inputs", ["joint", "averaged"])
def test_nuts_and_the_evidence_match_quadrature(inputs):
    """The threshold's prior is centred on the inputs' mean, whose posterior is Gaussian."""
    x, y = np.array([-1.0, 0.4, 1.6, 2.5, 0.3, 1.1, 3.0]), np.array([0, 0, 0, 1, -1, -1, -1])

    def input_model(data):
        ssl_ppl.observe_inputs(
            data, dist.Normal(numpyro.sample("mean", dist.Normal())).expand([1]).to_event(1)
        )

    def conditional(data, mu):
        ssl_ppl.observe_labels(
            data, 2 * (data.X[:, 0] - numpyro.sample("cut", dist.Normal(mu["mean"], 0.5)))
        )

    mean, cut = np.meshgrid(*[np.linspace(-3, 5, 401)] * 2)
    before = (
        stats.norm.pdf(mean)
        * stats.norm.pdf(x, mean[..., None]).prod(-1)
        * stats.norm.pdf(cut, mean, 0.5)
    )
    after = before * special.expit((2 * y[:4] - 1) * 2 * (x[:4] - cut[..., None])).prod(-1)
    fitted = ssl_ppl.fit(
        models.InputDependent(input_model, conditional, inputs), x[:, None], y, method="nuts"
    )
    for power in (1, 2):
        draws = fitted.draws["cut"] ** power
        assert abs(draws.mean() - np.average(cut**power, weights=after)) < 4 * standard_error(draws)
    assert fitted.evidence == pytest.approx(np.log(after.sum() / before.sum()), abs=0.1)


# --- fisher-kernel


def test_the_default_fisher_kernel_learns_easy_blobs():
    X, y, truth = easy_blobs()
    assert error(ssl_ppl.fit("fisher-kernel", X, y), X, truth) < 0.08


@pytest.mark.parametrize("entry", [models.FisherKernel, models.ClusterKernel])
def test_an_averaged_kernel_samples_the_input_model_within_its_posterior(entry):
    """Each mean is known from 250 rows of variance one, so it varies by about 250^-0.5."""
    X, y, _ = blobs(500, 10, 2, gap=1.5, seed=0)
    model = entry(input_model=two_clusters, inputs="averaged")

    @jax.jit
    def features(data, variation):
        with handlers.seed(rng_seed=0), handlers.substitute(data={"input_variation": variation}):
            return model.prior(data, data.X, data.state)[0][: len(X)]

    with jax.enable_x64(True):
        data = model.prepared(ssl_ppl.Data.from_arrays(X, y))
        central, moved = (np.asarray(features(data, np.full(20, z))) for z in (0.0, 1.0))
    spread = np.linalg.norm(data.state[0]["axes"]["loc"], axis=0)
    np.testing.assert_allclose(spread, 250**-0.5, rtol=0.3)
    assert 0.01 < np.linalg.norm(moved - central) / np.linalg.norm(central) < 0.3


def sequences(count, seed):
    """Both classes use the symbols equally often. One tends to repeat, the other to move on."""
    rng, truth = np.random.default_rng(seed), np.arange(count) % 2
    moves = [rng.random(rng.integers(15, 40 + 10 * seed)) < [0.15, 0.85][t] for t in truth]
    return models.pad_sequences([(rng.integers(3) + np.cumsum(m)) % 3 for m in moves]), truth


def test_the_exponential_form_classifies_sequences_longer_than_any_in_training():
    X, truth = sequences(300, 0)
    model = models.FisherKernel(models.HiddenMarkov(num_states=3), "exponential")
    assert error(ssl_ppl.fit(model, X, first_of_each(truth, 10)), *sequences(200, 1)) < 0.05


def test_scores_match_finite_differences_and_are_white():
    X, _ = sequences(300, 0)
    lengths = np.minimum(np.arange(300) % 5 + 1, 15)
    dataset = Dataset.from_arrays(X[:, :6], extras={"lengths": lengths})
    fitted = FittedInputs.of(models.HiddenMarkov(num_states=2, emission="gaussian"), dataset, "map")
    mode = {name: x[0] for name, x in fitted.draws.items()}

    def log_density(row, loc):
        total = 0.0
        for path in map(np.array, itertools.product(range(2), repeat=len(row))):
            moves = mode["initial"][path[0]] * mode["transition"][path[:-1], path[1:]].prod()
            total += moves * stats.norm.pdf(row, loc[path], np.sqrt(mode["variance"][path])).prod()
        return np.log(total)

    scores = FisherScores(fitted, np.eye(7))(dataset)[:, 1:3]  # Sites come in name order.
    for index in range(5):
        row = X[index, : lengths[index]]
        expected = optimize.approx_fprime(
            mode["loc"], lambda loc, row=row: log_density(row, loc), 1e-7
        )
        np.testing.assert_allclose(scores[index], expected, rtol=1e-3, atol=1e-3)
    white = FisherScores.of(fitted, dataset)(dataset)[:, :5]
    np.testing.assert_allclose(np.cov(white.T, ddof=0), np.eye(5), atol=0.02)


# --- co-training


def two_views(rows=900, classes=3, seed=0):
    """Each view holds the class faintly, under stronger noise that is its own."""
    rng, truth = np.random.default_rng(seed), np.arange(rows) % classes
    views = []
    for _ in range(2):
        noise = rng.normal(size=(rows, 20)) + rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 20))
        views.append(noise + rng.normal(size=(classes, 20))[truth])
    return np.hstack(views), first_of_each(truth, 3), truth


VIEWS = [slice(0, 20), slice(20, 40)]


def test_agreement_helps_even_when_a_view_is_missing():
    X, y, truth = two_views()
    fitted, apart = (ssl_ppl.fit(models.CoTraining(VIEWS, agreement=a), X, y) for a in (None, 0.0))
    half = np.where(np.arange(40) < 20, X, np.nan)
    assert error(fitted, half, truth) < error(apart, half, truth) / 1.5
    marked = fitted.predict_proba(X, extras={"absent": np.tile([False, True], (900, 1))})
    np.testing.assert_allclose(marked, fitted.predict_proba(half))


def test_without_agreement_it_is_the_labels_only_fit():
    X, y, _ = two_views()
    frame = pd.DataFrame(X).add_prefix("x")
    model = models.CoTraining([frame.columns[view] for view in VIEWS], agreement=0.0, strength=3.0)
    standardised = (X - X.mean(0)) / X.std(0) / np.sqrt(40)

    def labels_only(data):
        ssl_ppl.observe_features(data, data.X, 3.0)

    expected = ssl_ppl.fit(labels_only, standardised[:9], y[:9]).predict_proba(standardised)
    np.testing.assert_allclose(
        ssl_ppl.fit(model, frame, y).predict_proba(frame), expected, atol=1e-3
    )


def test_sparse_views_of_words():
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    views = [rng.multinomial(8, rng.dirichlet(np.full(300, 0.2), 2)[truth]) for _ in range(2)]
    X, model = sparse.csr_array(np.hstack(views)), models.CoTraining([range(300), range(300, 600)])
    assert error(ssl_ppl.fit(model, X, first_of_each(truth, 2)), X, truth) < 0.02
    with pytest.raises(ValueError, match="two or more views"):
        ssl_ppl.fit("co-training", X, truth)


def test_the_robust_schedule_is_blum_and_mitchells_algorithm():
    X, y, _ = two_views(200, classes=2)

    def a_classifier_a_view(data):
        slopes = numpyro.sample("slopes", dist.Normal().expand([2, 20]).to_event(2))
        views = [data.X[:, view] @ own for view, own in zip(VIEWS, slopes, strict=True)]
        ssl_ppl.observe_labels(data, sum(views), views=views)

    def learn(view):
        x, t, w = X[labels >= 0, view], labels[labels >= 0], np.zeros(20)
        for _ in range(25):
            p = special.expit(x @ w)
            w += np.linalg.solve(np.eye(20) + x.T * (p * (1 - p)) @ x, x.T @ (t - p) - w)
        return w

    labels = y.copy()
    for _, teacher in itertools.product(range(4), VIEWS):
        odds = X[:, teacher] @ learn(teacher)
        for label, count, sign in (0, 3, 1), (1, 1, -1):
            labels[[i for i in np.argsort(sign * odds) if labels[i] < 0][:count]] = label
    fitted = ssl_ppl.fit(a_classifier_a_view, X, y, method="em", quota=[3, 1], max_iter=4)
    np.testing.assert_allclose(point(fitted)["slopes"], [learn(view) for view in VIEWS], atol=2e-3)


def test_soft_em_only_reaches_the_mode_of_map():
    X, y, truth = two_views(40, classes=2)
    model = models.CoTraining(VIEWS, strength=2.0, agreement=1.0, decay=4.0)
    em = ssl_ppl.fit(model, X, y, method="em", init={"coefficients": 0.0}, tol=1e-9)
    assert len(em.history) > 10 and np.diff(em.history).min() > -1e-9
    np.testing.assert_allclose(
        em.predict_proba(X), ssl_ppl.fit(model, X, y).predict_proba(X), atol=2e-3
    )
    assert error(ssl_ppl.fit(model, X, y, method="em", quota=1, max_iter=3), X, truth) < 0.3
