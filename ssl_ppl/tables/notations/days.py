"""Read the day in a date.

A day such as 01/02/24 needs a format, which only the whole column can tell. A "plain" day needs
none, because a word or a leading year shows the order of its parts.
"""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from functools import cache

import polars as pl

_LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "pl", "tr", "ru", "id")
_RUN_TOGETHER = ("%d%m%Y", "%m%d%Y")
_USUAL = [
    *("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    *("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
    *("%d.%m.%Y", "%d.%m.%y", *_RUN_TOGETHER),
]


def possible_formats(days: pl.Series) -> list[str]:
    """List the formats that some days are in. Rare orders count only if the numbers hint so."""
    probe = days.filter(days.str.contains("^[0-9][0-9]?[-/. ]|^[0-9]{7,8}$")).head(1000)
    if probe.is_empty():
        return []
    parts = probe.str.extract_groups(r"^(\d+)\D(\d+)\D(\d+)$").struct.unnest()
    first, second, last = parts.cast(pl.Int32, strict=False)
    rare = ["%m.%d.%Y", "%m.%d.%y"] if (second > 12).any() else []
    if probe.str.contains(r"^\d+ \d+ \d+$").any():  # These formats also match without spaces.
        rare += ["%d %m %Y", "%m %d %Y"]
    if last.n_unique() > max(12, 2 * first.n_unique()):
        rare += [f"%y{s}%m{s}%d" for s in "/-."]
    return [format for format in (*_USUAL, *rare) if in_format(probe, format).count()]


def format_without_year(days: pl.Series) -> str | None:
    """Find the format of distinct `days` such as "25-Sep", if none of them has a year."""
    if not 0 < len(days) <= 366:
        return None
    # "Sep 25" is a month and its year, unless the numbers run through the days of a month.
    numbers = days.str.extract("([0-9]{1,2})$").cast(pl.Int32)
    are_days = numbers.n_unique() > 12 and (numbers >= 28).any()
    formats = ["%d-%B", "%d %B", *(["%B %d"] if are_days else [])]
    return next((own for own in formats if not in_format(days, own).has_nulls()), None)


def in_format(days: pl.Series, format: str) -> pl.Series:
    """Return the start of each day in seconds since 1970, or null if it is not in that format."""
    if not re.search("%[YyCGgDFvxc+s]", format):  # Without a year, any leap year will do.
        days, format = days + " 2000", f"{format} %Y"
    first, last = 100, 9999  # %Y also reads a year of one or two digits, which belongs to %y.
    if format in _RUN_TOGETHER:  # As numbers, these lose a leading zero.
        days, first, last = days.str.zfill(8), 1900, 2100
    dates = days.str.to_date(format, strict=False)
    is_read = dates.dt.year().is_between(first, last).fill_null(False)
    return dates.dt.epoch("s").cast(pl.Float64).set(~is_read, None)


def plain_day(day: str) -> float | None:
    """Return the start of a plain day in seconds since 1970, or None if it is not one."""
    with suppress(ValueError, OverflowError):
        if len(day) <= 60 and (found := _period(day) or _spelled(day)):
            return (found - date(1970, 1, 1)).total_seconds()
    return None


def _period(day: str) -> date | None:
    """Read a quarter, a week or a month as its first day, or a date that starts with its year."""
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
    """Read a date that has a year and the name of its month, with dateutil."""
    if not re.search(r"[^\W\d]{3}", day) or not 1 <= len(numbers := re.findall(r"\d+", day)) <= 3:
        return None
    from dateutil import parser

    words = [_months().get(word) for word in re.findall(r"[^\W\d]{3,}", day.lower())]
    unknown = words.count(None)  # A weekday may be one such word.
    is_span = len(words) > 1 and not unknown and "-" in day  # as in "Jan 1 - Feb 28"
    months = [word for word in words if word is not None]
    if not months or len(words) > 2 or (unknown and len(numbers) < 2) or is_span:
        return None
    if len(numbers) == 1 and len(numbers[0]) == 2 and not day[0].isdigit():
        return datetime.strptime(f"{months[-1]} {numbers[0]}", "%m %y").date()  # as in "Jan-24"
    english = f"{parser.parserinfo.MONTHS[months[-1] - 1][0]} {' '.join(numbers)}"
    found = parser.parse(english, default=datetime(1, 1, 1))
    return None if found.year == 1 else found.date()


@cache
def _months() -> dict[str, int]:
    """Map each name of a month, long or short, on which the languages agree to its number."""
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
