import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssl_ppl.core.labels import read_labels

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


@pytest.mark.parametrize("y", [[-1, 1, 1], [-1, None, 0, 1]])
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


@given(st.lists(st.sampled_from(["a", "b", "cat", *BLANKS]), min_size=1))
def test_labels_survive_the_round_trip(y):
    codes, classes, _ = read_labels(y)
    known = [value for value in y if isinstance(value, str) and value in ("a", "b", "cat")]
    assert classes[codes[codes >= 0]].tolist() == known
