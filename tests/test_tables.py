"""Typing and encoding columns, and reading and writing files."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from scipy import sparse

import ssl_ppl
from ssl_ppl.tables import read_dataset
from ssl_ppl.tables.kinds import fit_columns
from ssl_ppl.tables.labels import read_label_cells
from ssl_ppl.tables.reading import Table, read_table
from ssl_ppl.tables.writing import write_table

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
CLEAN = FRAME.assign(pet=y).to_csv(index=False, lineterminator="\n")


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
def test_a_frame_of_numbers_reaches_the_model_as_it_is(convert):
    numbers = FRAME[["serial", "weight"]].assign(constant=1, flag=truth > 0)
    dataset = read_dataset(convert(numbers), y)
    assert dataset.encoding is None
    np.testing.assert_array_equal(dataset.X, numbers.to_numpy(float))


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


def from_file(path, **options):
    cells = read_table(path, ["pet"], **options).cells
    label = cells.columns[-1]
    return read_dataset(cells.drop(label), read_label_cells(cells[label]).y, {})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.upper(),
        "Pets, 2024\nPet,,,\n\n" + CLEAN.replace("\n", "\n\n,,,,,,,,\n  \n", 3),
    ],
    ids=range(9),
)
def test_other_dialects_read_as_the_frame_does(text, tmp_path):
    (path := tmp_path / "pets.csv").write_bytes(text.encode())
    dataset, expected = from_file(path), read_dataset(FRAME, y)
    np.testing.assert_array_equal(dataset.X, expected.X)
    np.testing.assert_array_equal(dataset.y, expected.y)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(encoding, tmp_path):
    (path := tmp_path / "pets.csv").write_text(CLEAN, encoding)
    with pytest.raises(ValueError, match="--encoding"):
        from_file(path)
    assert "colour=café" in from_file(path, encoding=encoding).columns


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,pet\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,pets\n1,2\n", "Did you mean 'pets'"),
        ("a,a,pet\n1,2,3\n", "Several columns are named 'a'"),
        ("a,b,pet\n1,2,x\n1,2\n3,4,y\n", "this row has 2: '1,2'"),
        ('a,pet\n1,x\n2,"y\n3,z\n', "never closed"),
        ("a,pet\n1,x\n2,y\nTotal,\n", "sum up"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(text, cause, tmp_path):
    (path := tmp_path / "pets.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        from_file(path)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_each_format_reads_back_as_the_frame(suffix, tmp_path):
    write_table(path := tmp_path / f"pets.{suffix}", Table(pl.from_pandas(FRAME.assign(pet=y))))
    np.testing.assert_array_equal(from_file(path).X, read_dataset(FRAME, y).X)


def test_a_workbook_is_searched_for_the_table(tmp_path):
    with xlsxwriter.Workbook(
        path := tmp_path / "b.xlsx", {"default_date_format": "d/m/yy"}
    ) as book:
        book.add_worksheet("about").write(0, 0, "Nothing here")
        for name in ("old", "new"):
            rows = [
                ["Title"],
                [],
                ["day", "pet"],
                [date(2024, 2, 1), 1],
                [datetime(2024, 2, 2, 6), name],
            ]
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 1, row)
    with pytest.raises(ValueError, match="'old', 'new' could all be meant"):
        read_table(path, ["pet"])
    rows = read_table(path, ["pet"], sheet="new").cells.rows()
    assert rows == [(datetime(2024, 2, 1), "1"), (datetime(2024, 2, 2, 6), "new")]


def test_formulas_stay_text(tmp_path):
    cells = pl.DataFrame(
        {"=a": ["=1+1", "{=1+1}", "-1+1", "@x", "-1.5e-3", "<script>"], "n": "007"}
    )
    for name in ("out.csv", "out.xlsx"):
        write_table(tmp_path / name, Table(cells))
        assert read_table(tmp_path / name, ["n"]).cells.equals(cells)
    written = (tmp_path / "out.csv").read_text().replace(",007", "").split()
    assert written == ["'=a,n", "'=1+1", "{=1+1}", "'-1+1", "'@x", "-1.5e-3", "<script>"]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["Cat", "cat", "cat ", "dog", "?", "NA", None], {}, [*["cat"] * 3, "dog", *[None] * 3]),
        (["10", "2.0", "-1"], {}, [10, 2, None]),
        (["-1", "+1", ""], {}, [-1, 1, None]),
        (["-1", "1"], {"unlabeled": None}, [-1, 1]),
        (["007", "7"], {}, ["007", "7"]),
        (["a", "b", "Unknown"], {"unlabeled": "unknown"}, ["a", "b", None]),
        (["na", "eu", ""], {"classes": ["NA", "EU"]}, ["NA", "EU", None]),
    ],
)
def test_labels_in_a_file(cells, options, expected):
    assert read_label_cells(pl.Series(cells), **options).y.tolist() == expected
