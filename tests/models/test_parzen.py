"""The models made of Parzen windows."""

import jax
import numpy as np
import pytest
from cases import blobs, error, point
from numpyro.infer.util import log_density
from scipy import stats
from sklearn.svm import SVC

import ssl_ppl
from ssl_ppl.models import KernelProportions, RestrictedBayes


def total(model, X, y, values):
    with jax.enable_x64(True):
        return float(log_density(model, (ssl_ppl.Data.from_arrays(X, y),), {}, values)[0])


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


def test_the_log_density_of_kernel_proportions_is_a_plain_sum():
    X, y, _ = blobs(20, classes=2, per_class=3)
    weights = np.array([0.3, 0.7])
    windows = stats.norm.pdf(X[:, None], X[:6], 1.5).prod(2)
    joint = weights * np.column_stack([windows[:, y[:6] == t].mean(1) for t in (0, 1)])
    rows = np.where(y >= 0, joint[np.arange(20), y], joint.sum(1))
    X /= (unit := X.std(0).max())  # which "none" divides by
    model = KernelProportions(width=1.5 / unit, scaling="none")
    expected = np.log(rows * unit**2).sum() + stats.dirichlet([2, 2]).logpdf(weights)
    assert total(model, X, y, {"weights": weights}) == pytest.approx(expected)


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


def test_restricted_bayes_under_a_mixture_uses_the_pool():
    X, y, truth = blobs(600, columns=20, classes=2, per_class=2, gap=2.5)
    windows, mixture = (
        error(ssl_ppl.fit(RestrictedBayes(num_components=k, scaling="none"), X, y), X, truth)
        for k in (None, 2)
    )
    assert mixture < 0.02 and mixture < windows / 2


def test_the_log_density_of_restricted_bayes_is_a_plain_sum():
    X, y, _ = blobs(20, classes=2, per_class=3)
    raw, intercept = np.array([[0.5, -1.0], [0.3, 0.2]]), np.array([0.1, -0.2])
    Z = (X[:6] - X[:6].mean(0)) / np.sqrt(X[:6].var(0).sum())
    length = np.linalg.norm(raw - raw.mean(1, keepdims=True))
    normal = (raw[:, 1] - raw[:, 0]) / length
    margin = (2 * y[:6] - 1) * (Z @ normal - 0.3) / np.linalg.norm(normal)
    expected = -6 * np.log(stats.norm.cdf(-margin / 0.4).mean()) + 4 * np.log(length)
    expected += stats.norm.logpdf(raw).sum() + stats.norm.logpdf(intercept).sum()
    model, values = RestrictedBayes(width=0.4, scaling="none"), {"direction": raw}
    assert total(model, X, y, values | {"intercept": intercept}) == pytest.approx(expected)
