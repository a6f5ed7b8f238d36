"""A fit keeps the program that it was fitted with, whatever changes afterwards."""

import copy
import os
import pickle
import threading
from functools import partial
from types import ModuleType, SimpleNamespace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from cases import blobs, normal, point
from numpy.testing import assert_allclose

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core.runtime.snapshot import snapshot

X, y, _ = blobs(90, classes=2)
MORE = np.tile(X, (3, 1))  # Another number of rows, for which the program is traced again.

GAIN = 2.0
ARRAY, SETTINGS, SPACE = np.array([2.0]), {"gain": [2.0]}, SimpleNamespace(gain=2.0)
MODULE, LOCK = ModuleType("settings"), threading.Lock()
MODULE.gain = 2.0
GUARDED = SimpleNamespace(gain=2.0, lock=LOCK)


def helper(x):
    return GAIN * x


class Base:
    gain = 2.0

    def __call__(self):
        return self.gain


class Derived(Base):
    def __call__(self):
        return super().__call__() * GAIN / 2


def recursive(depth=3):
    return recursive(depth - 1) if depth else GAIN


jitted, mapped, instance = jax.jit(helper), jax.vmap(helper), Derived()
READERS = {
    "global": lambda: GAIN,
    "array": lambda: ARRAY[0],
    "default": lambda array=ARRAY: array[0],
    "dictionary": lambda: SETTINGS["gain"][0],
    "attribute": lambda: SPACE.gain,
    "module": lambda: MODULE.gain,
    "class": lambda: Base.gain,
    "instance": instance,
    "method": instance.__call__,
    "partial": partial(helper, 1),
    "recursion": recursive,
    "comprehension": lambda: next(GAIN for _ in "x"),
    "jitted": lambda: jitted(np.ones(7))[0],
    "mapped": lambda: mapped(np.ones(1))[0],
    "beside a lock": lambda: GAIN + LOCK.locked(),
    "held with a lock": lambda: GUARDED.gain,
}


@pytest.fixture
def change_everything(monkeypatch):
    def change():
        monkeypatch.setitem(globals(), "GAIN", -1.0)
        for owner in (SPACE, GUARDED, MODULE, Base):
            monkeypatch.setattr(owner, "gain", -1.0)
        ARRAY[0] = SETTINGS["gain"][0] = -1.0

    yield change
    ARRAY[0] = SETTINGS["gain"][0] = 2.0


@pytest.mark.parametrize("name", READERS)
def test_a_snapshot_keeps_every_variable_that_the_code_reads(name, change_everything):
    kept = snapshot(READERS[name])
    change_everything()
    assert kept() == 2 != READERS[name]()


def scaled(data):
    ssl_ppl.observe_labels(data, helper(data.X) @ normal("w", 2))


class Scaled(models.Model):
    def encode(self, dataset, state):
        return dataset.with_features(helper(dataset.X)), state

    def program(self, data):
        ssl_ppl.observe_labels(data, data.X @ normal("w", 2))


def clusters(data):
    loc = helper(normal("loc", 2, 2, scale=3))
    ssl_ppl.observe_mixture(data, np.full(2, 0.5), dist.Normal(loc).to_event(1))


@pytest.mark.parametrize(
    "model", [scaled, Scaled(), models.FisherKernel(clusters)], ids=["program", "encode", "inputs"]
)
def test_predictions_outlive_a_change_and_so_do_those_of_copies(model, change_everything):
    fitted = ssl_ppl.fit(model, X, y)
    before = fitted.predict_proba(X)
    change_everything()
    for same in (fitted, copy.deepcopy(fitted), pickle.loads(pickle.dumps(fitted))):
        assert_allclose(same.predict_proba(MORE)[: len(X)], before, atol=1e-6)
    assert fitted.model is model


def test_a_later_batch_is_fitted_by_the_same_program(change_everything):
    fitted = ssl_ppl.fit(clusters, X, y)
    change_everything()
    following = fitted.partial_fit(MORE)
    assert_allclose(point(following)["loc"], point(fitted)["loc"], atol=0.01)
    assert (following.predict(X) == fitted.predict(X)).all()


def test_what_cannot_be_copied_is_refused_once_it_has_changed(monkeypatch):
    def program(data):
        ssl_ppl.observe_labels(data, float(os.getenv("GAIN", "1.25")) * data.X @ normal("w", 2))

    fitted = ssl_ppl.fit(program, X, y)
    monkeypatch.setenv("GAIN", "-1")
    with pytest.raises(ValueError, match="setting that has changed"):
        fitted.predict(MORE)
