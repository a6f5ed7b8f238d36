"""A file's label column. It is read by the same rules as labels in Python."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ssl_ppl.core.arrays import HostArray
from ssl_ppl.core.labels.classes import find_classes, known_class_numbers
from ssl_ppl.core.labels.reading import read_labels
from ssl_ppl.core.labels.spellings import Counts, label_key


class FileLabels(NamedTuple):
    y: HostArray  #: None where a row is unlabelled
    classes: HostArray
    counts: dict[Hashable, int]


def read_label_cells(
    cells: pl.Series, classes: Sequence[str] = (), markers: Sequence[str] = ()
) -> FileLabels:
    """Read the labels. A class becomes a number only if that is written as its text was."""
    cells = _plain(cells)
    counts = dict(cells.alias("label").value_counts().rows())
    _require_closed_quotes(counts)
    unlabeled = _unlabeled(markers, counts)
    names = find_classes(counts, [name.strip() for name in classes] or None, unlabeled)
    if not classes and all(re.fullmatch(r"[+-]?\d+(\.\d+)?", str(name)) for name in names):
        names.sort(key=lambda name: float(str(name)))
    numbers = known_class_numbers(list(counts), names, unlabeled)
    codes = cells.replace_strict(pl.Series(counts.keys(), dtype=cells.dtype), numbers).to_numpy()
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(name)) for name in names):
        names = [int(str(name)) for name in names]
    found = np.array(names)
    sizes = np.bincount(codes + 1, minlength=len(names) + 1)[1:].tolist()
    y = np.array([*found.tolist(), None])[codes]
    return FileLabels(y, found, dict(zip(found.tolist(), sizes, strict=True)))


def _plain(cells: pl.Series) -> pl.Series:
    """Keep whole numbers, floats and truth values, and turn anything else into trimmed text."""
    if cells.dtype.is_nested():
        labels = read_labels(cells)
        return pl.Series([*labels.classes.tolist(), None]).gather(labels.codes)
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        return cells
    if cells.dtype.is_float():
        return cells.cast(pl.String).cast(pl.Float64).fill_nan(None)
    return cells.cast(pl.String).str.strip_chars()


def _unlabeled(markers: Sequence[str], counts: Counts) -> str | list[str]:
    """Translate `--unlabeled`. There `none` makes -1 a class, or with no -1 is a plain marker."""
    if not markers or list(markers) == ["auto"]:
        return "auto"
    has_minus_one = "-1" in map(label_key, counts)
    return [marker for marker in markers if not (marker == "none" and has_minus_one)]


def _require_closed_quotes(counts: Counts) -> None:
    for label in counts:
        if isinstance(label, str) and re.fullmatch('"[^"]+', label):
            raise ValueError(
                f"The quote before the label {label[1:]!r} is never closed. Delete it."
            )
