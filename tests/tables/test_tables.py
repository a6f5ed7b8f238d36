"""Typing and encoding columns."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import ssl_ppl
from ssl_ppl.tables.datasets import read_dataset
from ssl_ppl.tables.detection.fitting import fit_columns

rng = np.random.default_rng(0)
truth = np.arange(60) % 2
WORDS = [["soft", "warm", "fur", "purrs"], ["loud", "wet", "nose", "barks"]]
FRAME = pd.DataFrame(
    {
        "serial": rng.permutation(60) + 1000,
        "code": [f"X-{i * 37}" for i in range(60)],
        "weight": (4 + 6 * truth + rng.normal(size=60)).round(2),
        "visits": rng.poisson(2, 60),
        "colour": rng.choice(["black", "white", "café"], 60),
        "born": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=60), "D"),
        "notes": [" ".join(rng.choice(WORDS[t], 5)) for t in truth],
        "nothing": None,
    }
)
y = np.where(np.arange(60) < 8, np.array(["cat", "dog"])[truth], None)


def encoded(cells, kind=None):
    frame = pl.DataFrame({"x": cells})
    return fit_columns(frame, {"x": kind} if kind else {}).encode(frame)


@pytest.fixture(scope="module")
def fitted():
    return ssl_ppl.fit("logistic", FRAME, y)


def test_each_column_is_typed_and_the_choices_print(fitted):
    kinds = ["identifier", "identifier", "real", "count", "category", "date", "text", "empty"]
    assert fitted.columns.types == dict(zip(FRAME, kinds, strict=True))
    assert "serial   identifier  left out" in str(fitted.columns)
    assert np.mean(fitted.predict(FRAME) == np.array(["cat", "dog"])[truth]) > 0.95


def test_columns_are_matched_by_name_in_either_kind_of_frame(fitted):
    other = FRAME.iloc[:, :1:-1].rename(columns=str.upper).assign(more="x")
    for frame in (other, pl.from_pandas(other)):
        np.testing.assert_array_equal(fitted.predict_proba(frame), fitted.predict_proba(FRAME))
    with pytest.raises(ValueError, match="lacks the columns 'colour'"):
        fitted.predict(FRAME.drop(columns="colour"))
    with pytest.raises(ValueError, match="must be a data frame"):
        fitted.predict(np.zeros((3, 8)))


def test_the_estimator_compare_and_a_saved_fit_share_the_encoding(fitted, tmp_path):
    clf = ssl_ppl.SemiSupervisedClassifier("logistic").fit(FRAME, y)
    assert clf.feature_names_in_.tolist() == list(FRAME)
    clf.save(tmp_path / "model")
    p = ssl_ppl.load(tmp_path / "model").predict_proba(FRAME.iloc[:, ::-1])
    np.testing.assert_allclose(p, fitted.predict_proba(FRAME), atol=1e-3)
    assert ssl_ppl.compare(["logistic"], FRAME, y).error.item() < 0.2


@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas, lambda f: f.astype(object)])
def test_a_frame_of_numbers_is_typed_and_keeps_its_values(convert):
    numbers = FRAME[["serial", "weight"]].assign(constant=1, flag=truth > 0)
    dataset = read_dataset(convert(numbers), y)
    assert list(dataset.encoding.types.values()) == ["identifier", "real", "count", "category"]
    kept = numbers.to_numpy(float)[:, 1:]
    np.testing.assert_array_equal(dataset.X, kept)
    for array in numbers.to_numpy(), numbers.to_numpy(float), kept, sparse.csr_array(kept):
        features = dataset.encoding.encode(array)
        np.testing.assert_array_equal(sparse.csr_array(features).toarray(), kept)
    with pytest.raises(ValueError, match="X has 2 columns, but the fit had 4"):
        dataset.encoding.encode(kept[:, :2])


def test_types_can_be_declared():
    types = {"serial": "real", "visits": "category", "notes": "ignored"}
    assert types.items() <= read_dataset(FRAME, y, types).encoding.types.items()
    for wrong, cause in [({"wieght": "real"}, "Did you mean"), ({"weight": "float"}, "one of")]:
        with pytest.raises(ValueError, match=cause):
            read_dataset(FRAME, y, wrong)


def test_a_new_category_is_the_average_one_or_joins_the_rare_ones():
    new = pl.DataFrame({"x": ["new", " B"]})
    common = fit_columns(pl.DataFrame({"x": ["a", "b", "b", "b"]}), {})
    assert common.encode(new).tolist() == [[0.25, 0.75], [0, 1]]
    pooled = fit_columns(pl.DataFrame({"x": ["a", "b"] * 200 + ["rare"]}), {})
    assert pooled.encode(new).tolist() == [[0, 0], [0, 1]]


def test_text_alone_is_word_counts_and_beside_other_columns_a_few_topics():
    alone = read_dataset(FRAME[["code", "notes"]], y)
    assert sparse.issparse(alone.X) and (alone.X.sum(1) == 5).all()
    assert alone.encoding.encode(pl.DataFrame({"notes": ["unheard of", None]})).sum() == 0
    assert read_dataset(FRAME[["weight", "notes"]], y).num_features == 4


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "?"],
        ["1,234.5", "-2", ""],
        ["1.234,5", "-2", "NA"],
        ["1 234,50 €", "\N{MINUS SIGN}2", "-"],
        [" $1234.5", "-2e0", None],
    ],
)
def test_numbers_as_people_write_them(cells):
    np.testing.assert_array_equal(encoded(cells)[:, 0], [1234.5, -2, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        [datetime(2024, 2, 1), datetime(2024, 2, 13, 13, 30)],
        ["2024-02-01", "2024-02-13T15:30:00+02:00"],
        ["01/02/2024", "13/02/2024 13:30"],
        ["2/1/24 12:00 AM", "2/13/24 1:30 PM"],
        ["1 Feb 2024", "13 February 2024 13:30:00"],
    ],
)
def test_dates_as_people_write_them(cells):
    days = (encoded(cells)[:, 0] - 1970) * 365.2425
    np.testing.assert_allclose(days, [19754, 19766 + 13.5 / 24], atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("cells", "cause", "kind", "first"),
    [
        (["1,234", "12"], "ambiguous: '1,234'", "real:1.234,5", 1.234),
        (["01/02/1970", "03/02/1970"], "ambiguous", "date:%m/%d/%Y", 1970 + 1 / 365.2425),
        (["about 3", *map(str, np.arange(20) / 4)], "holds 'about 3'", "real", np.nan),
    ],
)
def test_what_could_be_misread_is_refused_until_it_is_declared(cells, cause, kind, first):
    with pytest.raises(ValueError, match=cause):
        encoded(cells)
    np.testing.assert_allclose(encoded(cells, kind)[0, 0], first)
