"""Days that need no format, because a word or a leading year shows the order of their parts."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from functools import cache

_LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "pl", "tr", "ru", "id")


def plain_day(day: str) -> float | None:
    """Its start in seconds since 1970, or None if it is no such day."""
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
