import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssl_ppl.app.splitting import LabeledKFold
from ssl_ppl.core.labels.reading import codes_among, read_labels
from ssl_ppl.tables.files.label_column import read_label_cells

pytestmark = pytest.mark.filterwarnings("ignore:The label .* is taken to mark")

BLANKS = [None, np.nan, pd.NA, "", " ", "NA", "?"]


@pytest.mark.parametrize("marker", [-1, "-1", *BLANKS], ids=repr)
@pytest.mark.parametrize("names", [[3, 7], ["cat", "dog"], [False, True]], ids=str)
@pytest.mark.parametrize(
    "container", [list, lambda y: np.array(y, object), lambda y: pd.Series(y, dtype=object)]
)
def test_unknown_labels_are_never_a_class(marker, names, container):
    labels = read_labels(container([names[1], marker, names[0], marker]))
    assert labels.codes.tolist() == [1, -1, 0, -1]
    assert labels.classes.tolist() == names and type(labels.classes.tolist()[0]) is type(names[0])


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (np.array([7, -1, 3], np.int8), "i"),
        (np.array([7, np.nan, 3]), "f"),
        (np.array(["b", np.nan, "a"]), "U"),
        (pd.Series([7, None, 3], dtype="Int64"), "i"),
        (pd.Series(["b", None, "a"], dtype="category"), "U"),
        (pd.Series(["b", None, "a"], dtype="string"), "U"),
        (pd.DataFrame({"label": [7, -1, 3]}), "i"),
        (np.ma.masked_equal([7, 0, 3], 0), "i"),
    ],
)
def test_typed_containers_keep_their_type(y, kind):
    labels = read_labels(y)
    assert labels.codes.tolist() == [1, -1, 0] and labels.classes.dtype.kind == kind


def test_minus_one_and_one_with_blanks_are_two_classes():
    assert read_labels([-1, None, 1]).classes.tolist() == [-1, 1]


@pytest.mark.parametrize("y", [[-1, 1, 1], [-1, None, 0, 1], [-1, 1, *[0] * 9]])
def test_ambiguous_labels_are_refused_until_settled(y):
    with pytest.raises(ValueError, match=r"ambiguous.*unlabeled="):
        read_labels(y)
    assert -1 in read_labels(y, unlabeled=None).classes
    assert -1 not in read_labels(y, unlabeled=-1).classes


def test_declared_classes_set_the_order_and_may_look_blank():
    labels = read_labels(["EU", "NA", "?"], classes=["NA", "EU", "AS"])
    assert labels.codes.tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0.5, 1.5], {}, "continuous"),
        ([1, "a"], {}, "mix text and numbers"),
        (["a", "b"], {"classes": ["a", "c"]}, "not among the classes"),
        ([[0.5, 0.9], [1, 0]], {}, "sum to one"),
        ([[0.5, np.nan], [1, 0]], {}, "all NaN"),
    ],
)
def test_bad_labels_are_refused_by_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, **options)


@given(st.lists(st.sampled_from(["a", "b", "cat", None, np.nan, pd.NA, "", "?"]), min_size=1))
def test_labels_survive_the_round_trip(y):
    codes, classes, _ = read_labels(y)
    known = [value for value in y if isinstance(value, str) and value in ("a", "b", "cat")]
    assert classes[codes[codes >= 0]].tolist() == known


def column(sizes):
    return [label for label, size in sizes.items() for _ in range(size)]


def in_python(y, **options):
    """The rows of each class. Reading again with the classes that were found must agree."""
    codes, classes, _ = read_labels(y, **options)
    again = read_labels(y, classes, options.get("unlabeled", "auto"))
    np.testing.assert_array_equal(again.codes, codes)
    return {name: int((codes == k).sum()) for k, name in enumerate(classes.tolist())}


def in_a_file(y, classes=(), unlabeled="auto"):
    markers = unlabeled if isinstance(unlabeled, list) else [unlabeled or "none"]
    return read_label_cells(pl.Series(y), classes, markers).counts


@pytest.fixture(params=[in_python, in_a_file])
def counted(request):
    return request.param


