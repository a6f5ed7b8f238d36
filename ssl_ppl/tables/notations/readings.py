"""Choose among the formats in which a column might be written, and notice when two fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl


class Reading(NamedTuple):
    """The numbers that a column of text gives in one format."""

    values: pl.Series  #: null where a cell is blank or unread
    format: str
    unread: pl.Series  #: the cells that are neither blank nor in the format
    alternative: tuple[str, str] | None = None  #: another format that fits, and a cell it changes
    unit: str = ""

    @classmethod
    def complete(cls, values: pl.Series, format: str) -> Reading:
        return cls(values, format, pl.Series(dtype=pl.String))


def best_reading(
    text: pl.Series,
    parse: Callable[[str], pl.Series],
    formats: Sequence[str],
    preferred: str | None,
) -> Reading:
    """Read `text` in the `preferred` format if that fits every cell, or else in the best one.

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
                return best._replace(alternative=(other.format, disputed[0]))
    return best


def map_distinct(cells: pl.Series, value_of: Callable[[str], float | None]) -> pl.Series:
    """Apply `value_of` to the cells, calling it once for each distinct one."""
    distinct = cells.drop_nulls().unique()
    values = pl.Series([value_of(cell) for cell in distinct], dtype=pl.Float64)
    return per_cell(cells, distinct, values)


def per_cell(cells: pl.Series, distinct: pl.Series, values: pl.Series) -> pl.Series:
    """Give each of the `cells` its own among the `values` of the `distinct` cells."""
    return values.gather(cells.cast(pl.Enum(distinct), strict=False).to_physical())
