"""Output keeps every cell, and a write that fails or is killed leaves nothing behind."""

import csv
import errno
import os
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from ssl_ppl.storage.files import atomic_path
from ssl_ppl.tables.files.joining import join_tables
from ssl_ppl.tables.files.reading.formats import read_table
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.files.writing.formats import require_writable, write_table

posix = pytest.mark.skipif(os.name != "posix", reason="signals, locks and limits")


def written(path, table):
    """The rows of the file, as another program reads them."""
    require_writable(path, table.cells)
    write_table(path, table)
    if path.suffix == ".xlsx":
        book = CalamineWorkbook.from_path(path)
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def through(path, cells):
    rows = written(path, Table(pl.DataFrame({"x": cells, "n": range(len(cells))})))
    return [row[0] for row in rows[1:]]


@pytest.mark.parametrize(
    "cells",
    [
        [999_999_999_999_999, -5],
        [0.1 + 0.2, 1e-300, 1.7976931348623157e308],
        [True, False],
        ["007", " a ", "two\r\nlines", "_x0041_", "=1+1", "'=1", "http://a.b", "<r>b</r>"],
        [date(1900, 3, 1), date(2999, 1, 1)],
        [datetime(2024, 5, 1, 12, 30, 15, 250_000)],
        [time(23, 59, 59)],
        [timedelta(days=2, seconds=5)],
    ],
    ids=str,
)
def test_a_sheet_holds_what_it_can_in_its_own_types(tmp_path, cells):
    assert through(tmp_path / "out.xlsx", cells) == cells


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pl.Series([2**64 - 1, 7], dtype=pl.UInt64), ["18446744073709551615", "7"]),
        ([-(10**15) - 1], ["-1000000000000001"]),
        ([Decimal("12345678901234.5678")], ["12345678901234.5678"]),
        ([np.nan, np.inf, -np.inf, None], ["NaN", "inf", "-inf", ""]),
        (["-inf", "-Infinity"], ["-inf", "-Infinity"]),
        ([date(1899, 12, 31), date(2000, 1, 1)], ["1899-12-31", "2000-01-01"]),
        ([timedelta(hours=-1.5), timedelta(days=1, microseconds=20)], None),
        ([[1.5, 2.0], None], ["[1.5, 2.0]", ""]),
        ([{"town": "Zürich"}], ['{"town": "Zürich"}']),
    ],
    ids=count(),
)
def test_other_cells_are_exact_text(tmp_path, suffix, cells, expected):
    expected = expected or ["-1:30:00", "24:00:00.00002"]
    assert through(tmp_path / f"out.{suffix}", cells) == expected


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize(
    "moment",
    [
        datetime(2024, 7, 1, 9, tzinfo=ZoneInfo("Asia/Kolkata")),
        datetime(2024, 7, 1, 9, tzinfo=UTC),
        datetime(2024, 7, 1, 9, 0, 0, 123_456),
        datetime(1605, 11, 5, 23),
    ],
    ids=str,
)
def test_a_moment_keeps_its_zone_and_its_precision(tmp_path, suffix, moment):
    (text,) = through(tmp_path / f"out.{suffix}", [moment])
    assert datetime.fromisoformat(text).isoformat() == moment.isoformat()


def test_short_numbers_stay_numbers_in_a_sheet(tmp_path):
    for cells in (pl.Series([0.1], dtype=pl.Float32), pl.Series([Decimal("0.1" + "0" * 20)])):
        assert through(tmp_path / "out.xlsx", cells) == [0.1]


@pytest.mark.parametrize(
    "cells",
    [
        pl.DataFrame({"a": pl.Series(["x" * 2**15], dtype=pl.Enum(["x" * 2**15]))}),
        pl.DataFrame({"a": [list(range(9000))]}),
        pl.DataFrame({"x" * 2**15: [1]}),
        pl.DataFrame({"a": np.zeros(2**20, bool)}),
    ],
    ids=count(),
)
def test_what_a_sheet_would_cut_off_is_refused(tmp_path, cells):
    with pytest.raises(ValueError, match="Write CSV or Parquet"):
        require_writable(tmp_path / "out.xlsx", cells)


def test_a_workbook_s_whole_numbers_gain_no_decimals(tmp_path):
    write_table(tmp_path / "in.xlsx", Table(pl.DataFrame({"x": [3, 2.5, 1e-7]}, strict=False)))
    table = read_table(tmp_path / "in.xlsx", ["x"])
    assert written(tmp_path / "out.csv", table) == [["x"], ["3"], ["2.5"], ["0.0000001"]]