@pytest.mark.parametrize(
    "marker",
    ["--", "\N{EM DASH}", ".", "Unlabelled", "<NO_LABEL>", "__", "TBD", "null", "#REF!", "???"],
)
def test_a_usual_marker_needs_no_option(counted, marker):
    assert counted(column({"oak": 4, "elm": 3, marker: 50})) == {"elm": 3, "oak": 4}


@pytest.mark.parametrize("mark", ["\0", "\N{ZERO WIDTH SPACE}"], ids=repr)
def test_an_invisible_character_makes_no_class(counted, mark):
    with pytest.warns(UserWarning, match="one class"):
        assert counted(column({"oak": 4, f"oak{mark}": 1, "elm": 3})) == {"elm": 3, "oak": 5}


def test_a_doubtful_word_of_the_size_of_a_class_is_one(counted):
    sizes = {"Unknown": 20, "elm": 18, "oak": 25}
    with pytest.warns(UserWarning, match="unlabeled='Unknown'"):
        assert counted(column(sizes)) == sizes


@pytest.mark.parametrize(
    "word", ["UNKNOWN", "not_sure", "To be reviewed", "None", "pending", "x", "999", "0"]
)
def test_a_word_that_fills_most_rows_is_asked_about(counted, word):
    y = column({"oak": 4, "elm": 3, word: 50})
    with pytest.raises(ValueError, match=f"ambiguous.*unlabeled='{word}'"):
        counted(y)
    assert counted(y, unlabeled=word.lower()) == {"elm": 3, "oak": 4}
    assert counted(y, classes=["oak", "elm", word])[word] == 50


@pytest.mark.parametrize(
    "sizes",
    [
        {"None": 9, "mild": 3, "severe": 2, None: 50},
        {"None": 9, "mild": 8, "severe": 8},
        {"none": 90, "scratch": 10},
        {"Unknown": 4, "oak": 4, "": 50},
        {"+": 4, "-": 5, None: 50},
        {"2.1": 2, "2.10": 2, "2.0": 1},
        {"007": 2, "7": 2},
        {"Washington, DC": 2, "Washington": 2},
        {2.5: 3, 3.0: 3, None: 9},
        {True: 2, False: 1, None: 9},
    ],
    ids=str,
)
def test_classes_come_back_as_written(counted, sizes):
    with warnings.catch_warnings(action="error"):
        found = counted(column(sizes))
    assert found == {name: size for name, size in sizes.items() if name not in (None, "")}


@pytest.mark.parametrize(
    ("word", "sizes"),
    [
        ("N/A", {"yes": 5, "no": 4, None: 60}),
        ("null", {"alternative": 5, "-1": 60}),
        ("NA", {"ZA": 5, "BW": 6}),
    ],
)
def test_a_marker_that_looks_like_a_class_is_asked_about(counted, word, sizes):
    y, others = column({word: 4, **sizes}), [name for name in sizes if name not in (None, "-1")]
    with pytest.raises(ValueError, match="ambiguous"):
        counted(y)
    assert counted(y, classes=[word, *others])[word] == 4
    assert set(counted(y, unlabeled=[word, "-1"])) == set(others)


@pytest.mark.parametrize(
    ("sizes", "expected", "warning"),
    [
        ({"oak": 8, "elm": 9, "n/a": 1, None: 50}, {"oak": 8, "elm": 9}, "'n/a' is taken to mark"),
        ({"a": 3, "b": 3, "later": 60}, {"a": 3, "b": 3, "later": 60}, "91% have 'later'"),
        ({"Red  oak": 1, "red oak": 2, "red oak.": 1}, {"red oak": 4}, "one class"),
        ({"caf\u00e9": 2, "cafe\u0301": 1}, {"caf\u00e9": 3}, "one class"),
        ({"y": 5, "Y": 1}, {"y": 6}, "one class"),
        ({"AA": 3, "Aa": 4, "aa": 3}, {"AA": 3, "Aa": 4, "aa": 3}, "separate classes"),
    ],
)
def test_a_choice_among_readings_is_told(counted, sizes, expected, warning):
    with pytest.warns(UserWarning, match=warning):
        assert counted(column(sizes)) == expected


