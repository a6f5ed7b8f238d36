"""Times of day and durations, in seconds: "14:05", "2:05 PM", "1:02:03" or "1h 30m"."""

import polars as pl

from ssl_ppl.tables.notations.readings import Reading, best_reading, per_cell

#: The two differ in what they make of "12:30".
CLOCKS = HOURS, MINUTES = "h:mm", "m:ss"

#: Hours ahead of UTC. An abbreviation that several zones share goes to the most usual one.
_ZONES = {
    **dict.fromkeys(["Z", "UTC", "GMT", "WET"], 0),
    **{"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "IST": 5.5},
    **{"SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
#: All of a time but its first number, which is to be named "hour".
AFTER_THE_HOUR = (
    r"[:h](?<minute>[0-5][0-9])(?::(?<second>[0-6][0-9]))?(?<part>[.,][0-9]+)?"
    r"(?: ?(?<half>[ap])\.?m\b\.?)?"
    rf"(?: ?(?<zone>{'|'.join(_ZONES)})\b)?"
    r"(?: ?(?<ahead>[+-][0-9][0-9]?):?(?<ahead_minutes>[0-9][0-9])?\b)?"
)
_CLOCK = rf"(?i)^(?<sign>[+-])?(?<hour>[0-9]+){AFTER_THE_HOUR}$"
_HOUR_ALONE = r"(?i)(^|[ t])([0-9][0-9]?)(?:\.([0-5][0-9]))? ?([ap]\.?m\b)"

_SPAN = r"[0-9.]+ ?(?:d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms)"
_DAYS_AND_CLOCK = r"[0-9]+ days?,? \+?[0-9]+:[0-9:.]+"
_ISO_DURATION = r"P(?:[0-9]+[DW](?:T[0-9.HMS]+)?|T[0-9.HMS]+)"
_COMPOUND = rf"(?i)^-?(?:{_SPAN}(?:,? ?{_SPAN})+|{_DAYS_AND_CLOCK}|{_ISO_DURATION})$"


def has_clocks(text: pl.Series) -> bool:
    """Whether many of the cells can only be times or durations."""
    probe = with_minutes(text.drop_nulls().head(1000))
    return (probe.str.contains(_CLOCK) | probe.str.contains(_COMPOUND)).sum() > len(probe) / 10


def read_clocks(text: pl.Series, preferred: str | None) -> Reading:
    """Read times and durations, taking "12:30" in the `preferred` way if there is one."""
    distinct = text.drop_nulls().unique()
    parts = with_minutes(distinct).str.extract_groups(_CLOCK).struct.unnest()
    in_words = _durations(distinct)

    def parse(format: str) -> pl.Series:
        sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        # A last part with decimals, as in "1:23.4", counts seconds.
        is_short = pl.all_horizontal(pl.col("second", "half", "zone", "ahead").is_null())
        is_short &= pl.col("hour").is_not_null()
        in_minutes = is_short & (pl.col("part").is_not_null() | (format == MINUTES))
        seconds = pl.when(in_minutes).then(_seconds("hour", "minute")).otherwise(time_of_day())
        return per_cell(
            text, distinct, parts.select(sign * seconds).to_series().fill_null(in_words)
        )

    return best_reading(text, parse, CLOCKS, preferred or _likely_format(parts))


def with_minutes(text: pl.Series) -> pl.Series:
    """Rewrite "3 PM" as "3:00 PM", and "3.15 PM" as "3:15 PM"."""
    if not text.str.contains(_HOUR_ALONE).any():
        return text
    return text.str.replace(_HOUR_ALONE, "${1}${2}:${3} ${4}").str.replace(": ", ":00 ")


def time_of_day() -> pl.Expr:
    """Compute the seconds since midnight in UTC from the groups of `AFTER_THE_HOUR`."""
    hour = pl.col("hour").cast(pl.Float64)
    hour = (hour % 12 + 12 * (pl.col("half").str.to_lowercase() == "p")).fill_null(hour)
    zones = {name: float(hours) for name, hours in _ZONES.items()}
    zone = pl.col("zone").str.to_uppercase().replace_strict(zones)
    sign = pl.when(pl.col("ahead").str.starts_with("-")).then(-1).otherwise(1)
    ahead = zone.fill_null(0) + _number("ahead") + sign * _number("ahead_minutes") / 60
    return 3600 * (hour - ahead) + _seconds("minute", "second")


def _number(group: str) -> pl.Expr:
    return pl.col(group).cast(pl.Float64).fill_null(0)


def _seconds(minutes: str, seconds: str) -> pl.Expr:
    part = pl.col("part").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    return 60 * _number(minutes) + _number(seconds) + part


def _likely_format(parts: pl.DataFrame) -> str | None:
    """Tell whether "45:10" is hours or minutes, by the size of cells such as "1:02:03"."""
    timed = parts.filter(pl.col("hour").is_not_null(), pl.col("half").is_null())
    short, full = (
        timed.filter(pl.col("second").is_null() == has_two)["hour"].cast(pl.Float64).to_numpy()
        for has_two in (True, False)
    )
    if not (len(short) and len(full)) or short.max() <= 2 * full.max():
        return HOURS
    return MINUTES if short.max() >= 24 else None


def _durations(text: pl.Series) -> pl.Series:
    """Read durations in words, or as ISO 8601, Python or pandas write them, in seconds."""
    is_duration = text.str.contains(rf"{_COMPOUND}|^-?{_SPAN}$|^0$")
    seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    if not is_duration.any():
        return seconds
    import pandas as pd

    words = text.filter(is_duration)
    lower = words.str.to_lowercase().str.replace_all(r"(hr|min|sec)s", "${1}")
    spelled = words.zip_with(words.str.contains("^-?P"), lower.str.replace(r"d([^a]|$)", "D${1}"))
    spans = pd.to_timedelta(spelled.to_list(), errors="coerce").total_seconds()
    return seconds.scatter(is_duration.arg_true(), pl.Series(spans.to_numpy(), nan_to_null=True))
