import re

import numpy as np
import pandas as pd
import pytest
from cases import blobs, heavy_tailed_means
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from typer.testing import CliRunner

from ssl_ppl import LabeledKFold, SemiSupervisedClassifier
from ssl_ppl.app.cli import app
from ssl_ppl.models import Gaussian, JointMixture, Logistic

X, codes, truth = blobs(300, per_class=6)
NAMES = np.array(["ant", "bee", "cat"])
y = np.where(codes >= 0, NAMES[codes], None)


@parametrize_with_checks(
    [SemiSupervisedClassifier()],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "It uses -1 as a class."},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_transduction_keeps_given_labels_and_fills_in_the_rest():
    labels = y.copy()
    labels[0] = "cat"
    clf = SemiSupervisedClassifier().fit(X, labels)
    assert clf.classes_.tolist() == NAMES.tolist() and clf.transduction_[0] == "cat"
    assert np.mean(clf.transduction_ == NAMES[truth]) > 0.98
    np.testing.assert_allclose(clf.class_proportions_, 1 / 3, atol=0.08)


def test_score_counts_labelled_rows_only():
    clf = SemiSupervisedClassifier().fit(X, codes)
    assert clf.score(X, codes) == 1
    assert clf.score(X[:4], [-1, 1, 1, 9], sample_weight=[5, 2, 1, 1]) == 0.5
    with pytest.raises(ValueError, match="no labelled row"):
        clf.score(X[:2], [-1, -1])


def test_the_splitter_tests_each_labelled_row_once_and_always_trains_on_the_pool():
    folds = list(LabeledKFold(3, shuffle=True, random_state=0).split(X, y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(18))
    assert all(set(train) == set(range(300)) - set(test) for train, test in folds)


def test_a_search_over_models_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), SemiSupervisedClassifier(method="em"))
    grid = {
        "semisupervisedclassifier__model": [
            JointMixture(covariance="spherical"),
            heavy_tailed_means,
        ]
    }
    search = GridSearchCV(pipeline, grid, cv=LabeledKFold(3), error_score="raise").fit(X, y)
    assert search.best_score_ == 1 and search.score(X, NAMES[truth]) > 0.98


@pytest.mark.parametrize("names", [["a", "b"], [1, 0], ["a", 7]])
def test_columns_are_matched_by_name(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    clf = SemiSupervisedClassifier("joint-mixture").fit(frame, y)
    other = frame[names[::-1]].assign(more="text")
    other.rename(columns=str).to_parquet(tmp_path / "other.parquet")
    for rows in other, tmp_path / "other.parquet", X:
        np.testing.assert_array_equal(clf.predict_proba(rows), clf.predict_proba(frame))
    assert clf.n_features_in_ == 2 and clf.feature_names_in_.tolist() == list(map(str, names))


def test_labels_and_weights_are_matched_by_index():
    frame = pd.DataFrame(X, index=np.arange(300) + 50).assign(id=np.arange(300))
    labels = pd.Series(y, frame.index)[::-1]
    clf = SemiSupervisedClassifier("joint-mixture").fit(frame, labels)
    assert np.mean(clf.transduction_ == NAMES[truth]) > 0.98
    wrong, weight = labels.copy(), pd.Series(1.0, labels.index)
    wrong[50], weight[50] = "elk", 17
    assert clf.score(frame, wrong, weight) == 0.5


def test_results_follow_the_sorted_classes_and_arguments_the_declared_ones():
    soft = np.where(codes[:, None] >= 0, np.eye(3)[codes][:, [2, 0, 1]], np.nan)
    settings = {"classes": ["cat", "ant", "bee"], "class_proportions": [0.4, 0.32, 0.28]}
    clf = SemiSupervisedClassifier("joint-mixture", **settings).fit(X, soft)
    assert clf.classes_.tolist() == NAMES.tolist() and clf.score(X, y) > 0.8
    np.testing.assert_array_equal(clf.classes_[clf.predict_proba(X).argmax(1)], clf.predict(X))
    np.testing.assert_allclose(clf.class_proportions_, [0.32, 0.28, 0.4], atol=0.01)


def test_parameters_reach_the_fields_of_a_model_and_leave_the_original():
    model = JointMixture(family=Gaussian("diag"))
    clf = SemiSupervisedClassifier(model).set_params(model__family__covariance="full")
    assert clone(clf).get_params()["model__family__covariance"] == "full"
    assert model.family.covariance == "diag"
    clf.set_params(model="logistic", model__strength=2.0)
    assert clf.model == Logistic(strength=2.0)
    with pytest.raises(ValueError, match="Invalid parameter 'strenght'"):
        clf.set_params(model__strenght=1)


def test_options_reach_the_back_end():
    clf = SemiSupervisedClassifier("joint-mixture", "laplace", options={"num_samples": 7}).fit(X, y)
    assert clf.posterior_.draws["loc"].shape == (1, 7, 3, 2)


def test_the_demo_shows_a_gain():
    result = CliRunner().invoke(app, ["demo"])
    alone, with_pool = map(float, re.findall(r"([\d.]+)%", result.output)[-2:])
    assert result.exit_code == 0 and with_pool < alone < 30