def test_beside_declared_classes_only_a_plain_placeholder_is_no_label(counted):
    assert counted(["oak", "Unknown", "--"], classes=["oak", "elm"]) == {"oak": 1, "elm": 0}
    with pytest.raises(ValueError, match=r"not among the classes.*unlabeled='none'"):
        counted(["oak", "none"], classes=["oak", "elm"])


def test_declared_classes_settle_spellings(counted):
    y = column({"Polish": 1, "polish": 3, "POLISH ": 1})
    assert counted(y, classes=["Polish", "polish"]) == {"Polish": 2, "polish": 3}
    assert counted(y, classes=["Polish", "Czech"]) == {"Polish": 5, "Czech": 0}


def test_whole_numbers_in_a_file_are_numbers_in_order():
    assert list(in_a_file(["10", "9", "-1"])) == [9, 10]
    assert list(in_a_file(["10.0", "9.0", None])) == ["9.0", "10.0"]
    assert list(in_a_file([date(2024, 5, 1), None])) == ["2024-05-01"]
    with pytest.raises(ValueError, match="continuous"):
        in_a_file([f"{i / 7:.2f}" for i in range(20)])


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_dates_are_classes(unit):
    y = np.array(["2024-05-02", "NaT", "2024-05-01"], f"datetime64[{unit}]")
    labels = read_labels(y)
    assert labels.codes.tolist() == read_labels(y, labels.classes).codes.tolist() == [1, -1, 0]
    np.testing.assert_array_equal(labels.classes, y[[2, 0]])


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(pd.Categorical(["oak", None, "elm"], ["oak", "elm", "ash", "?"])),
        pl.Series(["oak", None, "elm"], dtype=pl.Enum(["oak", "elm", "ash", "?"])),
    ],
)
def test_an_unused_level_is_named(y):
    with pytest.warns(UserWarning, match=r"levels \['ash'\]"):
        assert read_labels(y).classes.tolist() == ["elm", "oak"]


def test_a_list_of_one_label_is_that_label(counted):
    assert counted([["oak"], [], None, ["elm"], ["oak"]]) == {"elm": 1, "oak": 2}


@pytest.mark.parametrize(
    "y",
    [
        [["oak"], ["elm", "oak"], None],
        [["elm", "oak"], ["oak", "elm"]],
        ["oak", "elm", "oak; elm"],
        ["['oak']", "['elm']", "['elm', 'oak']"],
        [[1, 0, 1], [0, 1, 0]],
    ],
)
def test_several_labels_in_a_row_are_refused(counted, y):
    with pytest.raises(ValueError, match="several labels"):
        counted(y)


@pytest.mark.parametrize("flat", [[0.25] * 4, [1] * 4, [0] * 4, [np.nan] * 4])
def test_a_flat_soft_label_is_no_label(flat):
    labels = read_labels([flat, [0.2, 0.4, 0.2, 0.2]])
    assert labels.codes.tolist() == [-1, 1] and not labels.soft[0].any()
    assert read_labels([[0.33, 0.33, 0.34]]).codes.tolist() == [-1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_columns_of_soft_labels_are_matched_by_name(frame):
    cells = {"oak": [0.9, None], "elm": [0.1, None]}
    assert read_labels(frame(cells)).classes.tolist() == ["oak", "elm"]
    for y in (frame(cells), frame({f"p_{name}": own for name, own in cells.items()})):
        labels = read_labels(y, ["ash", "elm", "oak"])
        assert labels.soft.tolist() == [[0, 0.1, 0.9], [0, 0, 0]]
    with pytest.raises(ValueError, match="Name each column"):
        read_labels(frame(cells), ["ash", "elm"])
    assert read_labels(frame(np.eye(2)), ["b", "a"]).codes.tolist() == [0, 1]


def test_labels_of_another_class_get_a_code_of_their_own():
    codes = codes_among(["Oak", "ash", "-", "NA", None], np.array(["NA", "oak"]))
    assert codes.tolist() == [1, 2, -1, 0, -1]


def test_folds_hold_out_a_declared_class_that_looks_blank():
    y = column({"NA": 2, "EU": 2, None: 20})
    folds = LabeledKFold(2, classes=["NA", "EU"]).split(np.zeros(24), y)
    assert [test.tolist() for _, test in folds] == [[0, 2], [1, 3]]
