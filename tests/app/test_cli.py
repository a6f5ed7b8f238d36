import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import ssl_ppl
from ssl_ppl.app.cli import app

FIT = "fit wines.csv --label cultivar --model joint-mixture"
OUT = Path("wines-predictions.csv")
PROGRAM = """
import ssl_ppl

def own(data):
    ssl_ppl.observe_features(data, (data.X - data.summary.mean) / data.summary.scale, 1.0)
"""


def run(command, fails=False):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == int(fails), result.output
    if fails:
        assert not result.stdout and result.stderr.count("Error: ") == 1
    return result


@pytest.fixture(autouse=True)
def wines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("example wines.csv")
    return pd.read_csv("wines.csv")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ssl_ppl", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"jax", "numpy", "pandas", "polars"}


def test_the_example_with_no_options_but_the_label():
    result = run("fit wines.csv --label cultivar --json --report report.html")
    data = json.loads(result.stdout)
    assert data["summary"]["num_labeled"] == 12 and data["columns"]["sample"] == "identifier"
    assert "identifier" in result.stderr and "wines.csv" in Path("report.html").read_text("utf-8")
    assert np.mean(pd.read_csv(OUT).predicted == np.repeat([*"ABC"], [59, 71, 48])) > 0.9


def test_rows_are_unchanged_and_the_api_and_a_saved_model_agree(wines):
    Path("wines.csv").write_text(text := Path("wines.csv").read_text().replace("W", "00"))
    run(f"{FIT} --save model")
    for before, after in zip(text.splitlines(), OUT.read_text().splitlines(), strict=True):
        assert after.startswith(before + ",")
    X = wines.drop(columns="cultivar")
    p = ssl_ppl.fit("joint-mixture", X, wines.cultivar).predict_proba(X)
    np.testing.assert_allclose(pd.read_csv(OUT)[["p_A", "p_B", "p_C"]], p, atol=1e-6)
    X.iloc[:, :0:-1].to_csv("new.csv", index=False)
    run("predict model new.csv --out new.parquet")
    np.testing.assert_allclose(pd.read_parquet("new.parquet").confidence, p.max(1), atol=1e-6)


def test_a_fit_on_numbers_from_python_predicts_a_file(wines):
    clf = ssl_ppl.SemiSupervisedClassifier("joint-mixture").fit(wines.iloc[:, 2:], wines.cultivar)
    clf.save("model")
    run("predict model wines.csv")
    assert (pd.read_csv(OUT).predicted == clf.predict(wines.iloc[:, 2:])).all()


def test_a_second_file_of_unlabelled_rows(wines):
    known = wines.cultivar.notna()
    wines[known].to_csv("wines.csv", index=False)
    pl.from_pandas(wines[~known].drop(columns="cultivar").iloc[:, ::-1]).write_parquet("pool.pq")
    run(f"{FIT} --unlabeled-file pool.pq")
    assert pd.read_csv(OUT)["sample"].tolist() == [
        *wines["sample"][known],
        *wines["sample"][~known],
    ]


def test_an_earlier_output_keeps_its_columns_and_does_not_leak_them():
    run(f"{FIT} --out first.csv")
    run(FIT.replace("wines", "first") + " --out second.csv")
    second = pd.read_csv("second.csv")
    assert second.confidence_2.equals(second.confidence)


def test_spellings_are_one_class_and_a_formula_stays_text(wines):
    labels = wines.cultivar.replace({"A": "=1+1", "B": "cat"})
    labels[labels.eq("cat").idxmax()] = "Cat "
    wines.assign(cultivar=labels).to_csv("wines.csv", index=False, sep=";", decimal=",")
    assert "'cat', 'Cat' are taken as one" in run(FIT).stderr
    out = pd.read_csv(OUT, sep=";", decimal=",")
    assert set(out.predicted) == {"'=1+1", "cat", "C"} and out.confidence.dtype == float


def test_an_own_program_is_named_again_to_predict():
    Path("mine.py").write_text(PROGRAM)
    run("fit wines.csv --label cultivar --model mine.py:own --save model --out first.csv")
    assert "--model FILE.py:own" in run("predict model wines.csv", fails=True).stderr
    run("predict model wines.csv --model mine.py:own")
    assert OUT.read_text() == Path("first.csv").read_text()


