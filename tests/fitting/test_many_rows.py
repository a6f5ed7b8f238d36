"""Many rows are predicted by compiled code on the device, and few by NumPy. The two must agree."""

import json
import os
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from saved_fits import CASES, FOLDER

import ssl_ppl
from ssl_ppl.core.runtime.rowwise import MANY_ROWS

ROWS = np.arange(MANY_ROWS + 30) % 24
# Between them these hold every basis of the library.
SAVED = ["auto", "auto-words", "clusters", "targets", "co-boost", "co-training", "co-learning"]
SAVED += ["local-experts", "mixture-metric", "transformation-prior", "kernel-proportions"]
SAVED += ["response-coaching", "fisher-kernel", "graph", "combined"]


@pytest.mark.parametrize("name", SAVED)
def test_a_row_is_predicted_among_many_as_it_was_among_few(name):
    case, fitted = CASES[name], ssl_ppl.load(FOLDER / "v2" / f"{name}.sslppl")
    extras = case.extras and {key: extra[ROWS] for key, extra in case.extras.items()}
    expected = json.loads((FOLDER / "v2" / "expected.json").read_text())[name]["proba"]
    for who, p in case._replace(X=case.X[ROWS], extras=extras).predictions(fitted).items():
        np.testing.assert_allclose(p[:, 0], np.take(expected[who], ROWS), atol=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.longdouble, ">f8"])
def test_the_device_takes_every_type_of_number(dtype):
    fitted, X = ssl_ppl.load(FOLDER / "v2" / "gp.sslppl"), abs(CASES["gp"].X).astype(dtype)
    expected = fitted.predict_proba(X.astype(float))[ROWS]
    np.testing.assert_allclose(fitted.predict_proba(X[ROWS]), expected, atol=1e-9)


def test_the_features_of_a_block_never_leave_the_device():
    fitted = ssl_ppl.load(FOLDER / "v2" / "auto.sslppl")
    block, _ = next(fitted._read(CASES["auto"].X[ROWS]).blocks())
    for member in fitted.members.values():
        assert isinstance(member._encode(block).X, jax.Array)
    assert isinstance(fitted._predict_block(block).p, jax.Array)


def test_a_block_frees_its_features_before_the_next_is_predicted(monkeypatch):
    fitted, features = ssl_ppl.load(FOLDER / "v2" / "gp.sslppl"), []
    predict = ssl_ppl.Posterior._predict_block

    def spy(self, block):
        assert all(earlier() is None for earlier in features)
        features.append(weakref.ref(block.cells))
        return predict(self, block)

    monkeypatch.setattr(ssl_ppl.Posterior, "_predict_block", spy)
    monkeypatch.setattr("ssl_ppl.core.runtime.threads.num_cores", lambda: 1)
    blocks = list(fitted.predict_proba_blocks(CASES["gp"].X[np.tile(ROWS, 2)]))
    assert len(features) == 3
    assert all(p.flags.writeable for p in blocks)


def test_a_basis_of_ones_own_may_be_written_in_jax():
    class Squashed(ssl_ppl.models.FeatureModel):
        def prepare(self, dataset):
            return lambda rows: jnp.tanh(rows.X - 1)

        def prior(self, data, features, state):
            return features, jnp.asarray(2.0)

    X, y = CASES["gp"].X, CASES["gp"].y
    fitted = ssl_ppl.fit(Squashed(), X, y)
    np.testing.assert_allclose(fitted.predict_proba(X[ROWS]), fitted.predict_proba(X)[ROWS])


def test_a_fit_predicts_on_the_device_that_was_chosen_for_it():
    script = f"""
import jax, numpy as np, ssl_ppl
X, second = np.random.default_rng(0).normal(size=({MANY_ROWS}, 2)), jax.devices()[1]
y = np.where(np.arange(100) < 10, X[:100, 0] > 0, -1)
fitted = ssl_ppl.fit(ssl_ppl.Auto(use_defaults=False), X[:100], y, device=second)
places, predict = [], ssl_ppl.Posterior._predict_block
def spy(self, block):
    places.extend((found := predict(self, block)).p.devices())
    return found
ssl_ppl.Posterior._predict_block = spy
fitted.predict(X), fitted.members["gp"].predict(X)
assert set(places) == {{second}}, places
with jax.default_device(jax.devices()[0]):
    fitted.predict(X)
assert places[-1] == jax.devices()[0]
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
