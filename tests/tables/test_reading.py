"""Text files and workbooks as people save and type them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from datetime import date, datetime, time, timedelta
from itertools import count

import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from ssl_ppl.tables.files.reading.formats import read_table, table_name
from ssl_ppl.tables.files.reading.text import read_text

pytestmark = pytest.mark.filterwarnings("error")

HEADER = ["plot", "height", "girth", "soil", "tree"]
ROWS = [
    [f"P{i}", f"{10 + i * 1.5}", f"{30 + i % 7}", ["clay", "dry sand"][i % 2], label]
    for i, label in enumerate(["oak", "elm"] * 3 + [None] * 14)
]


def text_of(rows, separator=",", **options):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return file.getvalue()


def typed(rows, separator):
    """As by hand, with no quotes around any cell."""
    return "".join(separator.join(cell or "" for cell in row) + "\n" for row in rows)


def cells_of(table):
    return [[(cell and str(cell).strip()) or None for cell in row] for row in table.cells.rows()]


CLEAN = text_of([HEADER, *ROWS])


@pytest.fixture
def from_text(tmp_path):
    def read(text, **options):
        (tmp_path / "trees.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_table(tmp_path / "trees.csv", ["tree"], **options)

    return read


@pytest.fixture
def book(tmp_path):
    return xlsxwriter.Workbook(tmp_path / "trees.xlsx", {"default_date_format": "d/m/yy"})


def add_sheet(book, rows, name=None):
    sheet = book.add_worksheet(name)
    for i, row in enumerate(rows):
        sheet.write_row(i, 0, row)
    return sheet


def from_book(book, **options):
    if not book.fileclosed:
        book.close()
    return read_table(book.filename, ["tree"], **options)


@pytest.fixture(params=["ragged text", "padded text", "workbook"])
def from_rows(request, from_text, book):
    def read(rows):
        if request.param == "workbook":
            add_sheet(book, rows)
            return from_book(book)
        if request.param == "padded text":
            rows = [[*row, *[None] * (len(HEADER) - len(row))] for row in rows]
        return from_text(text_of(rows))

    return read


@pytest.mark.parametrize(
    "text",
    [
        *(text_of([HEADER, *ROWS], separator) for separator in ",;\t| "),
        text_of([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
        text_of([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '" , "'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN + "\x1a",
        CLEAN.replace(",\n", "\n"),
        CLEAN.replace(",\n", "\n", 9),
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"Trees, 2024\nTree\nLabelled by:,tree\n\n' + CLEAN,
        "# a, b, c, d, e, f, g\n" * 30 + CLEAN.replace(",", "\t"),
        "".join(f"|{line}|\n" for line in typed([HEADER, [":--"] * 5, *ROWS], "|").splitlines()),
    ],
    ids=count(),
)
def test_every_dialect_gives_the_same_cells(from_text, text):
    table = from_text(text)
    assert [name.strip() for name in table.names] == HEADER and cells_of(table) == ROWS


def test_columns_may_be_aligned_by_spaces(from_text):
    table = from_text('   a  b      tree \r\n 1.5  "x  y" oak\r\n10.5  z      NA\r\n')
    assert table.cells.rows() == [("1.5", "x  y", "oak"), ("10.5", "z", "NA")]


def test_decimal_commas_do_not_hide_the_separator(from_text):
    table = from_text("a;b;tree\n" + "1,5;2,5;\n" * 9)
    assert table.separator == ";" and table.cells.row(0) == ("1,5", "2,5", None)


@given(
    st.lists(st.lists(st.text('ab,;\t "\r\n\\'), min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;\t"),
)
def test_standard_text_is_read_as_it_was_written(cells, separator):
    rows = [[str(i), *own, "x"] for i, own in enumerate(cells)]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([["n", "a", "b", "tree"], *rows])
    table, _ = read_text(file.getvalue(), ["tree"])
    assert [[cell or "" for cell in row] for row in table.cells.rows()] == rows
    assert table.numbers.tolist() == list(range(2, len(rows) + 2))


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    "soils", [['"wet'], ['"wet', '"dry'], ['"wet', 'depth 5"'], ['"', '"'], ['"red" clay', '6"']]
)
def test_a_stray_quote_is_part_of_its_cell(from_text, separator, soils):
    rows = [list(row) for row in ROWS]
    for row, soil in zip(rows[3::9], soils, strict=False):
        row[3] = soil
    assert cells_of(from_text(typed([HEADER, *rows], separator))) == rows


def test_a_stray_quote_leaves_the_other_quotes_working(from_text):
    table = from_text('a,tree\n"x, y",oak\n"z,elm\n"two\nlines",\n"say \\"hi\\", go",\n')
    assert table.cells["a"].to_list() == ["x, y", '"z', "two\nlines", 'say "hi", go']


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("corner", [[], [""]])
def test_row_names_from_r_and_pandas_are_an_index(from_text, separator, corner):
    rows = [[str(7 * i), *row] for i, row in enumerate(ROWS)]
    table = from_text(text_of([corner + HEADER, *rows], separator, quoting=csv.QUOTE_ALL))
    assert table.names == [*table.row_names, *HEADER] and cells_of(table) == rows


def test_an_unnamed_first_column_of_measurements_is_no_index(from_text):
    assert not from_text(text_of([["", *HEADER[2:]], *(row[1:] for row in ROWS)])).row_names


@pytest.mark.parametrize(
    ("position", "extra", "reason"),
    [
        (0, [[None, "m", "cm", None, None]], "a second header"),
        (0, [[None, "(m)", None, None, None]], "a second header"),
        (0, [["Plot?", "How tall?", "How wide?", "Which soil?", "Which tree?"]], "a second header"),
        (0, [["text", "float", "int", "text", "text"], [None, "m", "m2", "-", None]], "second"),
        (9, [HEADER], "repeating the header"),
        (9, [["# measured again"]], "a note"),
        (20, [["Source: the forest survey"], ["(20 rows)"]], "notes"),
        (20, [[], ["Confidential"], ["Rows:", "20"]], "notes"),
    ],
)
def test_rows_that_are_no_records_are_skipped_aloud(from_rows, position, extra, reason):
    rows = [["Trees"], [], HEADER, *ROWS[:position], *extra, *ROWS[position:]]
    with pytest.warns(UserWarning, match=f"trees.*Skipped row.* {reason}"):
        table = from_rows(rows)
    assert cells_of(table) == ROWS == [rows[number - 1] for number in table.numbers]


def test_the_questions_of_a_survey_without_numbers_are_skipped(from_rows):
    answers = [[row[0], "agree", "no", *row[3:]] for row in ROWS]
    with pytest.warns(UserWarning, match="row 2 as a second header"):
        table = from_rows([HEADER, ["Id", "Is it tall?", "Is it old?", "Soil", "Tree"], *answers])
    assert cells_of(table) == answers


@pytest.mark.parametrize("position", [0, 9, 20])
@pytest.mark.parametrize(
    "row",
    [
        ["P99", None, None, None, None],
        ["#99", None, None, None, None],
        ["P99", "n/a", "missing", "peat", "ash"],
        ["P99", "tall", "33", "clay", None],
        ["Max", "12.5", "33", None, None],
        [None, None, None, "dry sand", None],
        [None, None, None, None, "ash"],
    ],
    ids=count(),
)
def test_an_unusual_record_is_kept(from_rows, position, row):
    rows = [*ROWS[:position], row, *ROWS[position:]]
    assert cells_of(from_rows([HEADER, *rows])) == rows


def test_rare_levels_are_no_heading_and_no_total(from_rows):
    rows = [
        [row[0], "tall", "wide", ["subtotal", "clay"][i % 2], row[4]] for i, row in enumerate(ROWS)
    ]
    rows.insert(0, ["P99", "very tall", "very wide", None, None])
    assert cells_of(from_rows([HEADER, *rows])) == rows


def test_a_text_without_its_other_cells_is_kept(from_text):
    rows = [[f"a tall tree, number {i}", str(i), "oak"] for i in range(9)]
    rows.append(["the last of them", None, None])
    assert cells_of(from_text(text_of([["note", "age", "tree"], *rows]))) == rows


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ([["TOTAL:", "1", "2", None, None], [], ["Source: survey"]], "Row 22.*sum up"),
        ([["Average", "24.25", "32.85", None, None]], "sum up"),
        ([[None, "485", "657", None, None]], "sum up"),
        ([[None, "$485.00", "657", None, None]], "sum up"),
        ([[None, "1", "2", None, "Total"]], "sum up"),
        ([["North Total", "485", None, None, None], *ROWS], "Row 22.*sum up"),
        ([HEADER[::-1], *ROWS], "Row 22 repeats the header in another order"),
        ([[], ["site", "rain", "sun", "wind", "frost"], ["A", *"1234"]], "Row 23.*another table"),
    ],
)
def test_rows_that_would_be_misread_are_refused_by_number(from_rows, extra, cause):
    with pytest.raises(ValueError, match=cause):
        from_rows([HEADER, *ROWS, *extra])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("\n\n", "no table"),
        ("a,tree\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("The tree survey\na;trees\n1;2\n", "Did you mean 'trees'"),
        ("a,a,tree\n1,2,3\n", "Several columns are named 'a'"),
        ("a,b,tree\n\n1,2,x\n1,2\n3,4,y\n", "row 4 has 2: '1,2'"),
        ("a,b,tree\n1,2,oak\n3,4,elm\n5,oak\n6,elm\n", "row 4 has 2"),
        (CLEAN + "P20,4", "row 22 has 2"),
        ("n,a,tree\n1,4,5,oak\n2,3,5,elm\n", "row 2 has 4"),
        ("a    b    tree\n1.5  2.5  oak\n1.5       elm\n", "row 3 has 2"),
    ],
    ids=count(),
)
def test_a_broken_file_is_refused_with_the_cause(from_text, text, cause):
    with pytest.raises(ValueError, match=cause):
        from_text(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for(from_text, tmp_path, encoding):
    assert from_text("café,tree\n1,oak\n", encoding=encoding).names == ["café", "tree"]
    with pytest.raises(ValueError, match="--encoding"):
        read_table(tmp_path / "trees.csv", ["tree"])


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("export/trees.csv", content)
        archive.writestr("__MACOSX/export/._trees.csv", b"\0")
    return file.getvalue()


COMPRESSIONS = {
    "csv.GZ": gzip.compress,
    "csv.bz2": bz2.compress,
    "csv.xz": lzma.compress,
    "csv.zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_a_compressed_file_is_read_and_a_cut_one_refused(tmp_path, suffix):
    (path := tmp_path / f"trees.{suffix}").write_bytes(COMPRESSIONS[suffix](CLEAN.encode()))
    assert cells_of(read_table(path, ["tree"])) == ROWS and table_name(path) == "trees"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"Cannot read .*trees"):
        read_table(path, ["tree"])


def test_a_workbook_is_searched_for_the_table(book):
    add_sheet(book, [["Nothing here"]], "about")
    for name in ("old", "new", "draft"):
        sheet = add_sheet(book, [[], [None, "Title"], [None, "n", "tree"], [None, 1, name]], name)
    sheet.hide()
    with pytest.raises(ValueError, match="sheets 'old', 'new' could all be meant"):
        from_book(book)
    table = from_book(book, sheet="draft")
    assert table.cells.rows() == [(1, "draft")] and table.numbers.tolist() == [4]


def test_a_merged_cell_belongs_to_each_of_its_rows(book):
    sheet = add_sheet(
        book, [[], [None, "height", "girth"], [None, 1, 2], [None, 3, 4], ["elm", 5, 6]]
    )
    for cells, value in {"A1:A2": "tree", "B1:C1": "Size", "A3:A4": "oak"}.items():
        sheet.merge_range(cells, value)
    table = from_book(book)
    assert table.names == ["tree", "height", "girth"] and table.numbers.tolist() == [3, 4, 5]
    assert table.cells.rows() == [("oak", 1, 2), ("oak", 3, 4), ("elm", 5, 6)]


def test_a_column_takes_the_type_of_its_cells(book):
    rows = [
        ["tree", "day", "size", "mixed", "wait", "ratio"],
        [None, None, "m", None, "h", None],
        *[["oak", date(2024, 2, 1), 1, 7, None, 0.5]] * 4,
        ["elm", datetime(2024, 2, 2, 6), 2.5, "seven"],
    ]
    sheet = add_sheet(book, rows)
    sheet.write_column("E3", [time(1, 30)] * 4, book.add_format({"num_format": "h:mm"}))
    sheet.write("E7", timedelta(hours=26), book.add_format({"num_format": "[h]:mm"}))
    sheet.write_formula("F7", "=1/0", value="#DIV/0!")
    with pytest.warns(UserWarning, match="second header"):
        table = from_book(book)
    assert table.cells.rows()[-2:] == [
        ("oak", datetime(2024, 2, 1), 1.0, "7", timedelta(hours=1.5), "0.5"),
        ("elm", datetime(2024, 2, 2, 6), 2.5, "seven", timedelta(hours=26), "#DIV/0!"),
    ]
    assert table.originals == {"mixed": {"7": 7}, "ratio": {"0.5": 0.5}}


def test_formulas_without_results_are_refused(book):
    add_sheet(book, [["a", "b", "tree"], [1, 2, "oak"]], "values")
    add_sheet(book, [["a", "b", "tree"], [1, "=A2*2", "oak"]], "formulas")
    assert from_book(book, sheet="values").cells.rows() == [(1, 2, "oak")]
    with pytest.raises(ValueError, match="B2, have never been calculated"):
        from_book(book, sheet="formulas")
