"""A column has one type and one meaning, in whatever container and dtype it comes."""

import io
import uuid
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ssl_ppl.tables.columns.text import words_of
from ssl_ppl.tables.datasets import read_dataset
from ssl_ppl.tables.detection.fitting import fit_columns

rng = np.random.default_rng(0)
ROW = np.arange(80)
SHUFFLED = rng.permutation(80)
TABLE = pd.DataFrame(
    {
        "user_id": 10**17 + SHUFFLED,
        "fee": (SHUFFLED / 4 + 0.5),
        "calls": ROW % 7,
        "member": ROW % 3 == 0,
        "shop": np.array(["Leeds", "York", "Hull"])[ROW % 3],
        "joined": [date(2022, 1, 20) + timedelta(int(i)) for i in SHUFFLED],
        "seen": pd.Timestamp("2023-05-01", tz="Europe/Paris") + pd.to_timedelta(ROW * 7, "h"),
        "opens": [time(6 + i % 5, i % 60) for i in ROW],
        "wait": pd.to_timedelta(SHUFFLED, "s"),
        "review": [f"the {('tea', 'cake', 'soup')[i % 3]} was {i % 20} of ten" for i in ROW],
    }
)
KINDS = [
    "identifier",
    "real",
    "count",
    "category",
    "category",
    "date",
    "date",
    "real",
    "real",
    "text",
]
CONTAINERS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow": lambda table: pa.Table.from_pandas(table.set_axis(SHUFFLED)),
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow-backed": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda table: table.astype(object),
    "categories": lambda table: table.astype("category").astype({"calls": int}),
    "decimals": lambda table: table.assign(fee=table.fee.map(Decimal)),
    "records": lambda table: table.to_records(index=False),
    "dictionaries": lambda table: table.to_dict("records"),
    "named tuples": lambda table: list(table.itertuples(index=False)),
    "csv": lambda table: pl.read_csv(io.StringIO(table.to_csv(index=False)), infer_schema=False),
}


def kind_of(name, cells):
    return fit_columns(pd.DataFrame({name: cells, "other": 0.5}), {}).types[name]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_features(container):
    expected, table = read_dataset(TABLE, None), CONTAINERS[container](TABLE)
    dataset = read_dataset(table, None)
    assert list(dataset.encoding.types.values()) == KINDS
    for features in dataset.X, dataset.encoding.encode(TABLE), expected.encoding.encode(table):
        np.testing.assert_array_equal(features, expected.X)


@pytest.mark.parametrize("container", ["polars", "objects", "arrow-backed", "categories", "csv"])
def test_blanks_are_the_same_in_every_container(container):
    table = TABLE.drop(columns="user_id").convert_dtypes()
    table = table.mask(np.eye(80, 9, dtype=bool)).assign(calls=table.calls)
    expected = read_dataset(table, None).X
    assert np.isnan(expected).sum() == 6
    np.testing.assert_array_equal(read_dataset(CONTAINERS[container](table), None).X, expected)


