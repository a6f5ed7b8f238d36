"""Dates, with or without a time of day, as years with a fraction: 2024.5 is in early July."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from functools import cache

import polars as pl

from ssl_ppl.tables.notations.clocks import AFTER_THE_HOUR, time_of_day, with_minutes
from ssl_ppl.tables.notations.formats import Reading, best_reading, for_distinct, spread
from ssl_ppl.tables.notations.numbers import filled_text

ISO = "%Y-%m-%d"
#: The formats whose order of day and month only a whole column can tell. Any other date is plain.
_ORDERS = [
    *(
        f"{first}{s}{second}{s}{year}"
        for first, second in [("%d", "%m"), ("%m", "%d")]
        for s in "/-"
        for year in ["%Y", "%y"]
    ),
    *("%d.%m.%Y", "%d.%m.%y"),
]
_TIME = rf"(?i)(?:^|T|,? at |,? +|[:_])(?<hour>[0-2]?[0-9]){AFTER_THE_HOUR}(?: \(.*\)$|\[.*\]$)?"
_WEEKDAY = r"(?i)[ ,(]*\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b[ ,.)]*"
_COMPACT_TIME = r"^((?:19|20)[0-9]{6})[T_ ]?([01][0-9]|2[0-3])([0-5][0-9])([0-5][0-9])?(Z?)$"
_LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "pl", "tr", "ru", "id")

_DAY = 86_400
_YEAR = 365.2425 * _DAY
#: Counts that stand for a moment: their range, the seconds in each step, and the count in 1970.
#: The first is a spreadsheet's serial number, and the others are Unix time.
_COUNTS = [(2200, 1e5, _DAY, 25_569), *((1e8 * k, 1e10 * k, 1 / k, 0) for k in (1, 1e3, 1e6, 1e9))]


def read_dates(cells: pl.Series, preferred: str | None = None) -> Reading:
    """In the `preferred` format of the day if that fits every cell, or else in the best one."""
    if preferred == ISO and cells.dtype == pl.String:  # The commonest timestamps are the quickest.
        stamps = cells.str.replace("T", " ", literal=True).str.to_datetime("%F %T", strict=False)
        cells = stamps if stamps.count() == cells.count() else cells
    if cells.dtype in (pl.Date, pl.Datetime):
        return Reading.complete(_years((cells.dt.epoch("us") / 1e6).round(6)), ISO)
    text = filled_text(cells)
    days, time = _split(text)
    distinct = days.drop_nulls().unique()
    has_weekday = "%a" in (preferred or "").lower()
    tidy = distinct if has_weekday else distinct.str.replace(_WEEKDAY, "")

    def parse(format: str) -> pl.Series:
        seconds = _in_format(tidy, format)
        if seconds.has_nulls():
            seconds = seconds.fill_null(plain())
        return _years(spread(days, distinct, seconds) + time)

    @cache
    def plain() -> pl.Series:
        seconds = _in_format(tidy, ISO).fill_null(_from_numbers(tidy))
        rest = tidy.set(seconds.is_not_null(), None)
        return seconds.fill_null(for_distinct(rest, _from_words))

    probe = tidy.filter(tidy.str.contains("^[0-9][0-9]?[-/.]")).head(1000)
    formats = [format for format in _ORDERS if _in_format(probe, format).count()]
    return best_reading(text, parse, [ISO, *formats], preferred)


def as_counts(years: pl.Series, low: float, high: float) -> pl.Series | None:
    """Dates as serial numbers or as Unix time, whichever has counts from `low` to `high`."""
    for least, most, step, origin in _COUNTS:
        if least <= low and high < most:
            return ((years - 1970) * _YEAR).round(3) / step + origin
    return None


def _years(seconds: pl.Series) -> pl.Series:
    return 1970 + seconds / _YEAR


def _split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The day as it is written, and the seconds to add to it."""
    if text.str.contains(_COMPACT_TIME).any():
        text = text.str.replace(_COMPACT_TIME, "${1} ${2}:${3}:${4}${5}")
        text = text.str.replace(":Z?$", "")
    text = with_minutes(text)
    times = text.str.extract(_TIME, 0)
    distinct = times.drop_nulls().unique()
    parts = distinct.str.extract_groups(_TIME).struct.unnest()
    seconds = spread(times, distinct, parts.select(time_of_day()).to_series())
    return text.str.replace(_TIME, " ").str.strip_chars(), seconds.fill_null(0)


