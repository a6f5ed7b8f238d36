import datetime
import inspect
import json
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pandas as pd
import pytest
from saved_fits import CASES, FOLDER, REALS, fields, labels, own_program
from sklearn.exceptions import NotFittedError

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.app.loading import load
from ssl_ppl.models.parts.densities.mixture import FAMILIES
from ssl_ppl.storage import migrations
from ssl_ppl.storage.codec import Reader, Writer
from ssl_ppl.storage.files import atomic_path
from ssl_ppl.storage.foreign import foreign_forms
from ssl_ppl.storage.forms import DECLARED
from ssl_ppl.storage.saving import save

CURRENT = FOLDER / f"v{migrations.current()}"
SMALL = CURRENT / "graph.sslppl"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.sslppl"


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


def rewritten(path, manifest, **members):
    """`SMALL` with another manifest."""
    with zipfile.ZipFile(SMALL) as old, zipfile.ZipFile(path, "w") as new:
        contents = {name: old.read(name) for name in old.namelist()}
        for name, data in (contents | {"manifest.json": json.dumps(manifest)} | members).items():
            new.writestr(name, data)
    return path


def round_trip(value):
    writer = Writer()
    node = writer.node(value)
    objects = json.loads(json.dumps(writer.objects, allow_nan=False))
    return Reader(objects, writer.arrays, {}).value(node)


@pytest.mark.parametrize(
    "old", sorted(FOLDER.glob("v*/*.sslppl")), ids=lambda old: f"{old.parent.name}-{old.stem}"
)
def test_every_release_opens_and_predicts_as_it_did(old, path):
    case, expected = CASES[old.stem], json.loads((old.parent / "expected.json").read_text())
    fitted = load(old, case.own)
    predictions = case.predictions(fitted)
    assert predictions.keys() == expected[old.stem]["proba"].keys()
    for who, p in predictions.items():
        np.testing.assert_allclose(p[:, 0], expected[old.stem]["proba"][who], atol=1e-4)
    now, then = case.ask(fitted.predict).tolist(), expected[old.stem]["predict"]
    assert now == pytest.approx(then) and list(map(type, now)) == list(map(type, then))
    save(fitted, path)
    np.testing.assert_equal(case.predictions(load(path, case.own)), predictions)


def test_saved_fields_change_only_with_a_migration():
    saved = json.loads((CURRENT / "fields.json").read_text())
    now = {tag: fields().get(tag) for tag in saved}
    assert now == saved, "Files hold these fields. See ssl_ppl/storage/migrations."
    assert all((FOLDER / f"v{version}").is_dir() for version in range(1, migrations.current()))


def test_the_saved_files_hold_every_class_of_the_library():
    held = {o["type"] for old in CURRENT.glob("*.sslppl") for o in manifest_of(old)["objects"]}
    assert set(DECLARED) - held == set()
    public = [getattr(models, name) for name in models.__all__ if name != "Accepts"]
    concrete = {c for c in public if isinstance(c, type) and not inspect.isabstract(c)}
    named = {family for name, family in FAMILIES.items() if name != "auto"}  # It stays a name.
    assert concrete | named <= {form.cls for form in DECLARED.values()}


def test_the_family_that_a_wide_table_chose_is_saved(path):
    rng, truth = np.random.default_rng(0), np.arange(100) % 2
    X = rng.normal(size=(100, 60)) + 2 * truth[:, None]
    fitted = ssl_ppl.fit("joint-mixture", X, np.where(np.arange(100) < 10, truth, -1))
    fitted.save(path)
    assert "state.subspace" in {o["type"] for o in manifest_of(path)["objects"]}
    np.testing.assert_array_equal(ssl_ppl.load(path).predict_proba(X), fitted.predict_proba(X))