@pytest.mark.parametrize(
    ("fit", "new"),
    [
        (["02134", "10027"], [2134, 10027]),
        (["no", "yes"], [False, True]),
        (["2024-01-01", "2024-02-01"], pd.to_datetime(["2024-01-01", "2024-02-01"])),
        (["0,10", "0,3"], np.float32([0.1, 0.3])),
    ],
)
def test_a_level_is_found_after_its_column_changes_type(fit, new):
    columns = fit_columns(pd.DataFrame({"x": fit}), {"x": "category"})
    np.testing.assert_array_equal(columns.encode(pd.DataFrame({"x": new})), np.eye(2))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ROW + 1),
        ("x", ROW[:6] + 501.0),
        ("x", np.delete(ROW, [3, 9, 40])[::-1]),
        ("Unnamed: 0", SHUFFLED),
        ("index", SHUFFLED),
        ("PassengerId", SHUFFLED[:4]),
        ("customerid", SHUFFLED * 991),
        ("Order No.", SHUFFLED * 7919),
        ("invoice_number", [f"{'AB'[i % 2]}-{i * 37}" for i in ROW]),
        ("x", rng.integers(2 * 10**9, 10**10, 80)),
        ("x", [f"({rng.integers(200, 999)}) 555-{rng.integers(1000, 9999)}" for _ in ROW]),
        ("x", [f"+44 7700 {rng.integers(10**5, 10**6)}" for _ in ROW]),
        ("x", [f"{rng.integers(100, 999)}-{i + 10}-{rng.integers(1000, 9999)}" for i in ROW]),
        ("x", [uuid.UUID(bytes=rng.bytes(16)) for _ in ROW]),
        ("x", [rng.bytes(8).hex() for _ in ROW[:8]]),
        ("x", [f"{('ann', 'bo')[i % 2]}.lee{i}@{('a', 'b')[i % 2]}mail.org" for i in ROW]),
        ("x", [f"10.0.{i % 3}.{i}" for i in ROW]),
        ("x", [f"ORD-2024-{i:05}" for i in SHUFFLED]),
        ("x", [f"Patient {i}" for i in SHUFFLED]),
        ("x", [f"scan_{i}.png" for i in SHUFFLED]),
        ("x", [f"5500 0000 {1000 + i} 0004" for i in SHUFFLED]),
        ("x", SHUFFLED + 700_001),
        ("Home phone", rng.integers(10**6, 10**9, 80)),
        ("Customer name", [f"{'ABCDEFGHI'[i % 9]}nn {'RSTUVWXYZ'[i // 9]}ay" for i in ROW]),
    ],
)
def test_identifiers_are_left_out(name, cells):
    assert kind_of(name, cells) == "identifier"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ROW + 1940, "count"),
        ("x", SHUFFLED + 1, "count"),
        ("x", ROW + 45_000, "date"),
        ("salary", ROW + 45_000, "count"),
        ("x", [f"{45_000 + 7 * i:,}.50" for i in SHUFFLED], "real"),
        ("lap time", SHUFFLED * 500 + 11_000, "count"),
        ("x", [f"{i % 24:02}{i % 60:02}" for i in ROW], "count"),
        ("x", [["new", "sale"][: i % 3] for i in ROW], "category"),
        ("rank", ROW + 1, "count"),
        ("Age", ROW + 18, "count"),
        ("x", [f"${i + 100}" for i in ROW], "count"),
        ("PAID", SHUFFLED * 13, "count"),
        ("amountPaid", SHUFFLED * 13, "count"),
        ("uv_index", SHUFFLED, "count"),
        ("market cap", rng.integers(2 * 10**9, 10**10, 80), "count"),
        ("x", 1_700_000_000 + SHUFFLED * 999, "count"),
        ("phone", ROW % 2, "count"),
        ("ticket", SHUFFLED * 31, "count"),
        ("email", [f"win {i} free {('prizes', 'pens')[i % 2]}" for i in ROW], "text"),
        ("x", [f"{'bcdfgh'[i % 6]}ed {'mnprs'[i % 5]}at" for i in ROW], "text"),
        ("number_of_orders", SHUFFLED, "count"),
        ("store_id", ROW % 20, "category"),
        ("x", ["<=50K", ">50K"] * 40, "category"),
        ("x", ["1L", "2L", "1R", "2R"] * 20, "category"),
        ("x", ["1st", "2nd"] * 40, "category"),
        ("x", ["4G", "5G"] * 40, "category"),
        ("x", ["8GB", "16GB"] * 40, "count"),
        ("x", ["40-", "50-"] * 40, "category"),
        ("x", ["Jan 1 - Feb 28", "Mar 1 - Mar 31"] * 40, "category"),
        ("x", [f"{1 + i // 28}/{1 + i % 28}" for i in SHUFFLED], "vector"),
        ("sales to date", SHUFFLED * 500 + 11_000, "count"),
        ("x", pd.Categorical(ROW % 4), "category"),
        ("x", [f"{'AB'[i % 2]}{1000 + 37 * i}" for i in SHUFFLED], "category"),
        ("x", [f"{100 + i}/{60 + i % 30}" for i in SHUFFLED], "vector"),
        ("x", [f"y2024 d{i + 1} h{i % 24}" for i in SHUFFLED], "vector"),
        ("x", [f"pH {5 + i / 20:.2f}" for i in SHUFFLED], "vector"),
        ("x", [f"Day {i}" for i in SHUFFLED], "vector"),
        ("x", [f"{'bcdfghjkl'[i % 9]}ed {'mnprstvwz'[i // 9]}at" for i in ROW], "text"),
    ],
)
def test_columns_with_signal_are_kept(name, cells, kind):
    assert kind_of(name, cells) == kind


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("loan", 20_000 + 30_000 * (ROW % 2) + 97 * SHUFFLED, "real"),
        ("x", 3 * 10**9 * (1 + ROW % 2) + 999_983 * SHUFFLED, "real"),
        ("loan", 20_000 + 97 * SHUFFLED, "identifier"),
        ("loan_id", 20_000 + 30_000 * (ROW % 2) + 97 * SHUFFLED, "identifier"),
        ("row", ROW // 2 + 40 * (ROW % 2), "identifier"),
    ],
)
def test_labels_tell_amounts_from_codes(name, cells, kind):
    frame, y = pd.DataFrame({name: cells, "other": 0.5}), np.where(ROW < 12, ROW % 2, -1)
    assert read_dataset(frame, y).encoding.types[name] == kind


