"""Each variant of EM against a textbook step, and on a case of the kind that it is meant for."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blanked, blobs, error, point, softmax_regression
from jax.tree_util import Partial
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.contract.sites import observe_loss
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.inference.em.mixture_loop import iterate
from ssl_ppl.models import Gaussian, JointMixture, Model, Product, SeparatorMixture
from ssl_ppl.models.views.co_em import CoEM

X, y, truth = blobs(gap=1.5)
PRIORS = Gaussian(loc=dist.Normal(0.0, 100.0), variance=dist.InverseGamma(2.0, 1.0))
DIAGONAL = JointMixture(family=PRIORS)
START = {"weights": np.array([0.2, 0.3, 0.5]), "loc": X[:3], "variance": np.full((3, 2), 2.0)}
FULL, SPHERICAL = JointMixture(covariance="full"), JointMixture(covariance="spherical")
SEPARATOR = SeparatorMixture(num_components=6, covariance="spherical")
HEAVY = JointMixture(family="student-t")


def em(model, rows=X, labels=y, **options):
    return ssl_ppl.fit(model, rows, labels, method="em", **options)


def climbs(fitted):
    return np.diff(fitted.history).min() > -1e-6 * abs(fitted.history[-1])


def log_joint(values):
    cells = stats.norm.logpdf(X[:, None], values["loc"], np.sqrt(values["variance"]))
    return np.log(values["weights"]) + cells.sum(2)


def responsibilities(logits):
    return np.where(y[:, None] >= 0, np.eye(3)[y], special.softmax(logits, 1))


def m_step(r, variance):
    n = r.sum(0)[:, None]
    loc = (r.T @ X / variance) / (n / variance + 1e-4)
    squares = np.einsum("ik,ikj->kj", r, (X[:, None] - loc) ** 2)
    weights = (n[:, 0] + 1) / (n.sum() + 3)
    return {"weights": weights, "loc": loc, "variance": (1 + squares / 2) / (3 + n / 2)}


def assert_at(fitted, values, atol=1e-6):
    for site, value in values.items():
        np.testing.assert_allclose(point(fitted)[site], value, atol=atol)


def best_of(logits, count):
    return np.where(logits >= np.sort(logits, 1)[:, [-count]], logits, -np.inf)


def few_labels_in_many_columns(seed):
    return blobs(columns=12, per_class=2, gap=2.2, seed=seed)


def faint_spheres(seed):
    rng, classes = np.random.default_rng(seed), np.arange(600) % 6
    rows = rng.normal(size=(600, 60)) + 0.55 * rng.normal(size=(6, 60))[classes]
    return rows, np.where(np.arange(600) < 6, classes, -1), classes


def modes_of_three_classes(seed=0):
    rows, labels, mode = blobs(classes=6, per_class=20, gap=6.0, seed=seed)
    classes = np.array([0, 1, 0, 0, 2, 0])[mode]
    return rows, np.where(labels < 0, -1, classes), classes


def mean_error(model, case, **options):
    tables = map(case, range(6))
    return np.mean([error(em(model, a, b, **options), a, t) for a, b, t in tables])


@pytest.mark.parametrize(
    ("options", "kept", "pool"),
    [({"hard": True}, 1, 1), ({"keep": 2}, 2, 1), ({"unlabeled_weight": 0.1}, 3, 0.1)],
)
def test_one_step_equals_the_textbook_update(options, kept, pool):
    r = responsibilities(best_of(log_joint(START), kept)) * np.where(y < 0, pool, 1)[:, None]
    assert_at(em(DIAGONAL, init=START, max_iter=1, tol=0, **options), m_step(r, 2.0))


def test_iterate_takes_textbook_steps_under_a_callers_assignment(compilations):
    def diagonal(data):
        weights = numpyro.sample("weights", dist.Dirichlet(np.full(3, 2.0)))
        loc = numpyro.sample("loc", PRIORS.loc.expand([3, 2]).to_event(2))
        variance = numpyro.sample("variance", PRIORS.variance.expand([3, 2]).to_event(2))
        ssl_ppl.observe_mixture(data, weights, dist.Normal(loc, jnp.sqrt(variance)).to_event(1))

    def with_bias(bias, logits, labels, index):
        return kernel.exact_e_step(logits + bias[:, None], labels)

    bias, values = np.array([0.0, 1.0, -2.0]), START
    for _ in range(3):
        values = m_step(responsibilities(log_joint(values) + bias), values["variance"])
    with full_precision():
        data = ssl_ppl.Data.from_arrays(X, y)
        program = Program.of(diagonal, data)
        compilations()
        found = iterate(program, data, START, Partial(with_bias, bias), steps=3)
    assert compilations() <= 1
    for site, value in values.items():
        np.testing.assert_allclose(found[site], value, atol=1e-6)


def test_a_broader_family_for_q_tightens_the_bound():
    hard, two, exact = (em(DIAGONAL, keep=m) for m in (1, 2, 3))
    assert climbs(hard) and climbs(two) and len(hard.history) < len(exact.history)
    assert hard.history[-1] + 50 < two.history[-1] < exact.history[-1]
    assert exact.history[-1] == em(DIAGONAL).history[-1]
    assert error(two, X, truth) == pytest.approx(error(exact, X, truth), abs=0.02)


def test_hard_assignment_recovers_separated_gaussians():
    rows, labels, classes = blobs(per_class=1, gap=4.5)
    means = [rows[classes == k].mean(0) for k in range(3)]
    assert_at(em(DIAGONAL, rows, labels, hard=True), {"loc": means}, atol=0.03)


def test_sequential_em_equals_a_table_of_responsibilities_renewed_by_shares():
    values, r = START, responsibilities(log_joint(START))
    for share in [0, 1, 2] * 2:
        values = m_step(r, values["variance"])
        r[share::3] = responsibilities(log_joint(values))[share::3]
    assert_at(em(DIAGONAL, init=START, max_iter=2, tol=0, shares=3), values)


def test_sequential_em_reaches_the_mode_in_fewer_passes():
    rows = blanked(X, 0.1)
    batch, sequential = (em(FULL, rows, tol=1e-9, shares=n) for n in (1, 6))
    assert climbs(sequential) and len(sequential.history) < 0.7 * len(batch.history)
    assert sequential.history[-1] == pytest.approx(batch.history[-1], abs=1e-3)


def test_partial_m_steps_still_climb_to_the_mode():
    rows, labels, _ = blobs(gap=3.0)
    partial, whole = (em(HEAVY, rows, labels, m_steps=n, tol=1e-7) for n in (1, 15))
    assert climbs(partial) and len(partial.history) > len(whole.history)
    assert partial.history[-1] == pytest.approx(whole.history[-1], abs=0.02)


def test_components_without_statistics_follow_the_rule_too():
    hard = point(fitted := em(HEAVY, hard=True, tol=1e-9))
    assigned = em(HEAVY, X, np.where(y < 0, fitted.predict(X), y), tol=1e-9)
    assert climbs(fitted)
    assert_at(assigned, hard, atol=2e-3)


def test_e_step_annealing_avoids_overconfident_first_labels():
    assert mean_error(SPHERICAL, faint_spheres) > 0.1
    assert mean_error(SPHERICAL, faint_spheres, e_anneal=20) < 0.02


def test_split_and_merge_repairs_a_shallow_optimum():
    assert mean_error(SPHERICAL, faint_spheres, split_merge=3) < 0.02


def test_m_step_annealing_undoes_a_wrong_structural_choice():
    rows, labels, classes = modes_of_three_classes()
    wrong = {"table": 0.01 + 0.97 * np.eye(3)[[0, 2, 2, 1, 0, 1]]}
    plain, annealed = (em(SEPARATOR, rows, labels, init=wrong, m_anneal=p) for p in (None, 1))
    assert annealed.history[-1] > plain.history[-1] + 100
    assert error(annealed, rows, classes) < 0.01


def test_robust_em_and_broader_families_spare_a_model_that_the_labels_cannot_fit():
    case, forms = few_labels_in_many_columns, ["spherical", "tied"]
    model = JointMixture(family=Gaussian("full", variance=dist.InverseWishart(14, 4 * np.eye(12))))
    assert mean_error(model, case) > 0.2
    assert mean_error(model, case, admit=0.01, stages=25) < 0.1
    assert mean_error(model, case, broaden=forms) < 0.07
    assert mean_error(model, case, broaden=forms, admit=0.02) < 0.07


def test_latent_labels_loosen_the_bound_and_keep_the_mode():
    rows, labels, _ = modes_of_three_classes()
    start = point(em(SEPARATOR, rows, labels)) | {"table": np.full((6, 3), 1 / 3)}
    plain, latent = (
        em(SEPARATOR, rows, labels, init=start, tol=1e-10, latent_labels=x) for x in (False, True)
    )
    assert climbs(latent) and len(latent.history) > 2 * len(plain.history)
    assert_at(latent, point(plain), atol=1e-3)


def test_a_light_pool_and_conditional_em_resist_a_wrong_model():
    rng = np.random.default_rng(0)
    classes = np.arange(600) % 3
    # Three slanted stripes, each of which runs across the classes.
    across, along = (
        2 * rng.integers(3, size=600) + rng.normal(0, 0.3, 600),
        classes + rng.random(600),
    )
    rows = np.column_stack([across - along, across + along]) / 2**0.5
    labels = np.where(np.arange(600) < 15, classes, -1)
    plain, light, conditional = (
        error(em(DIAGONAL, rows, labels, **options), rows, classes)
        for options in ({}, {"unlabeled_weight": 0.01}, {"conditional": True})
    )
    assert plain > 0.6 and light < 0.4 and conditional < 0.12


def test_conditional_em_maximises_the_probability_of_the_labels():
    def objective(values):
        labels = special.log_softmax(log_joint(values), 1)[np.arange(12), y[:12]].sum()
        prior = stats.dirichlet.logpdf(values["weights"], np.full(3, 2.0))
        prior += stats.norm.logpdf(values["loc"], 0, 100).sum()
        return labels + prior + stats.invgamma.logpdf(values["variance"], 2).sum()

    fitted = em(DIAGONAL, conditional=True, tol=1e-9)
    found = point(fitted)
    assert climbs(fitted) and fitted.history[-1] == pytest.approx(objective(found))
    for nudge in np.random.default_rng(0).normal(0, 0.01, (10, 3, 2)):
        assert objective(found | {"loc": found["loc"] + nudge}) < objective(found)


def test_hard_labels_move_a_diagnostic_boundary_into_the_gap():
    rows, _, classes = blobs(classes=2, gap=2.5)
    labels = np.full(600, -1)
    labels[[np.argmax((classes == 0) * rows[:, 1]), np.argmin((classes == 1) * rows[:, 1])]] = 0, 1
    plain = em(softmax_regression, rows, labels)
    hard = em(softmax_regression, rows, labels, hard=True, admit=0.1, stages=3, m_steps=5)
    assert climbs(hard)
    assert error(hard, rows, classes) < 0.02 and error(plain, rows, classes) > 0.05


def test_a_split_pool_gives_no_row_to_both_the_prior_and_the_latent_labels():
    seen = []

    class Centred(Model):
        def prepare(self, dataset):
            seen.append(dataset.X)
            return dataset.X.mean(0)

        def encode(self, dataset, state):
            return replace(dataset, X=dataset.X - state), {}

        def program(self, data):
            softmax_regression(data)

    split = em(Centred(), hard=True, pool_split=0.25, tol=1e-9)
    latent = (y < 0) & ~np.isin(X[:, 0], seen[0][:, 0])
    assert latent.sum() == (y < 0).sum() / 4
    rows, labels = (X - seen[0].mean(0))[latent | (y >= 0)], y[latent | (y >= 0)]
    assert_at(split, point(em(softmax_regression, rows, labels, hard=True, tol=1e-9)), atol=1e-3)


def test_the_split_of_the_pool_follows_the_seed():
    first, again, other = (
        point(em(softmax_regression, hard=True, pool_split=0.25, seed=seed))
        for seed in (1, 1, 2**70)
    )
    np.testing.assert_equal(first, again)
    assert np.abs(first["slopes"] - other["slopes"]).max() > 0.01


def test_an_unknown_option_is_refused_with_the_list_of_variants():
    with pytest.raises(TypeError, match=r"no option 'variants'.*'tol'.*'keep'.*'pool_split'"):
        em(DIAGONAL, variants=2)


def test_variants_compose_on_a_table_larger_than_the_sample():
    rows, labels, classes = blobs(20_000, gap=3.0)
    options = {"e_anneal": 1.5, "m_anneal": 0.5, "admit": 0.1, "broaden": ["diag"], "stages": 2}
    fitted = em(FULL, rows, labels, shares=2, keep=2, split_merge=1, **options)
    assert climbs(fitted) and error(fitted, rows, classes) < 0.012


VIEWS = [slice(0, 400), slice(400, 800)]


def two_view_documents(count=600):
    rng, topic = np.random.default_rng(0), 1 * (np.arange(count) % 4 == 0)
    words = 0.6 * rng.dirichlet(np.full(400, 0.3), (2, 2)) + 0.4 / 400
    documents = sparse.csr_array(np.hstack([rng.multinomial(12, view[topic]) for view in words]))
    return documents, np.where(np.arange(count) < 8, topic, -1), topic


def test_co_em_beats_the_labels_alone():
    documents, labels, topic = two_view_documents()
    taught, alone = (
        error(ssl_ppl.fit(CoEM(VIEWS), documents, labels, **options), documents, topic)
        for options in ({}, {"unlabeled_weight": 0})
    )
    assert taught < 0.02 and alone > 0.12


def test_each_view_learns_from_the_other_alone():
    rows, labels, _ = blobs(columns=2, classes=2, gap=2.0)
    rows = rows @ np.array([[1.0, 1.0], [-1.0, 1.0]]) / 2**0.5
    found = point(
        em(
            JointMixture(family=Product([([0], PRIORS), ([1], PRIORS)])),
            rows,
            labels,
            co_teach=True,
            tol=1e-12,
        )
    )
    for student, teacher in (0, 1), (1, 0):
        loc, variance = (found[f"group{teacher}.{site}"].T for site in ("loc", "variance"))
        logits = np.log(found["weights"]) + 2 * stats.norm.logpdf(
            rows[:, [teacher]], loc, variance**0.5
        )
        r = np.where(labels[:, None] >= 0, np.eye(2)[labels], special.softmax(logits, 1))
        means = rows[:, student] @ r / r.sum(0)
        np.testing.assert_allclose(found[f"group{student}.loc"][:, 0], means, atol=0.01)


def hinge(data):
    odds = data.X @ numpyro.sample("slopes", dist.Normal().expand([2, 3]).to_event(2))
    observe_loss(data, odds, jax.nn.relu(1 - odds))


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (hinge, {}, "ends in a loss"),
        (CoEM(), {}, "two or more views"),
        (DIAGONAL, {"m_steps": 2}, "closed form"),
        (DIAGONAL, {"latent_labels": True}, "needs a table"),
        (DIAGONAL, {"co_teach": True}, "product over two or more views"),
        (DIAGONAL, {"pool_split": 0.5}, "diagnostic programs"),
        (DIAGONAL, {"hard": True, "keep": 2}, "does not go with keep"),
        (DIAGONAL, {"stages": 3}, "none is given"),
        (DIAGONAL, {"keep": 0}, "whole number"),
        (DIAGONAL, {"e_anneal": True}, "temperature above 1"),
        (DIAGONAL, {"broaden": "diag"}, "list of forms"),
        (HEAVY, {"shares": 2}, "sufficient statistics"),
        (HEAVY, {"broaden": ["diag"]}, "Gaussian components"),
        (softmax_regression, {"conditional": True}, "applies to mixtures"),
        (softmax_regression, {"quota": 1, "admit": 0.1}, "its own schedule"),
    ],
)
def test_what_makes_no_sense_is_refused(model, options, words):
    with pytest.raises(ValueError, match=words):
        em(model, **options)
