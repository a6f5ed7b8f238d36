"""From labels as users write them to class numbers, with -1 for unlabelled rows."""

import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BLANK_WORDS = frozenset({"", "?", "na", "n/a", "nan", "<na>"})


class Labels(NamedTuple):
    codes: NDArray[np.int32]
    classes: NDArray[Any]
    soft: NDArray[np.float64] | None = None


def read_labels(y: Any, classes: Any = None, unlabeled: Any = "auto") -> Labels:
    """Read one label a row, or a matrix of soft labels with one column a class.

    Blanks (None, NaN, `pd.NA`, "", "NA", "?") mark unlabelled rows, and so does `unlabeled`.
    Its default means -1, wherever -1 cannot be mistaken for a class.
    """
    values = _as_array(y)
    if values.ndim == 2 and values.shape[1] > 1:
        return _read_soft(values.astype(float), classes)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y must hold one label a row, but its shape is {values.shape}.")
    values = values.reshape(-1)

    distinct = _distinct(values)
    declared = None if classes is None else _declared(classes)
    found = _class_values(distinct, declared, unlabeled)
    names = _sorted_classes(found, values.dtype) if declared is None else declared
    number = {name: code for code, name in enumerate(names.tolist())}
    if unknown := [value for value in found if value not in number]:
        raise ValueError(f"The labels {unknown} are not among the classes {names.tolist()}.")
    return Labels(_encode(values, {value: number[value] for value in found}), names)


def read_targets(y: Any, unlabeled: Any = "auto") -> NDArray[np.float64]:
    """Real targets, with NaN for blanks and for `unlabeled`. By default -1 is a target."""
    values = _as_array(y)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y must hold one target a row, but its shape is {values.shape}.")
    values = values.reshape(-1)
    if values.dtype.kind in "OUS":
        values = np.array([np.nan if _is_blank(v) else v for v in values.tolist()], object)
    try:
        target = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Targets must be numbers, with NaN where unknown: {error}.") from None
    if np.isinf(target).any():
        raise ValueError(
            f"y holds infinity in row {np.isinf(target).argmax()}. Use NaN if unknown."
        )
    marks = isinstance(unlabeled, numbers.Real)
    return np.where(target == unlabeled, np.nan, target) if marks else target


def distinct_labels(y: Any) -> list[Any]:
    """The values of `y`, blanks included. Soft labels have none."""
    values = _as_array(y)
    return _distinct(values.ravel()) if values.size == len(values) else []


def _as_array(y: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    elif hasattr(y, "dtype") and not isinstance(y.dtype, np.dtype) and hasattr(y, "to_list"):
        y = y.to_list()  # As an array, a nullable column of integers would turn into floats.
    return np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)


def _distinct(values: NDArray[Any]) -> list[Any]:
    if values.dtype == object:
        return list(dict.fromkeys(values.tolist()))
    return np.unique(values).tolist()


def _encode(values: NDArray[Any], number: dict[Any, int]) -> NDArray[np.int32]:
    if values.dtype == object:
        return np.fromiter((number.get(value, -1) for value in values), np.int32, len(values))
    codes = np.full(len(values), -1, np.int32)
    for value, code in number.items():
        codes[values == value] = code
    return codes


def _declared(classes: Any) -> NDArray[Any]:
    names = np.asarray(classes)
    if names.ndim != 1 or len(set(names.tolist())) != len(names):
        raise ValueError(f"classes= must list each class once, but it is {classes!r}.")
    return names


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in BLANK_WORDS
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def _reads_as(value: Any, number: int) -> bool:
    try:
        return not isinstance(value, bool) and float(value) == number
    except (TypeError, ValueError):
        return False


def _class_values(distinct: list[Any], declared: NDArray[Any] | None, unlabeled: Any) -> list[Any]:
    """Those of the distinct values that name a class."""
    protected = set() if declared is None else set(declared.tolist())
    filled = [value for value in distinct if value in protected or not _is_blank(value)]
    if not (isinstance(unlabeled, str) and unlabeled == "auto"):
        if _reads_as(unlabeled, -1):
            return [value for value in filled if not _reads_as(value, -1)]
        return [value for value in filled if _is_blank(unlabeled) or value != unlabeled]

    others = [value for value in filled if value in protected or not _reads_as(value, -1)]
    if declared is not None or len(others) in (0, len(filled)):
        return others
    has_blanks = len(filled) < len(distinct)
    plus_or_minus_one = len(others) == 1 and _reads_as(others[0], 1)
    if has_blanks != plus_or_minus_one:
        situation = "blanks as well as -1" if has_blanks else "only -1 and 1"
        raise ValueError(
            f"The labels are ambiguous: they hold {situation}, so -1 may or may not be a class. "
            "Pass unlabeled=-1 if it marks unlabelled rows, or unlabeled=None if it is a class."
        )
    return filled if plus_or_minus_one else others


def _sorted_classes(found: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if any(isinstance(value, numbers.Real) and not float(value).is_integer() for value in found):
        raise ValueError(
            "Unknown label type: continuous. Class labels must be whole numbers or text; "
            "soft labels go in a matrix with one column a class. For real targets, use "
            "SemiSupervisedRegressor, or fit with task='regression'."
        )
    try:
        ordered = sorted(found)
    except TypeError:
        raise ValueError(f"The labels mix text and numbers: {found}. Use one kind.") from None
    return np.array(ordered, dtype=None if dtype.kind == "O" else dtype)


def _read_soft(soft: NDArray[np.float64], classes: Any) -> Labels:
    names = np.arange(soft.shape[1]) if classes is None else _declared(classes)
    if len(names) != soft.shape[1]:
        raise ValueError(f"y has {soft.shape[1]} columns, but classes= names {len(names)}.")
    blank = np.isnan(soft).all(1) | (soft == 0).all(1)
    if not ((soft[~blank] >= 0).all() and np.allclose(soft[~blank].sum(1), 1, atol=0.02)):
        raise ValueError(
            "Each row of soft labels must hold probabilities that sum to one, "
            "or be all NaN where the row is unlabelled."
        )
    soft = np.where(blank[:, None], 0, soft)
    return Labels(np.where(blank, -1, soft.argmax(1)).astype(np.int32), names, soft)