def test_a_new_process_predicts_identically(path):
    estimator = ssl_ppl.SemiSupervisedClassifier("graph-prior", "laplace", min_confidence=0.6)
    save(estimator.fit(REALS, labels("a", "b")), path)
    np.save(rows := path.with_name("rows.npy"), REALS + 0.1)
    script = (
        "import sys, numpy as np, ssl_ppl; _, fit, rows = sys.argv; "
        "np.save(rows, ssl_ppl.load(fit).predict_proba(np.load(rows)))"
    )
    subprocess.run([sys.executable, "-c", script, path, rows], check=True)
    np.testing.assert_array_equal(np.load(rows), estimator.predict_proba(REALS + 0.1))
    loaded = load(path)
    assert loaded.get_params() == estimator.get_params()
    assert loaded.transduction_.tolist() == estimator.transduction_.tolist()


def test_a_loaded_fit_is_whole():
    assert "6 labelled and 18 unlabelled" in repr(load(CURRENT / "table.sslppl").summary())
    sampled = load(CURRENT / "sampled.sslppl")
    assert sampled.sample_stats["diverging"].shape == (2, 8)
    assert sampled.log_likelihood().shape == (2, 8, 6)
    assert "too few" in sampled.concerns[0]


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, "é\ud800", b"\0", float("nan"), -float("inf"), pd.NA],
        {1: (2, [3]), (True, "a"): slice(1, None), None: range(3)},
        [np.float32(0.1), np.str_("a"), np.array([["a", 1, None]], object), np.array(2.0)],
        [datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3), pd.Timestamp("2024-01-02")],
        [jnp.arange(3), jnp.asarray(2.0), pd.Index([1, 2]), pd.Series({"a": 0.25, "b": 0.75})],
    ],
)
def test_values_keep_their_types(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize("tag", [tag for tag in foreign_forms() if tag.startswith("numpyro.")])
def test_a_distribution_keeps_its_parameters(tag):
    kind, is_matrix = foreign_forms()[tag], "wishart" in tag or "multivariate" in tag
    given = {
        "base_dist": dist.Normal(np.zeros(2), 1.0),
        "batch_shape": (3, 2),
        "concentration": np.array([3.0, 4.0]),
        "dimension": 2,
        "high": 9.0,
        "loc": np.ones(2) if is_matrix else 0.5,
        "reinterpreted_batch_ndims": 1,
        "sample_method": "onion",
        "scale_tril": np.array([[1.0, 0.0], [0.5, 2.0]]),
    }
    prior = kind.join(*(given.get(name, 2.0 + i) for i, name in enumerate(kind.fields)))
    loaded = round_trip(prior)
    assert type(loaded) is type(prior) and loaded.shape() == prior.shape()
    for name, new, old in zip(kind.fields, kind.split(loaded), kind.split(prior), strict=True):
        assert name == "base_dist" or np.array_equal(new, old)


def other_sites(data):
    bias = numpyro.sample("bias", dist.Normal().expand([2]).to_event(1))
    ssl_ppl.observe_labels(data, data.X[:, :2] + bias)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "model=own_program"),
        ({"another": own_program}, "model=own_program"),
        (other_sites, "saved with the sites {'slopes'"),
        (lambda data: own_program(data) or 1 / 0, "does not match .* ZeroDivisionError"),
        (lambda data: own_program(replace(data, num_classes=3)), "does not match"),
        (
            lambda data: own_program(data.take(jnp.arange(data.num_rows)[::-1])),
            "no longer predicts",
        ),
    ],
)
def test_own_code_must_be_passed_as_it_was(model, message):
    with pytest.raises(ValueError, match=message):
        load(CURRENT / "own.sslppl", model)


def test_code_that_the_fit_does_not_use_is_refused():
    with pytest.raises(ValueError, match="no code of your own"):
        load(SMALL, own_program)


@dataclass(frozen=True)
class Centred:
    state: Any

    def __call__(self, dataset):
        return dataset.X - self.state


