"""The classifiers that keep their boundary away from the pool, and Anderson's."""

from itertools import product

import numpy as np
import numpyro.distributions as dist
import pytest
from cases import blobs, error, point
from scipy import optimize, special
from sklearn.svm import SVC

import ssl_ppl
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.margins.anderson_logistic import AndersonLogistic
from ssl_ppl.models.margins.max_entropy_discrimination import MaxEntropyDiscrimination
from ssl_ppl.models.margins.null_category import NullCategory
from ssl_ppl.models.margins.transductive_svm import TransductiveSVM

pytestmark = pytest.mark.filterwarnings("error::ssl_ppl.ConvergenceWarning")

LINEAR = {"kernel": "linear", "scaling": "none"}


def unit_variance(X):
    return (X - X.mean(0)) / np.sqrt(X.var(0).sum())


def log_odds(fitted, X):
    return np.diff(np.log(fitted.predict_proba(X)))[:, 0]


def stripes():
    """Two long clusters, with labels at opposite ends."""
    truth = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 0.15]
    X[:, 1] += 2 * truth - 1
    X[:2, 0] = -1.5, 1.5
    return X, np.where(np.arange(200) < 2, truth, -1), truth


def test_transductive_svm_finds_the_best_of_all_labellings():
    X, y, _ = (part[:10] for part in stripes())
    Z = unit_variance(X)

    def svm(pool_labels):
        """The least `|w|^2 / 2 + C sum(slack)`, with C = 2 strength^2 and no intercept."""
        signed = np.array([-1, 1, *pool_labels])[:, None] * Z
        found = optimize.minimize(
            lambda v: v[:2] @ v[:2] / 2 + 18 * v[2:].sum(),
            np.r_[0, 0, np.ones(10)],
            jac=lambda v: np.r_[v[:2], np.full(10, 18)],
            bounds=[(None, None)] * 2 + [(0, None)] * 10,
            constraints=optimize.LinearConstraint(np.hstack([signed, np.eye(10)]), 1),
        )
        return found.fun, Z @ found.x[:2]

    _, best = min(map(svm, product([-1, 1], repeat=8)), key=lambda pair: pair[0])
    model = TransductiveSVM(pool_weight=4, intercept=0.5, smoothing=0.002, sharpness=1, **LINEAR)
    np.testing.assert_allclose(log_odds(ssl_ppl.fit(model, X, y), X), best, atol=0.03)
    assert (np.sign(best) != np.sign(Z @ (Z[1] - Z[0]))).any()  # The two labels alone differ.


def test_the_one_norm_drops_idle_columns():
    X, y, truth = blobs(200, columns=20, classes=2, per_class=5, gap=2.5)
    fitted = ssl_ppl.fit(TransductiveSVM(norm=1, **LINEAR), X, y)
    slopes = np.abs(log_odds(fitted, np.eye(20)) - log_odds(fitted, np.zeros((1, 20))))
    assert slopes[1:].max() < 0.1 * slopes[0] and error(fitted, X, truth) < 0.03


def test_the_kernel_svm_separates_rings_and_its_objective_climbs():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    angle = rng.uniform(0, 2 * np.pi, 300)
    X = np.column_stack([np.cos(angle), np.sin(angle)]) * truth[:, None]
    X += rng.normal(0, 0.05, X.shape)
    y = np.where(np.arange(300) < 60, truth, -1)
    fitted = ssl_ppl.fit(TransductiveSVM(length_scale=0.5), X, y)
    assert error(fitted, X, truth) < 0.02
    assert len(fitted.history) > 2 and np.diff(fitted.history).min() >= 0


def test_max_entropy_discrimination_nears_the_hard_margin_svm():
    X, _, truth = blobs(40, classes=2, gap=3.0)
    hard = SVC(kernel="linear", C=1e6, tol=1e-6).fit(X, truth).decision_function(X)
    fits = (
        ssl_ppl.fit(MaxEntropyDiscrimination(rate=rate, sharpness=1, **LINEAR), X, truth)
        for rate in (5, 500)
    )
    soft, sharp = (np.abs(log_odds(fitted, X) - hard).max() for fitted in fits)
    assert sharp < 0.02 and soft > 0.3


def test_a_wide_gap_through_both_classes_does_not_overrule_the_labels():
    """The labels alone err on about a quarter of these rows, which are like Chapelle's g241d."""
    rng, row = np.random.default_rng(0), np.arange(1500)
    X, truth = rng.normal(size=(1500, 240)), row % 2
    X[:, 0] += 2.5 * truth
    side = np.where(row < 20, truth, row // 2 % 2)  # By chance, 60% of the labels follow the gap.
    X[:, 1] += 6 * side
    y = np.where(row < 100, truth, -1)
    assert error(ssl_ppl.fit(NullCategory(scaling="none"), X, y), X, truth) < 0.22


def test_labelled_rows_are_no_likelier_to_be_landmarks():
    X, y, _ = blobs(2000, classes=2, per_class=50)
    landmarks = NullCategory(scaling="none").basis(Dataset.from_arrays(X, y))
    are_used = np.isin(landmarks.embed(Dataset.from_arrays(X, y))[:, 0], landmarks.landmarks[:, 0])
    assert are_used[y >= 0].mean() == pytest.approx(512 / 2000, abs=0.15)


def test_rows_near_the_boundary_narrow_an_inferred_gap():
    model = NullCategory(gap=dist.Gamma(10.0, 5.0), **LINEAR)
    apart, overlapping = (
        point(ssl_ppl.fit(model, *blobs(200, classes=2, per_class=20, gap=gap)[:2]))["gap"]
        for gap in (6.0, 0.5)
    )
    assert overlapping < apart / 2


def test_anderson_recovers_the_shares_of_the_pool():
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(400) % 2, rng.random(2000) < 0.15]
    X = rng.normal(size=(2400, 2)) + 2 * truth[:, None]
    fitted = ssl_ppl.fit(AndersonLogistic(), X, np.where(np.arange(2400) < 400, truth, -1))
    assert point(fitted)["weights"][1] == pytest.approx(0.15, abs=0.03)
    bayes = special.expit(2 * X.sum(1) - 4 + special.logit(0.15))
    assert np.abs(fitted.predict_proba(X)[:, 1] - bayes).mean() < 0.02


def test_anderson_never_predicts_a_class_without_labels():
    X, y, truth = blobs(200, classes=2)
    fitted = ssl_ppl.fit(AndersonLogistic(), X, y, classes=[0, 1, 2])
    assert fitted.predict_proba(X)[:, 2].max() < 1e-6 and error(fitted, X, truth) < 0.02


def test_real_targets_are_refused():
    X = stripes()[0]
    with pytest.raises(ValueError, match="needs classes"):
        ssl_ppl.SemiSupervisedRegressor(TransductiveSVM()).fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TransductiveSVM(kernel="cubic"), "kernel must be"),
        (TransductiveSVM(norm=1), "1 with kernel='linear'"),
        (TransductiveSVM(smoothing=0), "smoothing must be"),
        (TransductiveSVM(pool_weight=-1), "pool_weight must be"),
        (MaxEntropyDiscrimination(length_scale=0), "length_scale must be"),
        (NullCategory(gap=-1), "gap must be"),
    ],
)
def test_bad_fields_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, *stripes()[:2])
