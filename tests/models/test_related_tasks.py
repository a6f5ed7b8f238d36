"""Priors learned from a coaching variable, from other tasks and from other images."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cases import error, point
from scipy import ndimage, special
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import ssl_ppl
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.congealing import congeal, tangents, warped
from ssl_ppl.models.parts.groups import Partition
from ssl_ppl.models.tasks.mixture_coaching import MixtureCoaching
from ssl_ppl.models.tasks.multitask import Multitask
from ssl_ppl.models.tasks.response_coaching import ResponseCoaching
from ssl_ppl.models.tasks.transformation_prior import TransformationPrior

ROWS = np.arange(600)
rng = np.random.default_rng(0)
X, static = rng.normal(size=(600, 12)), rng.normal(size=600)
margin = X @ rng.normal(size=12) / 12**0.5
PLANE, SWITCHED = 1 * (margin > 0), 1 * ((X[:, 0] > 0) ^ (X[:, 1] > 0))
SIDE = np.where(ROWS % 5 == 0, np.nan, X[:, 0] > 0)
READING = np.where(ROWS % 5 == 0, np.nan, margin + 0.3 * static)

# Ten tasks of 40 rows and a new one, whose planes all turn about the same axis.
TASK = np.minimum(ROWS // 40, 10)
angle = np.r_[np.linspace(0, 2 * np.pi, 10, endpoint=False), 1.0][TASK]
TURNED = 1 * (np.cos(angle) * X[:, :6].sum(1) + np.sin(angle) * X[:, 6:].sum(1) > 0)

images, digit = load_digits(return_X_y=True)
NEW, NEW_DIGIT = images[digit >= 5], digit[digit >= 5]
WARPS = TransformationPrior(related=(images[digit < 5], digit[digit < 5]))


def first(count, truth):
    return np.where(np.arange(len(truth)) < count, truth, -1)


CASES = {
    "mixture-coaching": (MixtureCoaching(), X, first(60, SWITCHED), {"coach": SIDE}),
    "response-coaching": (ResponseCoaching(), X, first(16, PLANE), {"coach": READING}),
    "multitask": (Multitask(), X, first(408, TURNED), {"task": TASK}),
}


@cache
def fitted(name):
    model, rows, y, extras = CASES[name]
    return ssl_ppl.fit(model, rows, y, extras=extras)


def features(count):
    Z = X / X.std(0)
    return (Z - Z[:count].mean(0)) / np.sqrt(Z[:count].var(0).sum())


def labels_alone(count, truth):
    return error(ssl_ppl.fit("logistic", X, first(count, truth)), X, truth)


def test_a_useless_coach_does_mixture_coaching_no_harm():
    idle = ssl_ppl.fit(MixtureCoaching(), X, first(60, PLANE), extras={"coach": static > 0})
    assert error(idle, X, PLANE) < labels_alone(60, PLANE) + 0.02


def test_a_useless_coach_does_response_coaching_no_harm():
    alone = labels_alone(16, PLANE)
    for z in static, np.full(600, np.nan):
        idle = ssl_ppl.fit(ResponseCoaching(), X, first(16, PLANE), extras={"coach": z})
        assert error(idle, X, PLANE) < alone + 0.02


def test_the_slopes_of_the_coach_can_be_a_site(tmp_path):
    model, rows, y, extras = CASES["response-coaching"]
    ssl_ppl.fit(replace(model, joint=True), rows, y, extras=extras).save(tmp_path / "fit")
    joint = ssl_ppl.load(tmp_path / "fit")
    assert np.corrcoef(X @ point(joint)["shared"][:, 0], margin)[0, 1] > 0.99
    assert point(joint)["coach_noise"] == pytest.approx(0.3 / np.nanstd(READING), rel=0.1)
    plugged_in = fitted("response-coaching").predict_proba(X)
    np.testing.assert_allclose(joint.predict_proba(X), plugged_in, atol=0.1)


def test_several_coaching_columns_count_whatever_their_units():
    z = np.column_stack([READING, 1e6 * static, np.full(600, 0.1)])
    assert (
        error(ssl_ppl.fit(ResponseCoaching(), X, first(16, PLANE), extras={"coach": z}), X, PLANE)
        < 0.1
    )


@pytest.mark.parametrize("name", ["mixture-coaching", "response-coaching"])
def test_prediction_ignores_the_coach(name):
    given = fitted(name).predict_proba(X, extras=CASES[name][3])
    np.testing.assert_array_equal(fitted(name).predict_proba(X), given)


def test_a_quantity_is_cut_into_ranges_and_levels_are_kept():
    def groups(z):
        rows = Dataset.from_arrays(X[: len(z)], extras={"coach": z})
        return Partition.of(rows, 3)(rows).tolist()

    assert groups([*range(12), None]) == [0] * 4 + [1] * 4 + [2] * 4 + [-1]
    assert groups([7, 2, np.nan, 7]) == groups(["b", "a", "", "b"]) == [1, 0, -1, 1]


def test_a_new_task_needs_fewer_labels():
    rows, truth = X[400:], TURNED[400:]
    error_with_8 = np.mean(fitted("multitask").predict(rows, extras={"task": TASK[400:]}) != truth)
    assert error_with_8 < error(ssl_ppl.fit("logistic", rows, first(24, truth)), rows, truth)


def test_tasks_go_by_name_and_an_unseen_one_gets_the_common_rule():
    def predict(names):
        return fitted("multitask").predict_proba(X[:200], extras={"task": np.resize(names, 200)})

    np.testing.assert_array_equal(predict([3.0]), predict([3]))
    values = point(fitted("multitask"))
    common = special.softmax(3 * np.c_[features(408), np.ones(600)] @ values["shared"], 1)
    np.testing.assert_allclose(predict(["unseen", None, 11]), common[:200], atol=0.02)


def test_one_example_a_class_beats_its_nearest_neighbour_on_digits():
    gains = []
    for nth in (0, 50, 100):
        known = [np.flatnonzero(label == NEW_DIGIT)[nth] for label in range(5, 10)]
        y = np.where(np.isin(np.arange(len(NEW)), known), NEW_DIGIT, -1)
        plain = KNeighborsClassifier(1).fit(NEW[known], y[known])
        gains.append(
            error(plain, NEW, NEW_DIGIT) - error(ssl_ppl.fit(WARPS, NEW, y), NEW, NEW_DIGIT)
        )
    assert min(gains) > 0 and np.mean(gains) > 0.04


def test_a_warp_is_an_affine_resampling():
    image, by = images[0].reshape(8, 8), np.array([0.1, -0.2, 0.1, 0.15, 0, -0.3])
    matrix = np.eye(2) + by.reshape(2, 3)[:, :2]
    offset = 3.5 * (1 + by[2::3] - matrix.sum(1))
    expected = ndimage.affine_transform(image, matrix, offset, order=1, mode="grid-constant")
    np.testing.assert_allclose(warped([image], by[None])[0, 0], expected.ravel(), atol=1e-5)


def test_tangents_are_the_slopes_of_a_warp():
    image, step = images[:1].reshape(1, 8, 8), 1e-3 * np.eye(6)
    slopes = (warped(image, step) - warped(image, -step)) / 2e-3
    np.testing.assert_allclose(tangents(image), slopes, atol=0.1)


def test_congealing_undoes_known_shifts():
    shifts = np.random.default_rng(0).uniform(-0.7, 0.7, (512, 2))
    down, across = np.indices((8, 8))[:, None] - 3.5 - shifts.T[..., None, None]
    found = congeal(np.exp(-(down**2 + across**2) / 3), np.arange(512) % 5)
    np.testing.assert_allclose(3.5 * found[:, 2::3], shifts, atol=0.15)


@pytest.mark.parametrize(
    ("model", "extras", "message"),
    [
        (MixtureCoaching(), None, "needs extras={'coach'"),
        (MixtureCoaching(), {"coach": ROWS.astype(str)}, "has 600 levels"),
        (MixtureCoaching(), {"coach": X}, "one value a row"),
        (ResponseCoaching(), {"coach": np.full(600, np.inf)}, "holds infinity"),
        (Multitask(), None, "needs extras={'task'"),
        (TransformationPrior(), None, "12 columns, which is no square"),
        (TransformationPrior(shape=(3, 5)), None, r"but shape is \(3, 5\)"),
        (TransformationPrior(shape=(3, 4), related=(images, digit)), None, "64 pixels, not 12"),
    ],
)
def test_missing_structure_is_named(model, extras, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, X, first(16, PLANE), extras=extras)
