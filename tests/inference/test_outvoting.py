"""What happens when a mixture's unlabelled rows pull against its labels."""

import numpy as np
import pytest
from cases import error

import ssl_ppl
from ssl_ppl import models

ROW = np.arange(400)
TRUTH = ROW % 2
LABELS = np.where(ROW < 60, TRUTH, -1)


def stripes(gap, spacing, seed=0):
    """The classes differ in the first column, and the others have clusters that cross them."""
    X = np.random.default_rng(seed).normal(size=(400, 11))
    return X + np.column_stack([gap * TRUTH, *[spacing * (ROW // 2 % 2)] * 10])


def test_an_outvoted_fit_says_so_and_the_remedies_work():
    X = stripes(3, 30)
    with pytest.warns(ssl_ppl.ConvergenceWarning, match="outvoted the labels.*unlabeled_weight"):
        estimator = ssl_ppl.SemiSupervisedClassifier("joint-mixture").fit(X, LABELS)
    assert error(estimator, X, TRUTH) > 0.3
    for remedy in models.JointMixture(unlabeled_weight=0.01), "separator-mixture":
        fitted = ssl_ppl.fit(remedy, X, LABELS)
        assert not fitted.concerns and error(fitted, X, TRUTH) < 0.15


def test_classes_that_only_overlap_raise_no_alarm():
    for seed in range(12):
        assert not ssl_ppl.fit("joint-mixture", stripes(seed / 6, 0, seed), LABELS).concerns


def test_auto_weighs_an_outvoted_mixture_in_silence():
    auto = ssl_ppl.Auto([models.JointMixture()], use_defaults=False)
    members = ssl_ppl.fit(auto, stripes(3, 30), LABELS).members
    assert "joint-mixture" in members and not members["joint-mixture"].concerns