def test_a_column_of_mixed_types_goes_back_to_a_sheet_as_it_came(tmp_path):
    table = Table(pl.DataFrame({"x": ["7", "seven"]}), originals={"x": {"7": 7}})
    assert written(tmp_path / "out.xlsx", table) == [["x"], [7], ["seven"]]


@given(st.lists(st.text("a01 ,'\"\r\n.é", min_size=1), min_size=1))
def test_text_passes_through_every_format(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("formats")
    rows = [["", " x ", "n"], *([f"r{i}", cell, str(i)] for i, cell in enumerate(cells))]
    with (folder / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    table = read_table(folder / "in.csv", ["n"])
    assert written(folder / "out.csv", table) == written(folder / "out.xlsx", table) == rows


def test_a_formula_is_guarded_in_text_and_only_our_own_guard_is_removed(tmp_path):
    cells = pl.DataFrame({"=a": ["=1+1", "-1+1", "@x", "-1.5e-3"], "n": "007"})
    path, guarded = tmp_path / "out.csv", ["'=a", "'=1+1", "'-1+1", "'@x", "-1.5e-3"]
    assert [row[0] for row in written(path, Table(cells))] == guarded
    foreign = read_table(path, ["n"])
    assert [row[0] for row in written(tmp_path / "out.xlsx", foreign)] == guarded
    write_table(
        path, Table(own := cells.with_columns(predicted=pl.lit("a"), confidence=pl.lit("1")))
    )
    assert read_table(path, ["n"]).cells.equals(own)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1], [2.5], [1.0, 2.5]),
        ([2**53 + 1], [2.5], ["9007199254740993", "2.5"]),
        (pl.Series([0.1], dtype=pl.Float32), [0.2], [0.1, 0.2]),
        (["1.234,5"], [1.234, 20.0], ["1.234,5", "1,234", "20,0"]),
        ([1.5], ["1.234,5 €", "2.000", "n.a."], ["1.5", "1,234.5 €", "2,000", "n.a."]),
        (["1,5"], ["2.000"], ["1,5", "2.000"]),
        (["007"], [8], ["007", "8"]),
        (pl.Series([None], dtype=pl.String), [date(2024, 1, 1)], [None, date(2024, 1, 1)]),
        ([date(2024, 1, 1)], [datetime(2024, 1, 1, 5)], [datetime(2024, 1, 1, h) for h in (0, 5)]),
        (["1:00:00"], [timedelta(hours=2)], ["1:00:00", "2:00:00"]),
        (pl.Series(["a"], dtype=pl.Categorical), ["b"], ["a", "b"]),
    ],
)
def test_joined_tables_keep_the_cells_of_both(first, second, expected):
    first, second = pl.DataFrame({"x": first}), pl.DataFrame({"x": second})
    for pool in (second, second.lazy()):
        joined = join_tables(Table(first), Table(pool))
        assert joined.cells.lazy().collect()["x"].to_list() == expected


@posix
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_failed_write_names_the_file_and_keeps_the_earlier_one(tmp_path, suffix):
    import resource

    (path := tmp_path / f"out.{suffix}").write_text("earlier")
    table = Table(pl.DataFrame({"x": np.random.default_rng(0).random(20_000)}))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            write_table(path, table)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(raised.value).startswith(f"Cannot write {path}: {os.strerror(errno.EFBIG)}")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


WRITER = """
import hashlib, sys
from ssl_ppl.app.cli.signals import ending_at_once
from ssl_ppl.storage.files import atomic_path

with ending_at_once(), atomic_path(sys.argv[1]) as temporary:
    temporary.write_text("half")
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # Like a compilation, it sees no signal.
"""


@pytest.fixture
def writer(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "out.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


@posix
def test_the_next_write_removes_a_dead_writer_s_file_but_not_a_living_one_s(tmp_path, writer):
    for expected in (2, 1):
        with atomic_path(tmp_path / "other.csv"):
            pass
        assert len(list(tmp_path.iterdir())) == expected
        writer.kill()
        writer.wait()


@posix
def test_a_terminated_command_ends_inside_compiled_code_and_leaves_nothing(tmp_path, writer):
    writer.terminate()
    assert writer.wait(60) == 128 + 15
    assert not writer.stderr.read() and not list(tmp_path.iterdir())