def test_the_only_column_is_kept_unless_it_is_named_an_identifier():
    assert read_dataset({"x": ROW}, None).columns == ("x",)
    with pytest.raises(ValueError, match="No column is left"):
        read_dataset({"id": ROW}, None)


def test_many_stray_words_among_numbers_are_refused_and_not_dropped():
    with pytest.raises(ValueError, match="holds 'not taken', first in row 0"):
        read_dataset(pd.DataFrame({"x": np.where(ROW % 4, ROW / 8, "not taken")}), None)


VECTORS = rng.normal(size=(6, 4)).round(3)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": [*map(tuple, VECTORS), None]}),
        pd.DataFrame({"v": [*VECTORS.reshape(6, 2, 2), np.nan]}),
        pd.DataFrame({"v": [*map(str, VECTORS), ""]}),
        pl.DataFrame({"v": [*VECTORS.tolist(), []]}),
        pl.DataFrame({"v": [*VECTORS, None]}, {"v": pl.Object}),
        pl.DataFrame({"v": [*VECTORS.tolist(), None]}, {"v": pl.Array(float, 4)}),
        pl.DataFrame({"v": [*map(str, VECTORS.tolist()), None]}),
    ],
)
def test_each_entry_of_a_vector_is_a_feature(frame):
    dataset = read_dataset(frame, None)
    assert dataset.columns == ("v[0]", "v[1]", "v[2]", "v[3]")
    np.testing.assert_array_equal(dataset.X, np.vstack([VECTORS, np.full(4, np.nan)]))
    assert np.isnan(dataset.encoding.encode(frame[6:])).all()
    with pytest.raises(ValueError, match="has 4 numbers a cell, but 2 in row 1"):
        dataset.encoding.encode(pd.DataFrame({"v": [[1, 2, 3, 4], [1.5, 2]]}))


def test_an_ignored_column_may_hold_anything():
    frame = pd.DataFrame({"x": [0.5, 1.5], "raw": [{"a": 1}, 2j]})
    assert read_dataset(frame, None, {"raw": "ignored"}).columns == ("x",)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("ฉันชอบกินข้าว", "ข้า…"),
        ("ខ្ញុំចូលចិត្តបាយ", "ចូល…"),
        ("我喜欢吃米饭", "米饭…"),
        ("हिन्दी भाषा", "हिन्दी"),
        ("un cafe\N{COMBINING ACUTE ACCENT} noir", "café"),
    ],
)
def test_words_in_any_script(text, word):
    assert word in words_of(pl.Series([text]))["word"]


def test_a_frame_of_numbers_is_not_copied_or_widened():
    block = rng.normal(size=(50, 3)).astype(np.float32)
    assert np.shares_memory(read_dataset(pd.DataFrame(block, copy=False), None).X, block)
    counts = pd.DataFrame(np.eye(5)).astype(pd.SparseDtype(float, 0))
    assert read_dataset(counts, None).is_sparse


def test_rare_levels_get_indicators_only_if_the_labels_depend_on_them():
    level = rng.integers(30, size=900)
    frame = {"district": [f"d{own}" for own in level]}
    for classes, width in (level % 3, 30), (rng.integers(3, size=900), 16):
        assert (
            read_dataset(frame, np.where(np.arange(900) < 200, classes, -1)).num_features == width
        )


def test_topics_follow_the_seed_and_types_do_not():
    words = np.random.default_rng(0).integers(200, size=(len(TABLE), 6))
    table = TABLE.assign(
        review=[" ".join(chr(97 + n % 26) + chr(97 + n // 26) for n in row) for row in words]
    )
    first, again, other = (read_dataset(table, None, seed=seed) for seed in (1, 1, 2))
    assert first.encoding.types == other.encoding.types and first.encoding.types["review"] == "text"
    assert np.array_equal(first.X, again.X) and not np.array_equal(first.X, other.X)