def test_compare_and_models():
    command = "compare wines.csv --label cultivar --model co-boost,logistic --ignore ash,hue"
    ranking = json.loads(run(f"{command} --json").stdout)
    assert [row["model"] for row in ranking] == ["logistic", "co-boost"]
    assert ranking[0]["failure"] is None and ranking[1]["failure"] in run(command).stdout
    listed = {entry["name"]: entry for entry in json.loads(run("models --json").stdout)}
    assert list(listed) == ["auto", *ssl_ppl.models.ZOO] and len(listed["gp"]["back_ends"]) == 5


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv --label x", "absent.csv: No such file"),
        ("fit wines.csv --label cultivr", "Did you mean 'cultivar'"),
        ("fit wines.csv --label ash", "continuous"),
        (f"{FIT} --model co-boost", "--model FILE.py:NAME"),
        (f"{FIT} --model auto --method gibbs", "needs a single mixture"),
        (f"{FIT} --out ./wines.csv", "already an input"),
        (f"{FIT} --out a.csv --save a.csv", "another output"),
        (f"{FIT} --report absent/report.html", "folder does not exist"),
        (f"{FIT} --out a.pdf", "must end in"),
        (f"{FIT} --type ash", "COLUMN=KIND"),
        (f"{FIT} --classes A,B", "not among the classes"),
        (f"{FIT} --method guess", "method must be"),
        (f"{FIT} --model absent.py:f", "No such file"),
        ("predict wines.csv wines.csv", "wines.csv"),
        ("example wines.csv", "new file"),
    ],
)
def test_an_error_is_one_message_and_writes_nothing(command, cause):
    before = Path("wines.csv").read_bytes()
    assert cause in run(command, fails=True).stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_ambiguous_labels_name_the_option():
    Path("signs.csv").write_text("x,y\n0.5,-1\n1.5,1\n")
    assert "--unlabeled none" in run("fit signs.csv --label y", fails=True).stderr


