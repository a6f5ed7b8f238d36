"""Numbers written as text: "1,234.5", "(12.00)", "49.5%", "3 kg", "1.2k", "1 1/2" or "0:45"."""

from collections import Counter

import polars as pl

from ssl_ppl.tables.cells import as_text, without_blanks
from ssl_ppl.tables.notations import units
from ssl_ppl.tables.notations.clocks import CLOCKS, HOURS, has_clocks, read_clocks
from ssl_ppl.tables.notations.readings import Reading, best_reading, map_distinct
from ssl_ppl.tables.notations.symbols import in_ascii

PLAIN, POINT, COMMA = "1234.5", "1,234.5", "1.234,5"
DECIMALS = (PLAIN, POINT, COMMA)
FORMATS = (*DECIMALS, *CLOCKS)
TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"], 0.0),
}
FLAG = "true or false"

#: Beside numbers and dates, these too mean that a cell is missing.
NO_VALUE = (
    *("-", "--", "---", ".", "..", "...", "$-", "$ -", "none", "nil", "nat", "n.a.", "n.a", "\\n"),
    *("unknown", "missing"),
)

_GROUP_AND_MARK = {POINT: (",", "."), COMMA: (".", ",")}
_FRACTION = r"(?:([0-9]+)[ -]+)?([0-9]+)/([1-9][0-9]{0,2})"
_DIGITS = rf"{_FRACTION}|[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]+)?"
_RESPELLINGS = {
    r"(\p{L}\.)([0-9])": "${1} ${2}",  # The stop of "Rs.500" is no decimal point.
    r"([0-9])[.,]-+": "${1}",  # The dash of "12,-" stands for no cents.
    r" ?[x*] ?10(?:\^|\*\*)([+-]?[0-9])": "e${1}",
}


def read_numbers(
    cells: pl.Series, preferred: str | None = None, unit: str = "", percent: float = 0.01
) -> Reading:
    """Read numbers in the `preferred` format if that fits every cell, or else in the best one.

    Cells that name a unit are converted to `unit`, or if that is empty to their commonest one.
    Times and durations are in seconds, and "1%" is `percent`.
    """
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return Reading.complete(cells.cast(pl.Float64), PLAIN)
    if cells.dtype in (pl.Time, pl.Duration):
        span = cells.cast(pl.Duration("ns")) if cells.dtype == pl.Time else cells
        seconds = (span.dt.total_microseconds() / 1e6).round(6)
        return _from_seconds(Reading.complete(seconds, HOURS), unit)
    if preferred not in (*CLOCKS, FLAG) and (reading := read_bare(cells, preferred)) is not None:
        return reading
    text = filled_text(cells)
    is_timed = preferred in CLOCKS
    if (is_plainly_timed := has_clocks(text)) or is_timed:
        reading = read_clocks(text, preferred if is_timed else None)
        if is_plainly_timed or reading.unread.is_empty():
            return _from_seconds(reading, unit)
    return _read_decimals(text, None if is_timed else preferred, unit, percent)


def read_bare(cells: pl.Series, format: str | None = None) -> Reading | None:
    """Quickly read text of nothing but numbers, blanks and currency signs; or return None."""
    if cells.dtype != pl.String:
        return None
    if format in (None, PLAIN):
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
    else:
        values = _decimals(cells.str.replace(r" ?\p{Sc} ?", ""), format)
    if values.null_count() > cells.null_count():
        others = cells.filter(values.is_null()).drop_nulls()
        if any(filled_text(own).count() for own in (others.head(10), others)):
            return None
    if format is None and _grouping(cells.filter(values.is_not_null()))[0] is not None:
        return None
    return Reading.complete(values, format or PLAIN)


def filled_text(cells: pl.Series) -> pl.Series:
    """Return a column of numbers or dates as ASCII text, with null where there is no value."""
    text = cells.str.strip_chars() if cells.dtype == pl.String else as_text(cells)
    text = in_ascii(text).str.strip_prefix("'")
    return text.to_frame().select(without_blanks(pl.first(), NO_VALUE)).to_series()


def _from_seconds(reading: Reading, unit: str) -> Reading:
    return reading._replace(values=reading.values * (units.size_in(units.SECONDS, unit) or 1.0))