class OwnPart(models.FeatureModel):
    def prepare(self, dataset):
        return Centred(dataset.summary.mean)

    def prior(self, data, features, state):
        return features, self.strength(data)


def test_several_pieces_of_own_code_go_by_name(path):
    own = {"strength": lambda data: 2.0, "OwnPart": OwnPart(strength=lambda data: 3.0)}
    model = models.Combined([own["OwnPart"], models.Logistic(strength=own["strength"])])
    estimator = ssl_ppl.SemiSupervisedClassifier(model, random_state=np.random.RandomState(0))
    estimator.fit(REALS, labels(0, 1)).set_params(options={"optimizer": optax.adam(0.1)})
    save(estimator, path)
    with pytest.raises(ValueError, match="not saved: optimizer, Centred"):
        load(path, own)
    own |= {"optimizer": optax.adam(0.1), "Centred": Centred}
    np.testing.assert_equal(load(path, own).predict_proba(REALS), estimator.predict_proba(REALS))

    class Changed(Centred):
        def __call__(self, dataset):
            return dataset.X + self.state

    with pytest.raises(ValueError, match="no longer predicts"):
        load(path, own | {"Centred": Changed})


def test_what_cannot_be_saved_is_refused(path):
    with pytest.raises(NotFittedError):
        ssl_ppl.SemiSupervisedClassifier().save(path)
    with pytest.raises(TypeError, match="not a Mine"):
        save(type("Mine", (ssl_ppl.SemiSupervisedClassifier,), {})(), path)
    fitted = load(SMALL)
    with pytest.raises(TypeError, match="state holds a function"):
        save(replace(fitted, _prepared=replace(fitted._prepared, state=lambda rows: rows)), path)
    assert not list(path.parent.iterdir())


def test_a_damaged_or_foreign_file_is_refused(path):
    whole = SMALL.read_bytes()
    flipped = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    for damaged in (whole[:100], whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cut off or damaged"):
            load(path)
    np.savez(other_zip := path.with_suffix(".npz"), REALS)
    for foreign in (b"", b"a,b\n1,2\n", pickle.dumps({}), other_zip.read_bytes()):
        path.write_bytes(foreign)
        with pytest.raises(ValueError, match="not a fit saved by ssl-ppl"):
            load(path)


def test_a_newer_file_is_refused(path):
    newer = manifest_of(SMALL) | {"version": migrations.current() + 1, "written_by": "9.0"}
    with pytest.raises(ValueError, match=r"ssl-ppl 9\.0 .* Upgrade"):
        load(rewritten(path, newer))


def test_loading_neither_imports_nor_unpickles(path):
    manifest = manifest_of(SMALL)
    np.save(pickled := path.with_suffix(".npy"), np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="damaged"):
        load(rewritten(path, manifest, **{"0.npy": pickled.read_bytes()}))
    manifest["objects"][0]["type"] = "this.s"
    with pytest.raises(ValueError, match=r"no type 'this\.s'"):
        load(rewritten(path, manifest))
    assert "this" not in sys.modules


def test_an_older_file_is_migrated(monkeypatch):
    def step(manifest, arrays):
        manifest["objects"][manifest["fit"]["object"]]["fields"]["method"] = "renamed"

    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, [step]])
    assert load(SMALL).method == "renamed"


def test_an_interrupted_write_leaves_the_earlier_file(path):
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        assert (temporary.parent, temporary.suffix) == (path.parent, path.suffix)
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_a_written_file_has_normal_permissions_and_keeps_its_links(path):
    (plain := path.with_name("plain")).touch()
    with atomic_path(path) as temporary:
        temporary.write_text("first")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with atomic_path(link) as temporary:
        temporary.write_text("second")
    assert link.is_symlink() and path.read_text() == "second"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_path_that_cannot_be_written_is_named(path):
    for bad, message in [(path / "fit", "folder does not exist"), (path.parent, "is a folder")]:
        with pytest.raises(OSError, match=message), atomic_path(bad):
            pass
