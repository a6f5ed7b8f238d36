"""A file's label column, which people type by hand."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ssl_ppl.core.labels import read_labels
from ssl_ppl.tables.cells import as_text, without_blanks
from ssl_ppl.tables.frames import folded


class FileLabels(NamedTuple):
    y: NDArray[Any]  #: None where a row is unlabelled
    classes: NDArray[Any]
    counts: dict[Any, int]
    merged: list[list[str]]  #: spellings that were taken as one class, the chosen one first


def read_label_cells(
    cells: pl.Series, classes: Sequence[str] = (), unlabeled: str | None = "auto"
) -> FileLabels:
    """Spellings that differ in case or spacing are one class: the declared, or else commonest."""
    text = as_text(cells).alias("label")
    declared = [name.strip() for name in classes]
    found = text.drop_nulls().value_counts().sort("count", "label", descending=True)["label"]
    filled = set(map(folded, [*declared, *without_blanks(found).drop_nulls()]))
    spellings: dict[str, list[str]] = defaultdict(list)
    for spelling in dict.fromkeys([*declared, *found]):
        if folded(spelling) in filled:
            spellings[folded(spelling)].append(spelling)
    if unlabeled not in (None, "auto"):
        spellings.pop(folded(unlabeled), None)

    chosen = {s: s if s in declared else own[0] for own in spellings.values() for s in own}
    convert = _number if all(_number(name) is not None for name in chosen) else str
    values = np.array([*(convert(name) for name in chosen.values()), None])
    rows = text.replace_strict(list(chosen), range(len(chosen)), default=len(chosen))
    marker = "auto" if unlabeled == "auto" else None
    present = values if (rows == len(chosen)).any() else values[:-1]
    labels = read_labels(present, [*map(convert, declared)] or None, marker)
    codes = labels.codes[rows.to_numpy()]
    names = labels.classes.tolist()
    counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:].tolist()
    merged = [own for own in spellings.values() if any(chosen[s] != s for s in own)]
    y = np.array([*names, None])[codes]
    return FileLabels(y, labels.classes, dict(zip(names, counts, strict=True)), merged)


def _number(text: str) -> float | None:
    """Only if the number is written back alike, so that "007" and "1.10" stay text."""
    for convert in (int, float):
        try:
            return number if str(number := convert(text)) == text.removeprefix("+") else None
        except ValueError:
            continue
    return None
