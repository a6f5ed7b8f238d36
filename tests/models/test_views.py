"""The classifiers whose views, or model classes, must agree on the pool."""

import numpy as np
import pytest
from cases import error
from scipy import sparse

import ssl_ppl
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models import Logistic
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


def test_co_boost_lowers_its_loss_at_every_step():
    history = ssl_ppl.fit(CoBoost(HALVES), *faint_columns()[:2]).history
    assert history[-1] > history[0] and np.diff(history).min() >= 0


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
        (Imax(HALVES, "entropy"), "criterion must be"),
        (CoLearning([Logistic()]), "two or more feature models"),
    ],
)
def test_bad_fields_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, *faint_columns()[:2])