def test_an_interrupted_write_keeps_the_earlier_file(monkeypatch):
    def interrupted(_, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    OUT.write_text("earlier")
    monkeypatch.setattr(pl.DataFrame, "write_csv", interrupted)
    assert CliRunner().invoke(app, FIT.split()).exit_code
    assert OUT.read_text() == "earlier" and len(list(Path().iterdir())) == 2


def test_suggest_names_unlabelled_rows_and_writes_them(wines):
    command = "suggest wines.csv --label cultivar --model joint-mixture -k 4"
    data = json.loads(run(f"{command} --json --out next.csv").stdout)
    chosen = wines.iloc[data["rows"]]
    assert len(set(data["rows"])) == 4 and chosen.cultivar.isna().all()
    assert [cells["sample"] for cells in data["cells"]] == chosen["sample"].tolist()
    written = pd.read_csv("next.csv", index_col="row").rename_axis(None)
    pd.testing.assert_frame_equal(
        written.drop(columns="cultivar"), chosen.drop(columns="cultivar"), check_dtype=False
    )
    lines = [line.split()[:2] for line in run(command).stdout.splitlines()[2:]]
    assert lines == [[str(row + 2), name] for row, name in chosen["sample"].items()]
    assert "already an input" in run(f"{command} --out wines.csv", fails=True).stderr
    assert "strategy must be" in run(f"{command} --strategy best", fails=True).stderr


@pytest.mark.parametrize("kept", ["", "A"])
def test_suggest_starts_a_table_that_cannot_be_fitted_yet(wines, kept):
    wines["cultivar"] = wines.cultivar.where(wines.cultivar == kept)
    wines.to_csv("new.csv", index=False)
    data = json.loads(run("suggest new.csv --label cultivar -k 5 --json").stdout)
    assert data["model"] is None
    assert {*np.repeat([*"ABC"], [59, 71, 48])[data["rows"]], kept} >= {*"ABC"}
    result = run("suggest new.csv --label cultivar -k 500 --json")
    assert sorted(json.loads(result.stdout)["rows"]) == list(np.flatnonzero(wines.cultivar.isna()))
    assert "distinct rows lack a label" in result.stderr


def with_title_and_gaps(wines, path):
    """Writes the table with a title above it and an empty row under every tenth."""
    lines = wines.to_csv(index=False).splitlines()
    spaced = [f"{line}\n" + "\n" * (i % 10 == 9) for i, line in enumerate(lines)]
    Path(path).write_text("".join(["Wines\n", "\n", *spaced]))


def line_of(place):
    return Path(place["file"]).read_text().splitlines()[place["row"] - 1]


def test_suggested_rows_are_found_in_their_files(wines):
    wines["cultivar"] = None
    with_title_and_gaps(wines[:90], "first.csv")
    with_title_and_gaps(wines[90:], "pool.csv")
    command = "suggest first.csv --label cultivar --unlabeled-file pool.csv -k 20 --ignore alcohol"
    data = json.loads(run(f"{command} --json").stdout)
    legend, heading, *lines = run(command).stdout.splitlines()
    assert "as in a spreadsheet" in legend and "alcohol" not in heading
    first, pool = (
        Path(name).read_text().strip().splitlines()[3:] for name in ("first.csv", "pool.csv")
    )
    for offset, cells, line in zip(data["rows"], data["cells"], lines, strict=True):
        file, _, row = line.split()[0].rpartition(":")
        place = {"file": file or "first.csv", "row": int(row)}
        assert data["places"][str(offset)] == place
        assert line_of(place) == (first + pool)[offset]
        assert line_of(place).startswith(f"{cells['sample']},")
    assert {place["file"] for place in data["places"].values()} == {"first.csv", "pool.csv"}


def test_the_summary_and_the_report_find_a_far_row_and_hide_ignored_columns(wines):
    wines.iloc[100, 2:8] = np.ceil(1.5 * wines.iloc[:, 2:8].max().to_numpy())
    wines.loc[100, "cultivar"] = None
    with_title_and_gaps(wines.assign(owner="SECRET"), "wines.csv")
    result = run("fit wines.csv --label cultivar --ignore owner --report report.html")
    page = Path("report.html").read_text("utf-8")
    assert line_of({"file": "wines.csv", "row": 114}).startswith(wines["sample"][100])
    assert "far from every class: 114" in result.stdout and "spreadsheet" in result.stdout
    assert '<td class="found">114</td>' in page.partition('id="far"')[2]
    assert "SECRET" not in page and "owner" not in page and "SECRET" in OUT.read_text()


def test_warnings_are_plain_lines_and_in_the_json(wines):
    wines.loc[0, "cultivar"] = "a"
    wines.loc[1:, "cultivar"] = wines.cultivar.fillna("none")
    wines.to_csv("wines.csv")
    assert "--unlabeled 'none'" in run(FIT, fails=True).stderr
    result = run(f"{FIT} --unlabeled none --json")
    data = json.loads(result.stdout)
    (warning,) = data["warnings"]
    assert "'A', 'a'" in warning and "--classes" in warning
    assert result.stderr.count("Warning") == result.stderr.count(f"Warning: {warning}\n") == 1
    assert list(data["labels"]) == [*"ABC"] and data["columns"]["unnamed 1"] == "identifier"
    assert OUT.read_text().startswith(",sample,")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_names_a_changed_column_once_and_a_bad_cell_s_row(wines, monkeypatch, suffix):
    monkeypatch.setattr("ssl_ppl.tables.files.reading.formats._LOADED_CELLS", 0)
    monkeypatch.setattr("ssl_ppl.tables.disk._CHUNK_CELLS", 0)
    run(f"{FIT} --save model")
    many = pd.concat([wines] * 15, ignore_index=True)

    def predict(table, **options):
        getattr(table, f"to_{suffix}")(f"new.{suffix}", index=False)
        return run(f"predict model new.{suffix} --out out.csv --json", **options)

    assert not predict(many).stderr
    assert pd.read_csv("out.csv").predicted.tolist() == pd.read_csv(OUT).predicted.tolist() * 15
    result = predict(many.assign(hue=many.hue * 100))
    assert (
        result.stderr.count("Warning: ") == 1
        and "'hue'" in json.loads(result.stdout)["warnings"][0]
    )
    many.loc[2000, "hue"] = np.inf
    row = 2002 if suffix == "csv" else 2000
    assert f"in row {row} of new.{suffix}" in predict(many, fails=True).stderr


def test_missing_labels_name_the_options(wines):
    wines.assign(cultivar=None).to_csv("wines.csv", index=False)
    message = run(FIT, fails=True).stderr
    assert all(word in message for word in ("--label", "--classes", "ssl-ppl suggest"))


def test_a_mistake_in_the_table_is_reported_without_loading_jax(wines):
    script = """
import sys
from ssl_ppl.app.cli import app
for command in ("fit", "suggest", "compare"):
    assert app([command, "wines.csv", "--label", "cultivr"], standalone_mode=False) == 1
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
