"""Tables on disk, batches, and checkpoints."""

import numpy as np
import optax
import polars as pl
import pytest
from cases import blanked, blobs, error, heavy_tailed_means, point
from typer.testing import CliRunner

import ssl_ppl
from ssl_ppl.app.cli import app
from ssl_ppl.core.rows import sharding
from ssl_ppl.inference.checkpoint import Checkpoint
from ssl_ppl.models import JointMixture
from ssl_ppl.tables import datasets, disk
from ssl_ppl.tables.files.reading import formats

X, y, truth = blobs(6000, columns=3, gap=2.5)
ADAM = optax.adam(0.01)
pytestmark = pytest.mark.filterwarnings("ignore::ssl_ppl.ConvergenceWarning")


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(datasets, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(sharding, "_PART_CELLS", 1)
    monkeypatch.setattr(disk, "_CHUNK_CELLS", 1)


@pytest.fixture
def folder(tmp_path):
    table = pl.DataFrame(X, list("abc")).with_columns(label=pl.Series(y))
    for number, part in enumerate(table.iter_slices(2500)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    return tmp_path


@pytest.mark.parametrize("method", ["em", "map"])
def test_a_fit_from_disk_is_the_fit_in_memory(method, folder, tmp_path_factory):
    np.save(array := tmp_path_factory.mktemp("array") / "rows.npy", X)
    options = {"method": method, "tol": 1e-9 if method == "em" else 1e-3}
    expected = ssl_ppl.fit(heavy_tailed_means, X, y, **options)
    for rows, labels in (array, y), (np.load(array, mmap_mode="r"), y), (folder, "label"):
        fitted = ssl_ppl.fit(heavy_tailed_means, rows, labels, **options)
        np.testing.assert_allclose(fitted.predict_proba(rows), expected.predict_proba(X), atol=1e-3)
    blocks = fitted.predict_proba_blocks(pl.scan_parquet(folder).select("c", "b", "a"))
    np.testing.assert_allclose(np.vstack(list(blocks)), fitted.predict_proba(X))


def test_a_path_and_a_column_serve_after_the_fit(folder, tmp_path_factory):
    clf = ssl_ppl.SemiSupervisedClassifier(heavy_tailed_means).fit(folder, "label")
    assert clf.score(folder, "label") == clf.score(X, y)
    assert clf.posterior_.log_likelihood(folder, "label").shape[-1] == (y >= 0).sum()
    page, expected = (tmp_path_factory.mktemp("report") / "page.html" for _ in range(2))
    ssl_ppl.write_report(page, clf, folder, "label")
    ssl_ppl.write_report(expected, clf, pl.DataFrame(X, list("abc")), y)
    assert page.read_bytes() == expected.read_bytes()
    rows = pl.scan_parquet(folder).drop("label")
    assert list(ssl_ppl.suggest(None, rows, 3)) == list(ssl_ppl.suggest(None, X, 3))
    with pytest.raises(ValueError, match="must be in memory"):
        ssl_ppl.compare(["logistic"], folder, "label")
    with pytest.raises(FileNotFoundError, match="no file or folder matches"):
        clf.predict(folder / "*.pq")


def test_cells_beyond_the_sample_are_checked(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", float, X.shape)
    rows[:], rows[4321, 1] = X, np.nan
    assert error(ssl_ppl.fit(heavy_tailed_means, rows, y), rows, truth) < 0.05
    rows[4321, 1] = np.inf
    with pytest.raises(ValueError, match="row 4321, column 1"):
        ssl_ppl.fit(heavy_tailed_means, rows, y)


def test_private_changes_to_a_mapped_array_survive(tmp_path):
    np.save(tmp_path / "rows.npy", 0 * X)
    rows = np.load(tmp_path / "rows.npy", mmap_mode="c")
    rows[:] = X
    ssl_ppl.fit(heavy_tailed_means, rows, y)
    np.testing.assert_array_equal(rows, X)


def test_auto_types_the_columns_of_a_sample_and_names_the_rows_of_the_table():
    rows = np.arange(5000, 5045)
    labels = np.full(6000, None)
    labels[rows] = np.array(["ant", "bee", "cat"])[truth[rows]]
    labels[5001] = "bee"
    table = pl.DataFrame(blobs(6000)[0]).with_row_index("number")
    table = table.with_columns(
        size=pl.Series(["big", "small"] * 3000), kind=pl.Series(labels.tolist())
    )
    clf = ssl_ppl.SemiSupervisedClassifier().fit(table.lazy(), "kind")
    assert clf.posterior_.columns.types["number"] == "identifier"
    assert np.mean(clf.transduction_ == clf.classes_[truth]) > 0.98
    summary = clf.summary()
    assert (summary.num_unlabeled, summary.suspect_labels) == (5955, {5001: "ant"})


@pytest.mark.parametrize(
    ("name", "labels", "message"), [("rows.csv", y, "only .npy"), ("0.parquet", "labl", "'label'")]
)
def test_what_cannot_be_streamed_is_named(folder, name, labels, message):
    (folder / "rows.csv").touch()
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit("joint-mixture", folder / name, labels)


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_labelled_batches_add_up_exactly(covariance, tmp_path):
    rows = blanked(X, 0.1 * (np.arange(6000)[:, None] >= 4000) * (covariance == "diag"))
    first = ssl_ppl.fit(JointMixture(covariance=covariance), rows[:2000], truth[:2000], tol=1e-9)
    first.save(tmp_path / "fit")
    fitted = ssl_ppl.load(tmp_path / "fit")
    for batch in slice(2000, 4000), slice(4000, None):
        fitted = fitted.partial_fit(rows[batch], truth[batch], tol=1e-9)
    whole = point(ssl_ppl.fit(JointMixture(covariance=covariance), rows, truth, tol=1e-9))
    for name, value in point(fitted).items():
        np.testing.assert_allclose(value, whole[name], atol=0.02 if name != "loc" else 1e-4)


def test_the_estimator_learns_from_unlabelled_batches():
    clf, gaps = ssl_ppl.SemiSupervisedClassifier("joint-mixture"), []
    whole = point(ssl_ppl.fit("joint-mixture", X, y))["loc"]
    for batch in np.split(np.arange(6000), [50, 2000, 4000]):
        clf.partial_fit(X[batch], None if batch[0] else y[batch], classes=[0, 1, 2])
        gaps.append(abs(point(clf.posterior_)["loc"] - whole).max())
    assert gaps[-1] < min(0.03, gaps[0] / 10) and len(clf.transduction_) == 2000
    assert not hasattr(ssl_ppl.SemiSupervisedClassifier(), "partial_fit")
    with pytest.raises(ValueError, match="needs a mixture"):
        ssl_ppl.fit("logistic", X, y).partial_fit(X)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (heavy_tailed_means, {"method": "em", "max_iter": 12, "tol": 0}),
        (heavy_tailed_means, {"method": "map", "num_steps": 600, "tol": 0, "optimizer": ADAM}),
        (heavy_tailed_means, {"method": "svi", "num_steps": 600}),
        (heavy_tailed_means, {"method": "nuts", "num_samples": 100, "num_warmup": 100}),
        ("joint-mixture", {"method": "gibbs", "num_samples": 100, "num_warmup": 100}),
    ],
    ids=lambda value: value["method"] if isinstance(value, dict) else "",
)
def test_a_killed_fit_resumes_to_the_same_result(model, options, tmp_path, monkeypatch):
    path, write, writes = tmp_path / "state", Checkpoint._write, []

    def fit(rows=X[:600], fatal=0, **more):
        def counted(self, path):
            write(self, path)
            writes.append(path)
            if len(writes) >= fatal > 0:
                raise KeyboardInterrupt

        writes.clear()
        monkeypatch.setattr(Checkpoint, "_write", counted)
        return ssl_ppl.fit(
            model, rows, y[:600], checkpoint=path, checkpoint_every=0, **options | more
        )

    expected, all_writes = fit(), len(writes)
    with pytest.raises(KeyboardInterrupt):
        fit(fatal=all_writes - 2)
    for changed in {"seed": 1}, {"rows": X[:600] + np.eye(600, 3)}:
        with pytest.raises(ValueError, match="not a checkpoint of this fit"):
            fit(**changed)
    resumed = fit()
    assert len(writes) <= all_writes // 2 and not path.exists()
    np.testing.assert_equal(resumed.draws, expected.draws)
    np.testing.assert_equal(resumed.history, expected.history)


@pytest.mark.parametrize("out", ["out.parquet", "out.csv"])
def test_the_command_line_streams_a_large_pool(out, folder, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(formats, "_LOADED_CELLS", 1000)
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))
    table = pl.read_parquet(folder)
    table[:12].write_csv("few.csv")
    table[12:].drop("label").write_parquet("pool.parquet")
    model = ["--model", "joint-mixture"]
    for command in (
        f"fit {folder} --label label --save fit --out {out}",
        f"predict fit {folder} --out {out}",
        f"fit few.csv --unlabeled-file pool.parquet --label label --out {out}",
    ):
        result = CliRunner().invoke(app, [*command.split(), *model * command.startswith("fit")])
        assert "Wrote 6,000 rows" in result.stdout, result.output
        written = pl.read_csv(out) if out.endswith("csv") else pl.read_parquet(out)
        np.testing.assert_allclose(written["a"].cast(float), X[:, 0])
        assert np.mean(written["predicted"].to_numpy() != truth) < 0.04
    inside = CliRunner().invoke(app, f"predict fit {folder} --out {folder / out}".split())
    assert "would become part of the table" in inside.stderr
