"""The models made of Parzen windows."""

import jax
import numpy as np
import pytest
from cases import blobs, point
from numpyro.infer.util import log_density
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
        model = RestrictedBayes(width=width, cluster_share=0, scaling="none")
        slopes = point(ssl_ppl.fit(model, X, y))["direction"]
        normal = slopes[:, 1] - slopes[:, 0]
        return np.arccos(normal @ widest / np.linalg.norm(normal) / np.linalg.norm(widest))

    wide, middling, narrow = map(angle, (2.0, 0.3, 0.03))
    assert narrow < 0.02 and min(wide, middling) > 0.1


def test_restricted_bayes_plugs_in_the_mode_of_the_mixture_that_it_can_sample():
    X, y, _ = blobs(60, classes=2)
    planes = {"direction": np.array([[1.0, -1.0], [0.5, 0.0]]), "intercept": np.zeros(2)}

    def log_error(inputs):
        model = RestrictedBayes(num_components=2, inputs=inputs)
        data = ssl_ppl.Data.from_arrays(X, y)
        start = model.start(model.prepare(data.source), np.random.default_rng(0))
        error = jax.jit(lambda d: log_density(model, (d,), {}, start | planes)[1]["error"]["fn"])
        return float(error(model.prepared(data)).log_factor)

    with jax.enable_x64(True):
        assert log_error("joint") == pytest.approx(log_error("plugin"), rel=1e-3)


@pytest.mark.parametrize("fields", [{"cluster_share": 1.5}, {"inputs": "both"}, {"width": 0}])
def test_restricted_bayes_names_a_bad_field(fields):
    with pytest.raises(ValueError, match=f"^{next(iter(fields))} must be"):
        RestrictedBayes(**fields)
