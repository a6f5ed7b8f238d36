"""Extras that name a group for each row, such as a task or a level of a coaching variable."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import HostArray, Indices
from ssl_ppl.core.labels.markers import BLANK_WORDS
from ssl_ppl.core.rows.dataset import Dataset


def required_extra(dataset: Dataset, name: str, meaning: str) -> HostArray:
    """Read the extra `name` as one value a row. If it is absent, the error gives its `meaning`."""
    if name not in dataset.extras:
        raise ValueError(f"This model needs extras={{{name!r}: ...}}: {meaning}.")
    values = dataset.extras[name]
    if sparse.issparse(values) or values.size != len(dataset):
        raise ValueError(
            f"extras[{name!r}] must be dense with one value a row, but it has shape {values.shape}."
        )
    return values.ravel()


def distinct_names(values: HostArray) -> list[str]:
    """List the names that occur, sorted and without blanks."""
    return sorted({name for name in map(_name, values) if name is not None})


def codes(values: HostArray, names: list[str]) -> Indices:
    """Find each value's place among `names`, or -1 for a blank or a new name."""
    place: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    return np.array([place.get(_name(value), -1) for value in values], np.int32)


def _name(value: object) -> str | None:
    """A value as text, or None for a blank. 3.0 is "3", since a NaN turns a column into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = str(value)
    return None if value is None or text == "NaT" or text.strip().lower() in BLANK_WORDS else text
