"""The check of every option and field that counts something."""

import math
import numbers
from typing import Any


def require_counts(minimum: int = 1, **options: Any) -> None:
    for name, value in options.items():
        if not isinstance(value, numbers.Integral) or int(value) < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_at_least(minimum: float, **fields: Any) -> None:
    for name, value in fields.items():
        if not (isinstance(value, numbers.Real) and minimum <= float(value) < math.inf):
            raise ValueError(f"{name} must be a number of at least {minimum:g}, not {value!r}.")
