"""Soft labels: for each row, the likelihood of each class."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ssl_ppl.core.arrays import ClassesLike, Floats, HostArray, LabelsLike
from ssl_ppl.core.labels.classes import class_numbers, declared_classes


def read_soft(y: LabelsLike, classes: ClassesLike) -> tuple[Floats, HostArray]:
    """Return the likelihoods, which are zeros in an unlabelled row, and each column's class."""
    soft, names = _as_floats(y), _column_names(y)
    if classes is None:
        classes = np.arange(soft.shape[1]) if names is None else names
    classes = declared_classes(classes)
    if names is None and len(classes) != soft.shape[1]:
        raise ValueError(f"y has {soft.shape[1]} columns, but classes= names {len(classes)}.")
    if names is not None:
        soft = soft @ np.eye(len(classes))[_positions(names, classes)]
    # A flat likelihood says nothing of the class. Rounding may leave it as 0.33, 0.33, 0.34.
    is_flat = np.ptp(soft, axis=1) <= 0.035 * soft.mean(1)
    blank = np.isnan(soft).all(1) | is_flat
    if not ((soft[~blank] >= 0).all() and np.allclose(soft[~blank].sum(1), 1, atol=0.02)):
        raise ValueError(
            "Each row of soft labels must hold probabilities that sum to one, or be all NaN where "
            "the row is unlabelled. A row belongs to one class, so it cannot take several labels."
        )
    return np.where(blank[:, None], 0, soft), classes


def _as_floats(y: Any) -> Floats:
    try:
        if hasattr(y, "iloc"):
            return y.to_numpy(float, na_value=np.nan)
        return np.ma.filled(np.ma.asarray(y, dtype=float), np.nan)
    except TypeError, ValueError:
        raise ValueError(
            "y has several labels a row. Give one label a row, or a matrix of probabilities with "
            "one column a class."
        ) from None


def _column_names(y: LabelsLike) -> list[Hashable] | None:
    """Return the names of the columns, or None if `y` is no frame or they are mere numbers."""
    names = list(getattr(y, "columns", ()))
    is_numbered = all(name in (i, f"column_{i}") for i, name in enumerate(names))
    return None if is_numbered else names


def _positions(names: list[Hashable], classes: HostArray) -> list[int]:
    """Find each column's class by its name, which may have a prefix, as in `p_cat` and `p_dog`."""
    for own in (names, [str(name).partition("_")[2] for name in names]):
        positions = class_numbers(own, list(classes), None)
        if len(set(positions) - {-1, len(classes)}) == len(names):
            return positions
    raise ValueError(
        f"The columns of y are {names}, but the classes are {classes.tolist()}. Name each column "
        "after its class, or pass an array in the order of the classes."
    )
