"""The log densities of the entries that learn from related tasks."""

import numpy as np
import numpyro.distributions as dist
from scipy import special, stats
from scipy.special import softmax

from formulas import (
    KNOWN,
    LINEAR,
    ROW,
    STANDARD,
    WITH_ONES,
    X,
    experts,
    formula,
    learned,
    of_labels,
    softmax_regression,
    y,
)
from formulas.clusters import copied
from ssl_ppl.models.parts.bases.congealing import tangents

READING = np.where(ROW % 5 == 0, np.nan, STANDARD[:, 1] + np.random.default_rng(3).normal(size=30))


@formula("response-coaching", extras={"coach": READING})
@formula("response-coaching", extras={"coach": READING}, shared=dist.Laplace(0.0, 1.0))
def response_coaching(draw, model, data):
    seen = ~np.isnan(READING)
    A, z = STANDARD[seen] - STANDARD[seen].mean(0), stats.zscore(READING[seen])

    def log_evidence(ridge):
        """With the intercept integrated out, and the variance of the noise at its best."""
        covariance = np.eye(len(z)) + A @ A.T / ridge
        misfit = z @ np.linalg.solve(covariance, z)
        return -((len(z) - 1) * np.log(misfit) + np.linalg.slogdet(covariance)[1]) / 2

    ridge = max(A.var(0).sum() / np.geomspace(1e-2, 1e4, 37), key=log_evidence)
    shared, of_coach = np.linalg.solve(A.T @ A + ridge * np.eye(4), A.T @ z), 0.0
    if model.shared is not None:
        shared = draw("shared", stats.laplace(), 4, 1)[:, 0]
        noise, freedom = draw.log_normal("coach_noise", 0.5, 1), len(z) - 1
        squares = np.sum((z - A @ shared) ** 2) + 1e-4 * freedom
        of_coach = -squares / (2 * noise**2) - freedom * np.log(noise)
    coaching, strength = draw.log_normal("coaching", 2, 1.5), draw.log_normal("strength", 3, 1)
    features = np.column_stack([coaching * STANDARD @ shared, strength * LINEAR])
    return of_coach + softmax_regression(draw, features)


@formula("multitask", extras={"task": np.array(["b", "a", "c"])[ROW // 10]})
def multitask(draw, model, data):
    task = np.array([1, 0, 2])[ROW // 10]  # The sites have room for eight, in the order of names.
    shared, directions = draw.normal("shared", 5, 3), draw.normal("directions", 4, 4)
    loadings, bias = draw.normal("loadings", 8, 4, 3), draw.normal("bias", 8, 3)
    slopes = 2 * directions / np.sqrt([1, 2, 3, 4]) @ loadings
    own = np.array([x @ slopes[j] + 0.5 * bias[j] for x, j in zip(LINEAR, task, strict=True)])
    return of_labels(special.log_softmax(3 * WITH_ONES @ shared + own, 1))


LEVEL = np.where(ROW % 5 == 0, np.nan, X[:, 0] > 0)


@formula("mixture-coaching", extras={"coach": LEVEL})
def mixture_coaching(draw, model, data):
    """Eq. 22, where a known level says which expert it was."""
    gate = softmax(5 * WITH_ONES @ draw.normal("gate", 5, 2), 1)
    of_label = np.where(KNOWN[:, None], experts(draw, LINEAR, np.zeros((2, 4)))[ROW, :, y], 1)
    is_possible = np.isnan(LEVEL[:, None]) | (LEVEL[:, None] == [0, 1])
    return np.log((gate * of_label * is_possible).sum(1)).sum()


@formula("transformation-prior", num_copies=10)
def transformation_prior(draw, model, data):
    found = learned(model).distances
    copies, labels = np.asarray(found.pixels, float), y[KNOWN]
    images = (X[KNOWN] - np.median(X.mean(0))) / X.std(0).max()  # Each of 2 by 2 pixels is an edge.
    np.testing.assert_allclose(copies[:, 0], images, atol=1e-6)  # The first copy is not warped.
    spread, smoothing = draw.log_normal("spread", 1, 0.2, 6), draw.log_normal("smoothing", 1, 0.5)
    sharpness, kernel = draw.log_normal("sharpness", 10, 0.7), smoothing * spread * found.unit
    weight = np.prod(stats.norm.pdf(found.warps, 0, spread) / stats.norm.pdf(found.warps), 1)
    odds = np.zeros((len(images), len(images)))
    for i, image in enumerate(images):
        gaps, slopes = image - copies, kernel[:, None] * tangents(image.reshape(1, 2, 2))[0]
        distances = np.linalg.norm(gaps, axis=2)
        distances[i] = np.inf
        # A warp within the kernel adds to the covariance of the noise along the image's tangents.
        covariance = np.eye(4) + slopes.T @ slopes / (distances.min() ** 2 / 30)
        squares = np.sum(gaps @ np.linalg.inv(covariance) * gaps, 2)
        for t in range(3):
            own = np.argwhere((labels == t)[:, None] & np.isfinite(distances))
            for j, copy in own[np.argsort(distances[*own.T])[:16]]:
                odds[i, j] += weight[copy] * squares[j, copy] ** (-sharpness / 2)
    return copied(draw, odds)
