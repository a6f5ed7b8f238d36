"""Extras that name a group for each row, such as a task or a level of a coaching variable."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ssl_ppl.core.arrays import Indices
from ssl_ppl.core.labels.markers import BLANK_WORDS
from ssl_ppl.core.rows.dataset import Dataset


def required_extra(dataset: Dataset, name: str, meaning: str) -> NDArray[Any]:
    if name not in dataset.extras:
        raise ValueError(f"This model needs extras={{{name!r}: ...}}: {meaning}.")
    values = dataset.extras[name]
    if sparse.issparse(values) or values.size != len(dataset):
        raise ValueError(
            f"extras[{name!r}] must be dense with one value a row, but it has shape {values.shape}."
        )
    return values.ravel()


def distinct_names(values: NDArray[Any]) -> list[str]:
    """The names that occur, in order, without blanks."""
    return sorted({name for name in map(_name, values) if name is not None})


def codes(values: NDArray[Any], names: list[str]) -> Indices:
    """Each value's place among `names`; -1 for a blank or a new name."""
    place: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    return np.array([place.get(_name(value), -1) for value in values], np.int32)


def _name(value: Any) -> str | None:
    """Any value as text. A column of whole numbers may turn into floats when it gains a NaN."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = str(value)
    return None if value is None or text == "NaT" or text.strip().lower() in BLANK_WORDS else text
