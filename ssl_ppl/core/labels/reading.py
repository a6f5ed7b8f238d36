"""Read the argument `y` as class numbers, with -1 for unlabelled rows, or as real targets.

The classes are found once, from the distinct labels and their counts. Given those classes, every
later reading of the same labels agrees with the first.
"""

import numbers
import warnings
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssl_ppl.core.arrays import ClassesLike, Floats, HostArray, Indices, LabelsLike
from ssl_ppl.core.labels.classes import (
    class_numbers,
    declared_classes,
    find_classes,
    known_class_numbers,
    several_labels_error,
)
from ssl_ppl.core.labels.markers import is_blank
from ssl_ppl.core.labels.soft import read_soft

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


class Labels(NamedTuple):
    codes: NDArray[np.int32]  #: each row's place in `classes`, or -1 if it is unlabelled
    classes: HostArray
    soft: Floats | None = None  #: [row, class], if the labels were given as likelihoods


def read_labels(y: LabelsLike, classes: ClassesLike = None, unlabeled: object = "auto") -> Labels:
    """Read one label a row, or a matrix of soft labels with one column a class.

    Blanks (None, NaN, `pd.NA`, "", "NA", "?") mark unlabelled rows, and so do the values in
    `unlabeled`. Its default means -1, dashes and the like, wherever they cannot be a class.
    """
    values = _as_array(y)
    if _is_soft(values):
        soft, names = read_soft(y, classes)
        return Labels(np.where(soft.any(1), soft.argmax(1), -1).astype(np.int32), names, soft)
    counts, index = _factorised(values)
    if classes is None:
        dtype = None if values.dtype == object else values.dtype
        names = np.array(find_classes(counts, None, unlabeled), dtype)
        _warn_of_unused_levels(y, names, unlabeled)
    else:
        names = declared_classes(classes)
    codes = known_class_numbers(list(counts), _items(names), unlabeled)
    return Labels(np.array(codes, np.int32)[index], names)


def codes_among(y: LabelsLike, classes: HostArray, unlabeled: object = "auto") -> NDArray[np.int32]:
    """Return class numbers for scoring, where a label of an unseen class gets `len(classes)`."""
    values = _as_array(y)
    if _is_soft(values):
        return read_labels(y, classes).codes
    counts, index = _factorised(values)
    return np.array(class_numbers(counts, _items(classes), unlabeled), np.int32)[index]


def count_labels(y: LabelsLike) -> Counter[Hashable]:
    """Count the rows that hold each value of `y`, blanks included. Soft labels give no counts."""
    values = _as_array(y)
    return Counter() if _is_soft(values) else Counter(_factorised(values)[0])


def read_targets(y: LabelsLike, unlabeled: object = "auto") -> NDArray[np.float64]:
    """Read real targets, with NaN for blanks and for `unlabeled`. By default -1 is a target."""
    values = _one_a_row(_as_array(y), "target")
    if values.dtype.kind in "OUS":
        cells = values.tolist()
        blanks = {v for v in set(cells) if not isinstance(v, numbers.Real) and is_blank(v)}
        values = np.array([np.nan if cell in blanks else cell for cell in cells], object)
    try:
        target = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Targets must be numbers, with NaN where unknown: {error}.") from None
    if len(rows := np.flatnonzero(np.isinf(target))):
        raise ValueError(f"y holds infinity in row {rows[0]}. Use NaN if unknown.")
    marks = isinstance(unlabeled, numbers.Real)
    return np.where(target == unlabeled, np.nan, target) if marks else target


def _as_array(y: Any) -> HostArray:
    if len(getattr(y, "columns", ())) == 1:
        y = y[getattr(y, "column_names", y.columns)[0]]
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    elif hasattr(y, "to_pylist") and hasattr(y, "type"):  # an Arrow array
        y = y.to_pylist()
    elif hasattr(y, "dtype") and not isinstance(y.dtype, np.dtype) and hasattr(y, "to_list"):
        y = y.to_list()  # As an array, a nullable column of integers would turn into floats.
    return np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)


def _one_a_row(values: HostArray, noun: str) -> HostArray:
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y must hold one {noun} a row, but its shape is {values.shape}.")
    return values.reshape(-1)


def _is_soft(values: HostArray) -> bool:
    return values.ndim == 2 and values.shape[1] > 1


def _items(values: HostArray) -> list[Hashable]:
    """Return Python's own values, except for NumPy's times, which would turn into integers."""
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def _factorised(values: HostArray) -> tuple[dict[Hashable, int], Indices]:
    """Count the rows of each distinct label, and give each row's position among those labels."""
    values = _one_a_row(values, "label")
    if values.dtype != object:
        distinct, sizes = np.unique(values, return_counts=True)
        counts = dict(zip(_items(distinct), sizes.tolist(), strict=True))
        return counts, np.searchsorted(distinct, values)
    cells = values.tolist()
    if any(issubclass(kind, (*_COLLECTIONS, float, np.generic)) for kind in set(map(type, cells))):
        cells = list(map(_one_label, cells))
    counts = Counter(cells)
    position = {label: i for i, label in enumerate(counts)}
    return counts, np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))


def _one_label(cell: object) -> object:
    """Unwrap a list of one label. An empty list, and every kind of NaN, becomes None."""
    if isinstance(cell, _COLLECTIONS):
        if len(cell) > 1:
            raise several_labels_error(cell)
        cell = next(iter(cell), None)
    if isinstance(cell, np.generic):
        (cell,) = _items(np.array([cell]))
    return None if isinstance(cell, float) and cell != cell else cell


def _warn_of_unused_levels(y: LabelsLike, classes: HostArray, unlabeled: object) -> None:
    dtype = getattr(y, "dtype", None)
    is_listed = str(dtype).startswith(("category", "Enum"))
    levels = list(dtype.categories) if dtype is not None and is_listed else []
    codes = class_numbers(levels, _items(classes), unlabeled)
    if unused := [own for own, code in zip(levels, codes, strict=True) if code == len(classes)]:
        warnings.warn(
            f"No row has the levels {unused[:20]} of the dtype of y, so they are not taken as "
            "classes. To keep them, list all the classes in classes=.",
            stacklevel=2,
        )
