"""Dates, with or without a time of day, as years with a fraction: 2024.5 is in early July."""

from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl

from ssl_ppl.core.arrays import Floats
from ssl_ppl.tables.notations.clocks import AFTER_THE_HOUR, CLOCKS, time_of_day, with_minutes
from ssl_ppl.tables.notations.days import (
    format_without_year,
    in_format,
    plain_day,
    possible_formats,
)
from ssl_ppl.tables.notations.numbers import filled_text, read_numbers
from ssl_ppl.tables.notations.readings import Reading, best_reading, map_distinct, per_cell

ISO, SERIAL = "%Y-%m-%d", "serial number"
_TIME = (
    rf"(?i)(?:^|T|,? at | - |,? +|[:_])(?<hour>[0-2]?[0-9]){AFTER_THE_HOUR}(?: \(.*\)$|\[.*\]$)?"
)
_WEEKDAY = r"(?i)[ ,(]*\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b[ ,.)]*"
_NAMED_ZONE = r" +([A-Z][a-z]+(?:/[A-Z][\w+-]+)+)$"
_HOUR, _SIXTY = "([01][0-9]|2[0-3])", "([0-5][0-9])"
_WHOLE_DAY = r"^([0-9]+[-/.]\w+[-/.][0-9]+)"
#: Other ways of joining a time to its day, as in 20240131T1405 or 2024-01-31_14-05-00.
_RESPELLINGS = {
    rf"^((?:19|20)[0-9]{{6}})[T_ ]?{_HOUR}{_SIXTY}{_SIXTY}?(Z?)$": "${1} ${2}:${3}:${4}${5}",
    rf"{_WHOLE_DAY}[ T_-]{_HOUR}[.-]{_SIXTY}(?:[.-]{_SIXTY})?": "${1} ${2}:${3}:${4}",
    rf"{_WHOLE_DAY}[ T]{_HOUR}$": "${1} ${2}:00",
    r"^([0-9]{4}):([0-9][0-9]):([0-9][0-9]) ": "${1}-${2}-${3} ",
    r":( |Z?$)| Uhr$": "${1}",
}

_DAY, _SERIAL_OF_1970 = 86_400, 25_569
_YEAR = 365.2425 * _DAY
#: Counts that stand for a moment: their range, the seconds in each step, and the count in 1970.
#: The first is a spreadsheet's serial number, and the others are Unix time.
_COUNTS = [
    (2200, 1e5, _DAY, _SERIAL_OF_1970),
    *((1e8 * k, 1e10 * k, 1 / k, 0) for k in (1, 1e3, 1e6, 1e9)),
]


def read_dates(
    cells: pl.Series, preferred: str | None = None, last_year: int | None = None
) -> Reading:
    """Read dates with the day in the `preferred` format if that fits all, or else in the best.

    Years of two digits lie in the century that ends with `last_year`, or else close together.
    """
    if preferred == ISO and cells.dtype == pl.String:  # The commonest timestamps are the quickest.
        stamps = cells.str.replace("T", " ", literal=True).str.to_datetime("%F %T", strict=False)
        cells = stamps if (stamps.dt.year() >= 100).sum() == cells.count() else cells
    if cells.dtype in (pl.Date, pl.Datetime):
        return Reading.complete(_years((cells.dt.epoch("us") / 1e6).round(6)), ISO)
    if preferred in (None, SERIAL) and (serials := _read_serials(cells, preferred == SERIAL)):
        return serials
    return _read_written(cells, ISO if preferred == SERIAL else preferred, last_year)


def _read_written(cells: pl.Series, preferred: str | None, last_year: int | None) -> Reading:
    text = filled_text(cells)
    days, time = _split(text)
    zones = days.clear()
    if days.str.contains(_NAMED_ZONE).any():
        days, zones = days.str.replace(_NAMED_ZONE, ""), days.str.extract(_NAMED_ZONE)
    distinct = days.drop_nulls().unique()
    has_weekday = "%a" in (preferred or "").lower()
    tidy = distinct if has_weekday else distinct.str.replace(_WEEKDAY, "")

    def parse(format: str) -> pl.Series:
        seconds = in_format(tidy, format)
        if seconds.has_nulls():
            seconds = seconds.fill_null(plain())
        seconds = _in_century(seconds, ~tidy.str.contains("[0-9]{4}"), last_year)
        return _years(_in_utc(per_cell(days, distinct, seconds) + time, zones))

    @cache
    def plain() -> pl.Series:
        seconds = in_format(tidy, ISO).fill_null(_from_numbers(tidy))
        rest = tidy.set(seconds.is_not_null(), None)
        return seconds.fill_null(map_distinct(rest, plain_day))

    formats = [ISO, *possible_formats(tidy)]
    return best_reading(text, parse, formats, preferred or format_without_year(tidy))