def _in_format(days: pl.Series, format: str) -> pl.Series:
    dates = days.str.to_date(format, strict=False)
    # %Y also reads a year of one or two digits, which belongs to %y.
    is_short = (dates.dt.year() < 100).fill_null(False)
    return dates.dt.epoch("s").cast(pl.Float64).set(is_short, None)


def _from_numbers(days: pl.Series) -> pl.Series:
    """20240131, 202401 or 2024; or else one of the `_COUNTS`."""
    digits = days.str.extract(r"^((?:1[5-9]|2[01])[0-9]{2}(?:[0-9]{2}){0,2})(?:\.0+)?$")
    seconds = _in_format((digits + "0101").str.head(8), "%Y%m%d")
    numbers = days.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    for least, most, step, origin in _COUNTS:
        is_other = ~numbers.is_between(least, most, closed="left").fill_null(False)
        seconds = seconds.fill_null(((numbers - origin) * step).set(is_other, None))
    return seconds


def _from_words(day: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if len(day) <= 60 and (found := _period(day) or _spelled(day)):
            return (found - date(1970, 1, 1)).total_seconds()
    return None


def _period(day: str) -> date | None:
    """The first day of a quarter, a week or a month, or a date that starts with its year."""
    year = r"(?P<year>(?:1[5-9]|2[01])\d\d)"
    text = day.upper()
    for pattern in (
        rf"{year}[-/ ]?Q(?P<quarter>[1-4])",
        rf"Q(?P<quarter>[1-4])[-/ ]?{year}",
        rf"(?P<quarter>[1-4])Q[-/ ]?{year}",
        rf"{year}[- ]?W(?P<week>\d\d)(?:-?(?P<day>[1-7]))?",
        rf"(?P<month>\d\d?)[-/]{year}",
        rf"{year}[-/M年](?P<month>\d\d?)月?",
        rf"{year}[-/._ 年년] ?(?P<month>\d\d?)[-/._ 月월] ?(?P<day>\d\d?)[.日일]?",
    ):
        if found := re.fullmatch(pattern, text):
            parts = {name: int(number) for name, number in found.groupdict("1").items()}
            if "week" in parts:
                return date.fromisocalendar(parts["year"], parts["week"], parts["day"])
            month = 3 * parts["quarter"] - 2 if "quarter" in parts else parts["month"]
            return date(parts["year"], month, parts.get("day", 1))
    return None


def _spelled(day: str) -> date | None:
    """A date with the name of its month, as dateutil reads it. It must have a year."""
    if not re.search(r"[^\W\d]{3}", day) or not 1 <= len(numbers := re.findall(r"\d+", day)) <= 3:
        return None
    from dateutil import parser

    words = [_months().get(word) for word in re.findall(r"[^\W\d]{3,}", day.lower())]
    unknown = words.count(None)  # A weekday may be one such word.
    months = [word for word in words if word is not None]
    if not months or len(words) > 2 or (unknown and len(numbers) < 2):
        return None
    if len(numbers) == 1 and len(numbers[0]) == 2 and not day[0].isdigit():
        return datetime.strptime(f"{months[-1]} {numbers[0]}", "%m %y").date()  # as in "Jan-24"
    english = f"{parser.parserinfo.MONTHS[months[-1] - 1][0]} {' '.join(numbers)}"
    found = parser.parse(english, default=datetime(1, 1, 1))
    if found.year == 1:
        return None
    has_century = any(len(number) == 4 for number in numbers)
    # dateutil takes a missing century from today's date, which would change a saved fit with time.
    year = found.year if has_century else datetime.strptime(f"{found:%y}", "%y").year
    return found.date().replace(year=year)


@cache
def _months() -> dict[str, int]:
    """The number of each month by its names, long and short, on which the languages agree."""
    from babel.dates import get_month_names

    found = defaultdict(set, {"sept": {9}})
    for language in _LANGUAGES:
        for names in (
            get_month_names("wide", "format", language),
            get_month_names("wide", "stand-alone", language),
            get_month_names("abbreviated", "format", language),
        ):
            for number, name in names.items():
                found[name.lower().rstrip(".")].add(number)
    return {name: numbers.pop() for name, numbers in found.items() if len(numbers) == 1}
