"""The models made of Parzen windows."""

import numpy as np
import pytest
from cases import blobs, point
from sklearn.svm import SVC

import ssl_ppl
from ssl_ppl.models import RestrictedBayes


def test_kernel_proportions_reach_one_optimum_from_any_start():
    X, y, truth = blobs(1200, classes=2, per_class=20, gap=2.0)
    kept = (y >= 0) | (truth == 0) | (np.arange(1200) % 8 == 1)
    starts = [[0.01, 0.99], [0.5, 0.5], [0.999, 0.001]]
    found = [
        ssl_ppl.fit("kernel-proportions", X[kept], y[kept], init={"weights": w}, tol=1e-9)
        for w in starts
    ]
    shares = [fitted.class_proportions[1] for fitted in found]
    assert np.ptp(shares) < 1e-4
    assert shares[0] == pytest.approx(truth[kept].mean(), abs=0.03)


def test_restricted_bayes_nears_the_widest_margin_as_the_windows_shrink():
    X, y, _ = blobs(24, classes=2, per_class=12, gap=2.5, seed=3)
    X = X @ [[1.0, 0.8], [0.0, 2.0]]
    widest = SVC(kernel="linear", C=1e6).fit(X, y).coef_[0]

    def angle(width):
        slopes = point(ssl_ppl.fit(RestrictedBayes(width=width, scaling="none"), X, y))["direction"]
        normal = slopes[:, 1] - slopes[:, 0]
        return np.arccos(normal @ widest / np.linalg.norm(normal) / np.linalg.norm(widest))

    wide, middling, narrow = map(angle, (2.0, 0.3, 0.03))
    assert narrow < 0.02 and min(wide, middling) > 0.1
