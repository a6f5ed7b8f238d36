"""The cells of one column, as words, numbers or dates."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl

from ssl_ppl.core.labels import BLANK_WORDS
from ssl_ppl.tables.frames import holds_numbers, is_pandas, listed

BLANKS = sorted(BLANK_WORDS | {"null", "#n/a"})

PLAIN, POINT, COMMA = "1234.5", "1,234.5", "1.234,5"
_GROUP_AND_MARK = {POINT: (",", "."), COMMA: (".", ",")}

_DAYS = [
    *(f"%Y{s}%m{s}%d" for s in "-/."),
    *(
        f"{a}{s}{b}{s}{y}"
        for a, b in [("%d", "%m"), ("%m", "%d")]
        for s in "/-"
        for y in ["%Y", "%y"]
    ),
    *("%d.%m.%Y", "%d.%m.%y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%B %d %Y"),
]
_TIME = (
    r"[T ](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AaPp][Mm])? ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)?$"
)
_SECONDS_A_YEAR = 365.2425 * 86_400


def names_of(frame: Any) -> list[str]:
    names = [str(name) for name in frame.columns]
    require_usable(names)
    return names


def require_usable(names: Sequence[str]) -> None:
    if patterns := [name for name in names if re.fullmatch(r"\*|\^.*\$", name)]:
        raise ValueError(f"Polars takes the column name {patterns[0]!r} as a pattern. Rename it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {listed(repeated)}. Rename all but one.")


def cells_of(frame: Any, name: str) -> pl.Series:
    """One column of a pandas or Polars frame, with null in its missing cells."""
    if not is_pandas(frame):
        cells = frame[name]
        return cells.fill_nan(None) if cells.dtype.is_float() else cells
    column = frame.iloc[:, [str(own) for own in frame.columns].index(name)]
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if holds_numbers(column) and column.dropna().infer_objects().dtype.kind != "b":
        return pl.Series(name, column.to_numpy(float, na_value=float("nan")), nan_to_null=True)
    codes, distinct = column.factorize()
    spellings = pl.Series(name, [*map(str, distinct), None], pl.String)
    cells = spellings.gather(codes % len(spellings))
    return cells.cast(pl.Categorical) if column.dtype == "category" else cells


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed text, in which a whole number has no decimals."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        raise ValueError(f"Column {cells.name!r} holds {cells.dtype}. Flatten it, or ignore it.")
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    return cells.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "${1}")


def without_blanks(text: pl.Series, more: Sequence[str] = ()) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in([*BLANKS, *more]).fill_null(False), None)


def as_keys(cells: pl.Series) -> pl.Series:
    """Text in one letter case and spacing, with no final full stop, and "" for a blank."""
    text = without_blanks(as_text(cells)).str.normalize("NFKC").str.to_lowercase()
    return text.str.replace_all(r"\s+", " ").str.strip_suffix(".").fill_null("")


class Reading(NamedTuple):
    values: pl.Series  #: null where a cell is blank or unread
    format: str
    unread: pl.Series  #: the cells that are neither blank nor in the format
    rival: tuple[str, str] | None = None  #: a format that fits as well, and a cell they dispute


def read_numbers(cells: pl.Series, preferred: str | None = None) -> Reading:
    """Numbers in the `preferred` format if that fits every cell, or else in the best one."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return Reading(cells.cast(pl.Float64), PLAIN, cells.clear())
    preferred = preferred or PLAIN
    if preferred == PLAIN and cells.dtype == pl.String:
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return Reading(values.fill_nan(None), PLAIN, cells.clear())
    text = as_text(cells) if cells.dtype != pl.String else cells.str.strip_chars()
    text = without_blanks(text, ["-", ".", "none"])
    return _best(text, _numbers, [PLAIN, POINT, COMMA], preferred)


def read_dates(cells: pl.Series, preferred: str | None = None) -> Reading:
    """Dates as years, such as 2024.5. A time of day may follow the date."""
    return _best(without_blanks(as_text(cells), ["-", "nat"]), _years, _DAYS, preferred)


def _best(
    text: pl.Series,
    parse: Callable[[pl.Series, str], pl.Series],
    formats: Sequence[str],
    preferred: str | None,
) -> Reading:
    def reading(format: str) -> Reading:
        values = parse(text, format)
        return Reading(values, format, text.filter(values.is_null() & text.is_not_null()))

    readings = [reading(preferred)] if preferred else []
    if readings and readings[0].unread.is_empty():
        return readings[0]
    probe = text.drop_nulls().head(200)
    readings += [reading(f) for f in formats if f != preferred and parse(probe, f).count()]
    best, *others = sorted(readings or [reading(formats[0])], key=lambda r: len(r.unread))
    for other in others:
        disputed = text.filter(other.values != best.values)
        if len(other.unread) == len(best.unread) and len(disputed) and best.format != preferred:
            return best._replace(rival=(other.format, disputed[0]))
    return best


def _numbers(text: pl.Series, format: str) -> pl.Series:
    text = text.str.replace("\N{MINUS SIGN}", "-").str.replace_all(r"\s*[\p{Sc}%]\s*", "")
    if format in _GROUP_AND_MARK:
        group, mark = _GROUP_AND_MARK[format]
        groups = rf"[{group}\s'\u2019]"
        number = rf"^[+-]?([1-9]\d{{0,2}}({groups}\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?$"
        text = text.set(~text.str.contains(number).fill_null(True), None)
        text = text.str.replace_all(groups, "").str.replace(mark, ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def _years(text: pl.Series, format: str) -> pl.Series:
    day = pl.first().str.replace(_TIME, "").str.to_date(format, strict=False)
    hour, minute, second, half, sign, zone_hour, zone_minute = (
        pl.col("time").struct[i] for i in range(7)
    )

    def seconds(*parts: pl.Expr) -> pl.Expr:
        return pl.sum_horizontal(p.cast(pl.Float64) * 60 ** (2 - i) for i, p in enumerate(parts))

    is_afternoon = half.str.to_lowercase() == "pm"
    hour = (hour.cast(pl.Int32) % 12 + 12 * is_afternoon).fill_null(hour.cast(pl.Int32))
    zone = seconds(zone_hour, zone_minute) * pl.when(sign == "-").then(-1).otherwise(1)
    moment = pl.col("day").dt.epoch("s") + seconds(hour, minute, second) - zone
    # %Y also reads a year of two digits, which belongs to %y.
    years = pl.when(pl.col("day").dt.year() >= 100).then(1970 + moment / _SECONDS_A_YEAR)
    parts = text.to_frame().select(day=day, time=pl.first().str.extract_groups(_TIME))
    return parts.select(years.alias(text.name)).to_series()
