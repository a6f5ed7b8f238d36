"""The check of every option and field that counts something."""

import numbers
from typing import Any


def require_counts(minimum: int = 1, **options: Any) -> None:
    for name, value in options.items():
        if not isinstance(value, numbers.Integral) or int(value) < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
