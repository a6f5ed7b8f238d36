"""The choice among the formats in which a column might be written."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl


class Reading(NamedTuple):
    values: pl.Series  #: null where a cell is blank or unread
    format: str
    unread: pl.Series  #: the cells that are neither blank nor in the format
    rival: tuple[str, str] | None = None  #: a format that fits as well, and a cell they dispute
    unit: str = ""

    @classmethod
    def complete(cls, values: pl.Series, format: str) -> "Reading":
        return cls(values, format, pl.Series(dtype=pl.String))


def best_reading(
    text: pl.Series,
    parse: Callable[[str], pl.Series],
    formats: Sequence[str],
    preferred: str | None,
) -> Reading:
    """In the `preferred` format if that fits every cell, or else in the one that fits the most.

    `parse` gives the values of `text` in one format, with null in the cells that do not fit it.
    """

    def reading(format: str) -> Reading:
        values = parse(format)
        return Reading(values, format, text.filter(values.is_null() & text.is_not_null()))

    readings = []
    if preferred:
        readings.append(reading(preferred))
        if readings[0].unread.is_empty():
            return readings[0]
    readings += [reading(format) for format in formats if format != preferred]
    best, *others = sorted(readings, key=lambda own: len(own.unread))
    for other in others:
        if len(other.unread) == len(best.unread) and best.format != preferred:
            disputed = text.filter(other.values != best.values)
            if len(disputed):
                return best._replace(rival=(other.format, disputed[0]))
    return best


def for_distinct(cells: pl.Series, value_of: Callable[[str], float | None]) -> pl.Series:
    """The value of each cell, from one call for each distinct cell."""
    distinct = cells.drop_nulls().unique()
    values = pl.Series([value_of(cell) for cell in distinct], dtype=pl.Float64)
    return spread(cells, distinct, values)


def spread(cells: pl.Series, distinct: pl.Series, values: pl.Series) -> pl.Series:
    """The `values` of the `distinct` cells, in the places of all the `cells`."""
    return values.gather(cells.cast(pl.Enum(distinct), strict=False).to_physical())
