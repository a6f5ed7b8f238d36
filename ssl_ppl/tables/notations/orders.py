"""Days that need a format, because only a whole column can tell the order of their parts."""

import re

import polars as pl

_RUN_TOGETHER = ("%d%m%Y", "%m%d%Y")
_USUAL = [
    *(
        f"{first}{s}{second}{s}{year}"
        for first, second in [("%d", "%m"), ("%m", "%d")]
        for s in "/-"
        for year in ["%Y", "%y"]
    ),
    *("%d.%m.%Y", "%d.%m.%y", *_RUN_TOGETHER),
]


def possible_formats(days: pl.Series) -> list[str]:
    """Those that some of the days are in. Rare orders count only if the numbers point to them."""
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
    """That of distinct `days` such as "25-Sep", if all of them are so."""
    if not 0 < len(days) <= 366:
        return None
    # "Sep 25" is a month and its year, unless the numbers run through the days of a month.
    numbers = days.str.extract("([0-9]{1,2})$").cast(pl.Int32)
    are_days = numbers.n_unique() > 12 and (numbers >= 28).any()
    formats = ["%d-%B", "%d %B", *(["%B %d"] if are_days else [])]
    return next((own for own in formats if not in_format(days, own).has_nulls()), None)


def in_format(days: pl.Series, format: str) -> pl.Series:
    """The start of each day in seconds since 1970, or null if it is not in that format."""
    if not re.search("%[YyCGgDFvxc+s]", format):  # Without a year, any leap year will do.
        days, format = days + " 2000", f"{format} %Y"
    first, last = 100, 9999  # %Y also reads a year of one or two digits, which belongs to %y.
    if format in _RUN_TOGETHER:  # As numbers, these lose a leading zero.
        days, first, last = days.str.zfill(8), 1900, 2100
    dates = days.str.to_date(format, strict=False)
    is_read = dates.dt.year().is_between(first, last).fill_null(False)
    return dates.dt.epoch("s").cast(pl.Float64).set(~is_read, None)
