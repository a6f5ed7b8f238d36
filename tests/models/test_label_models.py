"""Votes, classes that no label shows, and positive labels alone. All the votes are simulated."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from typer.testing import CliRunner

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.app.cli import app
from ssl_ppl.tables.datasets import read_dataset

RNG, ROW = np.random.default_rng(0), np.arange(450)
truth = ROW % 3
X = RNG.normal(size=(450, 2)) + np.array([[0, 0], [6, 0], [0, 6]])[truth]
FRAME, NAMES = pd.DataFrame(X, columns=["width", "height"]), np.array(["ant", "bee", "fly", None])

SKILL = np.array([0.9, 0.6, 0.35])
_wrong = (truth[:, None] + RNG.integers(1, 3, (450, 3))) % 3
VOTES = np.where(RNG.random((450, 3)) < SKILL, truth[:, None], _wrong)
VOTES[RNG.random((450, 3)) < 0.3] = -1
FLOATS = np.where(VOTES < 0, np.nan, VOTES)
WITHOUT_FLIES = np.where((ROW < 45) & (truth < 2), truth, -1)


def read(votes, y=None, **options):
    reader = models.Annotators().read_labels
    return read_dataset(X, y, extras={"votes": votes}, more_labels=reader, **options)


def command(line):
    result = CliRunner().invoke(app, f"{line} --json".split())
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("votes", "classes"),
    [
        *((form, [0, 1, 2]) for form in (VOTES, FLOATS, np.ma.masked_array(abs(VOTES), VOTES < 0))),
        (pd.DataFrame(FLOATS).astype("Int64"), [0, 1, 2]),
        (NAMES[VOTES].tolist(), NAMES[:3]),
        (np.array([*NAMES[:3], ""])[VOTES], NAMES[:3]),
        (pl.DataFrame(NAMES[VOTES].tolist(), orient="row"), NAMES[:3]),
    ],
)
def test_votes_in_any_form_give_the_classes(votes, classes):
    rows = read(votes)
    assert list(map(repr, rows.classes.tolist())) == list(map(repr, classes))
    np.testing.assert_array_equal(rows.extras["vote codes"], VOTES)


def test_true_labels_keep_their_class_when_the_votes_add_others():
    rows = read(NAMES[VOTES], ["fly", *[None] * 449])
    assert rows.classes[rows.y[0]] == "fly" and rows.soft[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("votes", "options", "message"),
    [
        (VOTES.T, {}, r"votes has shape \(3, 450\)"),
        (sparse.csr_array(VOTES), {}, "must be a dense table"),
        (0 * VOTES - 1, {}, "only blanks"),
        (0 * VOTES, {}, "Every vote is for the class 0"),
        (X, {}, "not identifiers, scores or comments"),
        (NAMES[VOTES], {"y": truth}, "share no class with y"),
        (NAMES[VOTES], {"classes": ["ant", "bee"]}, "The vote 'fly' in column"),
    ],
)
def test_bad_votes_are_refused(votes, options, message):
    with pytest.raises(ValueError, match=message):
        read(votes, **options)


@pytest.mark.parametrize(
    ("classifier", "message"),
    [(models.TransductiveSVM(), "minimises a loss"), (models.SelectedLabels(), "have a label")],
)
def test_a_classifier_that_cannot_take_votes_is_refused(classifier, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.check(models.Annotators(classifier), X, None, extras={"votes": VOTES})


@pytest.mark.parametrize("classifier", [models.Logistic(), models.JointMixture()])
def test_annotators_recover_each_source_and_each_row(classifier):
    votes = {"votes": NAMES[VOTES]}
    estimator = ssl_ppl.SemiSupervisedClassifier(models.Annotators(classifier))
    fitted = estimator.fit(FRAME, None, extras=votes).posterior_
    np.testing.assert_allclose(fitted.draws["accuracy"][0, 0], SKILL, atol=0.06)
    assert estimator.score(FRAME, NAMES[truth]) > 0.97
    assert np.mean(estimator.transduction_ == NAMES[truth]) > 0.97

    # Between two classes the best source decides, and a true label overrules it.
    between = pd.DataFrame({"width": [3.0] * 3, "height": 0.0})
    asked = {"votes": [["ant", None, "bee"], ["bee", None, "ant"], ["bee", None, None]]}
    p = fitted.true_class_proba(between, [None, None, "ant"], extras=asked)
    assert p.argmax(1).tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="The votes have 2 columns, but the fit had 3"):
        fitted.true_class_proba(FRAME, extras={"votes": NAMES[VOTES[:, :2]]})


def test_the_command_line_reads_votes(tmp_path):
    table, model, out = tmp_path / "votes.csv", tmp_path / "model", tmp_path / "out.csv"
    FRAME.assign(**dict(zip("abc", NAMES[VOTES].T, strict=True))).to_csv(table, index=False)
    found = command(f"fit {table} --votes a,b,c --save {model} --out {out}")
    assert found["accuracy"] == pytest.approx(dict(zip("abc", SKILL, strict=True)), abs=0.06)
    FRAME.to_csv(table, index=False)
    command(f"predict {model} {table} --out {out}")
    assert np.mean(pd.read_csv(out).predicted == NAMES[truth]) > 0.97


def test_novel_class_reports_the_hidden_rows_and_their_share(tmp_path):
    table, out = tmp_path / "insects.csv", tmp_path / "out.csv"
    FRAME.assign(kind=NAMES[WITHOUT_FLIES]).to_csv(table, index=False)
    found = command(f"fit {table} --label kind --model novel-class --out {out}")
    assert found["novel_share"] == pytest.approx(1 / 3, abs=0.04)
    assert np.mean((pd.read_csv(out).novelty > 0.5) == (truth == 2)) > 0.97


def test_with_nothing_hidden_only_a_far_row_is_novel():
    known = X - np.outer(truth == 2, [0, 6])  # The flies become ants.
    estimator = ssl_ppl.SemiSupervisedClassifier("novel-class").fit(known, WITHOUT_FLIES)
    assert estimator.posterior_.draws["novel_share"] < 0.03
    novelty = estimator.novelty(np.vstack([[3, -9], known[1:]]))
    assert novelty[0] > 0.99 and novelty[1:].mean() < 0.03


def test_novelty_under_other_models():
    y = np.where(ROW < 45, truth, -1)
    usual, far = ssl_ppl.fit("joint-mixture", X, y).novelty([[0, 0], [9, 9]])
    assert usual < 0.01 and far > 0.99
    with pytest.raises(ValueError, match="Fit the model 'novel-class'"):
        ssl_ppl.fit("logistic", X, y).novelty(X)


def test_positive_and_unlabelled_rows():
    """The negative rows lie in two clusters, so one component for them would not do."""
    is_positive = truth == 0
    y = np.where(is_positive & (ROW < 135), 1, -1)
    fitted = ssl_ppl.fit(models.SelectedLabels(num_components=3), X, y, classes=[0, 1])
    assert np.mean(fitted.predict(X) == is_positive) > 0.97
    assert fitted.class_proportions[1] == pytest.approx(1 / 3, abs=0.05)
    np.testing.assert_allclose(fitted.draws["label_rates"][0, 0], [0, 0.3], atol=0.05)
