"""The classifiers whose views, or model classes, must agree on the pool."""

import numpy as np
import pytest
from cases import error
from scipy import sparse

import ssl_ppl
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models import CoEM, CoTraining, Logistic
from ssl_ppl.models.parts.classifiers.boosting import Boosting, Voter
from ssl_ppl.models.views.co_boost import CoBoost, Stumps
from ssl_ppl.models.views.co_learning import CoLearning
from ssl_ppl.models.views.imax import Imax

pytestmark = pytest.mark.filterwarnings("error::ssl_ppl.ConvergenceWarning")

HALVES = [slice(0, 10), slice(10, 20)]


def stereograms(rows, seed):
    """Two windows of five pixels on a pair of rows, one of which is shifted left or right."""
    shift = np.arange(rows) % 2
    top = np.random.default_rng(seed).integers(2, size=(rows, 14))
    bottom = np.where(shift[:, None], np.roll(top, 1, 1), np.roll(top, -1, 1))
    return np.hstack([top[:, :5], bottom[:, :5], top[:, 7:12], bottom[:, 7:12]]), shift


def faint_columns():
    """Twenty columns that each say little of the class, and four labels."""
    truth = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 20)) + 0.55 * (2 * truth[:, None] - 1)
    return X, np.where(np.arange(400) < 4, truth, -1), truth


@pytest.mark.parametrize("criterion", ["information", "disagreement"])
def test_imax_finds_the_shift_in_stereograms_without_labels(criterion):
    (X, _), new = stereograms(2000, 0), stereograms(500, 1)
    fitted = ssl_ppl.fit(Imax(HALVES, criterion), X, None, classes=[0, 1])
    assert not 0.05 < error(fitted, *new) < 0.95


def test_labels_say_which_of_imaxs_groups_is_which_class():
    (X, shift), (new, truth) = stereograms(2000, 0), stereograms(500, 1)
    fitted = ssl_ppl.fit(Imax(HALVES), X, np.where(np.arange(2000) < 6, 1 - shift, -1))
    assert error(fitted, new, 1 - truth) < 0.05


def test_imax_keeps_many_classes_apart():
    rng, truth = np.random.default_rng(0), np.arange(600) % 8
    X = 1.3 * rng.normal(size=(8, 20))[truth] + rng.normal(size=(600, 20))
    fitted = ssl_ppl.fit(Imax(HALVES), X, np.where(np.arange(600) < 16, truth, -1))
    assert error(fitted, X, truth) < 0.03


def test_agreement_falls_when_the_views_share_something_other_than_the_class():
    """The rows are the same. Only the labels say whether the common factors matter."""
    rng = np.random.default_rng(0)
    common, left, right = rng.normal(size=(3, 600, 3))
    X = np.hstack([np.hstack([common, own]) @ rng.normal(size=(6, 10)) for own in (left, right)])
    X += 0.3 * rng.normal(size=X.shape)

    def agreement(factors):
        y = np.where(np.arange(600) < 60, factors.argmax(1), -1)
        return ssl_ppl.fit(CoTraining(HALVES), X, y).draws["agreement"].item()

    assert agreement(left + right) < 0.4 and agreement(common) > 3  # The prior's median is one.


def test_co_em_counts_a_soft_label_in_each_class():
    X, soft = faint_columns()[0], np.full((400, 2), np.nan)
    soft[:4] = [0.6, 0.4]
    _, _, (_, sizes) = CoEM(HALVES).prepare(Dataset.from_arrays(X, soft))
    np.testing.assert_allclose(sizes, 400 * np.array([2.5, 1.7]) / 4.2)


def test_boosting_adds_a_rule_a_round_and_its_objective_falls():
    X, y, _ = faint_columns()
    voters = [Voter.of(X[:, view] > 0, np.mean(X[:, view] > 0, 0), 2) for view in HALVES]
    labels = 1.0 * (y[:, None] == [0, 1])
    boosting = Boosting(labels, 0.2 * (y < 0), np.full(2, 0.5), 5.0, num_rules=8, rules_a_round=1)
    boosting.run(voters, np.zeros(2), 2)
    assert [voter.weights.any(1).sum() for voter in voters] == [2, 2]
    history = boosting.run(voters, np.zeros(2), 20)
    assert history[-1] < history[0] and np.diff(history[9:]).max() < 1e-9
    assert all(2 < voter.weights.any(1).sum() <= 8 for voter in voters)


def test_co_boost_chooses_the_words_that_tell_the_classes_apart():
    """The commonest words say nothing, and each view may keep only a tenth of its words."""
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    word = np.arange(300) % 150
    rate = np.where(word < 15, np.where(word % 3 == truth[:, None], 0.35, 0.005), 0.02)
    X = sparse.csr_array(rng.poisson(np.where(word >= 135, 0.3, rate)))
    model = CoBoost([slice(150), slice(150, 300)], num_rules=15, rules_a_round=1)
    y = np.where(np.arange(900) < 18, truth, -1)
    rules, _ = model.prepare(Dataset.from_arrays(X, y))
    assert all(np.mean(view.features.columns < 15) > 0.7 for view in rules.bases)
    fitted = ssl_ppl.fit(model, X, y)
    assert error(fitted, X, truth) < 0.08 and np.diff(fitted.history).min() >= 0


def test_the_rules_on_rare_words_ask_whether_they_are_present():
    counts = np.random.default_rng(0).poisson(0.08, (300, 20))
    dataset = Dataset.from_arrays(sparse.csr_array(counts))
    rules = Stumps.of(dataset, 20)
    np.testing.assert_array_equal(rules(dataset)[:, np.argsort(rules.columns)], counts > 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Imax(), "needs two or more views"),
        (CoBoost([[0]]), "needs two or more views"),
        (CoBoost([[0], [99]]), "does not select"),
        (CoBoost(HALVES, num_rules=0), "num_rules must be"),
        (CoBoost(HALVES, num_rounds=0), "num_rounds must be"),
        (CoBoost(HALVES, norm=3), "norm must be"),
        (CoEM(HALVES, length=-1), "length must be"),
        (Imax(HALVES, "entropy"), "criterion must be"),
        (CoLearning([Logistic()]), "two or more feature models"),
    ],
)
def test_bad_fields_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, *faint_columns()[:2])
