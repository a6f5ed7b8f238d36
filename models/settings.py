"""Checks of a model's fields."""

import numbers
from typing import Any


def require_positive(**counts: Any) -> None:
    for name, value in counts.items():
        if not isinstance(value, numbers.Integral) or int(value) < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
