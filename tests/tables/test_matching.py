"""Columns are matched by name, and rows stay with their labels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest

from ssl_ppl.tables import datasets, disk
from ssl_ppl.tables.alignment import split_labels
from ssl_ppl.tables.datasets import new_features, read_dataset
from ssl_ppl.tables.lazy_frames import open_parquet

ROW = np.arange(40)
ORDER = np.random.default_rng(0).permutation(40)
X = pd.DataFrame({"id": ROW, "a": ROW / 3, "town": ["x", "y"] * 20, "b": -ROW / 7})


def read_from_disk(table, y):
    return datasets.read_training(table, y, None, (), classes=None, unlabeled="auto").rows


@pytest.mark.parametrize(
    "index", [ROW + 100, [f"r{i}" for i in ROW], pd.RangeIndex(40, name="row")], ids=range(3)
)
def test_labels_weights_and_extras_follow_the_index(index):
    values = pd.Series(ROW + 1, index).iloc[ORDER]
    options = {"sample_weight": values, "extras": {"task": values}}
    dataset = read_dataset(X.set_axis(index), values, **options)
    for own in dataset.y + 1, dataset.weight, dataset.extras["task"]:
        np.testing.assert_array_equal(own, ROW + 1)
    soft = pd.DataFrame(np.eye(2)[ROW % 2], index).iloc[ORDER]
    np.testing.assert_array_equal(read_dataset(X.set_axis(index), soft).y, ROW % 2)


def test_an_index_that_may_have_been_reset_is_asked_about():
    y = pd.Series(ROW)
    for table, labels in (X.iloc[ORDER], y), (X, y.iloc[ORDER]):
        with pytest.raises(ValueError, match=r"ambiguous.*y\.loc\[X\.index\]"):
            read_dataset(table, labels)
    names = np.array([f"r{i}" for i in ROW])
    with pytest.raises(ValueError, match="lacks others"):
        read_dataset(X.set_axis(names)[:30], y.set_axis(names[ORDER])[:30])


def test_rows_that_were_split_or_shuffled_together_go_by_position():
    rows, y = ORDER[:30], pd.Series(ROW)
    for table in X.iloc[rows], X.iloc[rows].reset_index(drop=True):
        assert split_labels(table, y.iloc[rows])[1].tolist() == rows.tolist()


@pytest.mark.parametrize("table", [X, pl.from_pandas(X)])
def test_labels_that_are_still_in_the_table_are_no_feature(table):
    assert read_dataset(table, table["town"]).columns == ("a", "b")


def test_a_lazy_frame_without_a_fixed_order(monkeypatch):
    monkeypatch.setattr(disk, "_CHUNK_CELLS", 1)
    table = pl.DataFrame({"a": np.arange(3000) + 0.5, "label": np.arange(3000) % 3})
    shuffled = table.lazy().sort(pl.col("a").shuffle())
    dataset = read_from_disk(shuffled, "label")
    np.testing.assert_array_equal(dataset.X[:, 0] // 1 % 3, dataset.y)
    with pytest.raises(ValueError, match="another order each time"):
        read_from_disk(shuffled.drop("label"), table["label"])
    with pytest.raises(ValueError, match="another order each time"):
        new_features(shuffled, dataset.encoding)
    ordered = new_features(shuffled.sort("a"), dataset.encoding)[:]
    np.testing.assert_array_equal(ordered[:, 0], table["a"])


def test_a_folder_as_spark_and_pandas_write_it(tmp_path):
    folder = tmp_path / "run=7" / "table"
    folder.parent.mkdir()
    X.set_axis(pd.Index(ORDER * 0.5, name="key")).to_parquet(folder, partition_cols=["town"])
    (folder / "_temporary").mkdir()
    X.to_parquet(folder / "_temporary" / "part.parquet")
    (folder / "town=x" / ".part.crc").write_text("crc")
    pyarrow.parquet.write_metadata(pyarrow.schema([]), folder / "_common_metadata")
    assert open_parquet(folder)[1] == ["key"]
    dataset = read_from_disk(folder, "town")
    assert (len(dataset), dataset.columns) == (40, ("a", "b"))


def test_tables_on_disk_are_matched_by_name(tmp_path):
    dataset = read_dataset(X[["a", "b"]], None)
    np.save(tmp_path / "rows.npy", X[["b", "id", "a"]].to_records(index=False))
    X.iloc[:, ::-1].rename(columns=str.upper).to_parquet(tmp_path / "rows.parquet")
    for name in "rows.npy", "rows.parquet":
        features = new_features(tmp_path / name, dataset.encoding)[:]
        np.testing.assert_array_equal(features, dataset.X)


def test_one_column_does_not_stand_for_two():
    columns = read_dataset(pd.DataFrame({"t": ROW / 2, "T": ROW / 3}), None).encoding
    with pytest.raises(ValueError, match="lacks the columns 'T'"):
        columns.encode(pd.DataFrame({"t": [1.5]}))
    with pytest.raises(ValueError, match="Several columns are named 't'"):
        columns.encode(pd.DataFrame([[1, 2, 3]], columns=["t", "T", "t"]))


@pytest.mark.parametrize(
    ("selection", "features"),
    [
        (["b", "town"], (3, 1, 2)),
        ("A", (0,)),
        (["town=y"], (2,)),
        ([0, 1], (0,)),
        (slice(2, None), (1, 2, 3)),
        (X.dtypes == "float64", (0, 3)),
    ],
    ids=range(6),
)
def test_views_and_groups_mean_the_columns_of_the_table(selection, features):
    assert read_dataset(X, None).column_numbers(selection) == features


def test_whole_numbers_select_by_name_or_by_position():
    frame = pd.DataFrame(np.ones((3, 3)) / 2, columns=[2, 1, 30])
    select = read_dataset(frame, None).column_numbers
    assert (select([30, 2]), select([0]), select(frame.columns[:1])) == ((2, 0), (0,), (0,))
    with pytest.raises(ValueError, match="names or the positions"):
        select([2])
    with pytest.raises(ValueError, match="'id' are left out"):
        read_dataset(X, None).column_numbers([0])
