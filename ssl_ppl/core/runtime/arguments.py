"""Checks of numerical options, which name the option that is wrong."""

import math
import numbers


def require_counts(minimum: int = 1, **options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, numbers.Integral) or int(value) < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_at_least(minimum: float, **fields: object) -> None:
    for name, value in fields.items():
        if not (isinstance(value, numbers.Real) and minimum <= float(value) < math.inf):
            raise ValueError(f"{name} must be a number of at least {minimum:g}, not {value!r}.")