def _read_decimals(text: pl.Series, preferred: str | None, unit: str, percent: float) -> Reading:
    digits, affixes = _split(text)
    unit = unit or _unit_of(affixes)
    factor = map_distinct(affixes, lambda written: _factor(written, unit, percent))
    is_scaled = (factor.abs() != 1).any()
    truths = None
    if preferred == FLAG or text.head(200).str.contains("(?i)^(true|false)$").any():
        truths = text.str.to_lowercase().replace_strict(TRUTHS, default=None)

    def parse(format: str) -> pl.Series:
        numbers = _decimals(digits, format)
        values = (numbers * factor).round_sig_figs(15) if is_scaled else numbers * factor
        if percent != 1:
            values = values.set(_is_unclear_percentage(numbers, affixes), None)
        return values if truths is None else values.fill_null(truths)

    grouped, is_sure = (None, True) if preferred else _grouping(digits)
    first = preferred or (grouped if is_sure else None) or PLAIN
    reading = best_reading(text, parse, DECIMALS, first)
    if grouped == COMMA and not is_sure:
        disputed = text.filter(digits.str.contains(".", literal=True))[0]
        reading = reading._replace(alternative=(COMMA, disputed))
    return reading._replace(unit=unit)


def _split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split each cell into the digits of its one number, and the affixes around them."""
    if text.str.contains("|".join(_RESPELLINGS)).any():
        for pattern, replacement in _RESPELLINGS.items():
            text = text.str.replace(pattern, replacement)
    affixes = text.str.replace(_DIGITS, units.NUMBER)
    has_more = affixes.str.contains("[0-9]").fill_null(False)
    return text.str.extract(_DIGITS, 0), affixes.set(has_more, None)


def _unit_of(affixes: pl.Series) -> str:
    counts = Counter[str]()
    for written, count in affixes.drop_nulls().alias("affixes").value_counts().rows():
        if (own := units.read_affixes(written)) is not None:
            counts[own.unit] += count
    return units.column_unit(counts)


def _factor(written: str, unit: str, percent: float) -> float | None:
    if (own := units.read_affixes(written)) is None:
        return None
    size = percent if own.unit == units.PERCENT else units.size_in(own.unit, unit)
    return None if size is None else own.sign * size


def _is_unclear_percentage(numbers: pl.Series, affixes: pl.Series) -> pl.Series:
    """Flag the rarer of "45%" and a bare 50 beside it, which may have lost its sign."""
    has_sign = affixes.str.contains(units.PERCENT, literal=True).fill_null(False)
    is_large = (~has_sign & (numbers > 1)).fill_null(False)
    return is_large if is_large.sum() <= has_sign.sum() else has_sign


def _decimals(digits: pl.Series, format: str) -> pl.Series:
    plain = digits
    if format in _GROUP_AND_MARK:
        group, mark = _GROUP_AND_MARK[format]
        gap = f"[{group} ']"
        whole = rf"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+{gap}[0-9]{{3}}"
        fits = digits.str.contains(rf"^[+-]?({whole}|[0-9]*)([{mark}][0-9]*)?([eE][+-]?[0-9]+)?$")
        plain = digits.set(~fits.fill_null(True), None)
        plain = plain.str.replace_many([group, " ", "'", mark], ["", "", "", "."])
    values = plain.cast(pl.Float64, strict=False)
    has_fractions = digits.str.contains("/", literal=True).any()
    return values.fill_null(_fractions(digits)) if has_fractions else values


def _fractions(digits: pl.Series) -> pl.Series:
    """Read fractions, but not pairs such as the blood pressure "120/80" or the day "03/14"."""
    parts = digits.str.extract_groups(f"^{_FRACTION}$").struct.unnest()
    whole, above, below = (own.cast(pl.Float64) for own in parts)
    is_pair = ((above > below) & ((below > 16) | (above > 1000))) | digits.str.contains("^0[0-9]")
    return (whole.fill_null(0) + above / below).set(is_pair.fill_null(False), None)


def _grouping(digits: pl.Series) -> tuple[str | None, bool]:
    """Find the format whose mark seems to group thousands, as in 8.236 beside 950, if any.

    Also say whether that is sure. Decimals would vary in their number, or be in every cell.
    """
    digits = digits.drop_nulls()
    if not digits.str.contains("^[+-]?[0-9]{1,3}([.,][0-9]{3})?$").all():
        return None, True
    digits = digits.str.strip_chars_start("+-")
    is_bare = digits.str.contains("^[0-9]{1,3}$")
    bare, marked = digits.filter(is_bare).cast(pl.Int32), digits.filter(~is_bare)
    if (bare := bare.filter(bare > 0)).is_empty() or marked.is_empty():
        return None, True
    for format, (group, _) in _GROUP_AND_MARK.items():
        if marked.str.contains(rf"^[1-9][0-9]{{0,2}}[{group}][0-9]{{3}}$").all():
            thousands = marked.str.head(-4).cast(pl.Int32)
            if (bare >= 100).sum() > len(bare) / 2 and (thousands < 100).sum() > len(marked) / 2:
                return format, True
            if len(bare) >= len(digits) / 20 and len(marked) >= 5:
                return format, False
    return None, True