def _read_serials(cells: pl.Series, is_expected: bool) -> Reading | None:
    """Read a spreadsheet's serial numbers. If the fit had those, any amount is taken as one."""
    if not (is_expected or filled_text(cells).str.contains(r"^[0-9]{5}([.,][0-9]+)?$").all()):
        return None
    numbers, format, unread, _, unit = read_numbers(cells)
    if len(unread) or unit or format in CLOCKS or (numbers >= 1e7).any():
        return None
    return Reading.complete(_years((numbers - _SERIAL_OF_1970) * _DAY), SERIAL)


def as_counts(years: pl.Series, low: float, high: float) -> pl.Series | None:
    """Convert dates to serial numbers or Unix time, whichever can run from `low` to `high`."""
    for least, most, step, origin in _COUNTS:
        if least <= low and high < most:
            return ((years - 1970) * _YEAR).round(3) / step + origin
    return None


def last_year_around(years: Floats) -> int | None:
    """Return the last year of the century that has these dates in its middle."""
    if not len(years := np.floor(years[~np.isnan(years)] + 0.01)):
        return None
    middle = (years.min() + years.max()) / 2 if np.ptp(years) < 100 else np.median(years)
    return int(middle) + 50


def _in_century(seconds: pl.Series, is_short: pl.Series, last_year: int | None) -> pl.Series:
    """Give short years their century. By default it turns in the longest gap between them."""
    if not seconds.filter(is_short).count():
        return seconds
    days = pl.from_epoch(seconds.cast(pl.Int64))
    years = days.dt.year()
    if last_year is None:
        short = np.unique(years.filter(is_short).drop_nulls().to_numpy() % 100)
        gaps = np.diff(short, append=short[0] + 100)
        last_year = 2000 + int(short[gaps.argmax()] + gaps.max() // 2) % 100
    centuries = (last_year - years) // 100 * is_short
    return days.dt.offset_by((100 * centuries).cast(pl.String) + "y").dt.epoch("s").cast(pl.Float64)


def _in_utc(seconds: pl.Series, zones: pl.Series) -> pl.Series:
    """Shift the local times that name their zone, such as Europe/Berlin, to UTC."""
    for zone in zones.drop_nulls().unique():
        local = pl.from_epoch(seconds.cast(pl.Int64, strict=False))
        with suppress(pl.exceptions.PolarsError):
            there = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            shift = (there.dt.epoch("s") - local.dt.epoch("s")) * (zones == zone)
            seconds += shift.fill_null(0)
    return seconds


def _years(seconds: pl.Series) -> pl.Series:
    return 1970 + seconds / _YEAR


def _split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split each cell into its day, as it is written, and its time in seconds."""
    if text.str.contains("|".join(_RESPELLINGS)).any():
        for pattern, replacement in _RESPELLINGS.items():
            text = text.str.replace(pattern, replacement)
    text = with_minutes(text)
    times = text.str.extract(_TIME, 0)
    distinct = times.drop_nulls().unique()
    parts = distinct.str.extract_groups(_TIME).struct.unnest()
    seconds = per_cell(times, distinct, parts.select(time_of_day()).to_series())
    return text.str.replace(_TIME, " ").str.strip_chars(), seconds.fill_null(0)


def _from_numbers(days: pl.Series) -> pl.Series:
    """Read 20240131, 202401 or 2024, or else one of the `_COUNTS`, as seconds since 1970."""
    digits = days.str.extract(r"^((?:1[5-9]|2[01])[0-9]{2}(?:[0-9]{2}){0,2})(?:\.0+)?$")
    seconds = in_format((digits + "0101").str.head(8), "%Y%m%d")
    numbers = days.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    for least, most, step, origin in _COUNTS:
        is_other = ~numbers.is_between(least, most, closed="left").fill_null(False)
        seconds = seconds.fill_null(((numbers - origin) * step).set(is_other, None))
    return seconds
