"""Recognise cells that can be read as numbers but are categories, such as postcodes."""

import polars as pl

from ssl_ppl.tables.columns.category import MAX_LEVELS
from ssl_ppl.tables.detection.meanings import MEASURED, meaning_of

_FEW_GRADES = 6


def are_codes(cells: pl.Series, keys: pl.Series) -> bool:
    """Whether cells that read as numbers are categories. `keys` are the cells `as_keys`."""
    distinct = keys.n_unique()
    if cells.dtype in (pl.Categorical, pl.Enum) and distinct <= max(MAX_LEVELS, len(keys) / 10):
        return True
    if distinct <= MAX_LEVELS and keys.str.contains("^[<>≤≥]").any():  # as in "<50k" and ">50k"
        return True
    if distinct <= min(MAX_LEVELS, len(keys) / 3) and _are_levels(_text(cells).unique()):
        return True
    # Fractions have one denominator or small ones, unlike the days "8/29" or the months "3/86".
    below = keys.str.extract(r"^\d+/(\d{1,3})$").drop_nulls().cast(pl.Int32).unique()
    return len(below.filter((below > 16) & (below % 16 != 0))) > 1 or are_padded(cells)


def are_padded(cells: pl.Series) -> bool:
    """Whether cells start with zeros, as postcodes do. Times such as 0930 do not count."""
    text = _text(cells)
    if not text.str.contains(r"^0\d+$").any() or meaning_of(cells.name) in MEASURED:
        return False
    return text.n_unique() <= MAX_LEVELS or not text.str.contains(r"^([0-2]\d)?[0-5]\d$").all()


def _are_levels(distinct: pl.Series) -> bool:
    """Whether these are grades ("2nd", "4WD"), bands ("40-", "50-") or terms ("6m", "1y")."""
    is_grade = distinct.str.contains(r"^\d\d?([A-Z]+|st|nd|rd|th|_\w+)$")
    if len(distinct) <= _FEW_GRADES and (is_grade & ~distinct.str.contains("K$|[KMGT]B$")).all():
        return True
    letters = set(distinct.str.to_lowercase().str.extract(r"^\d+([a-z])$"))
    is_lettered = len(letters) > 1 and not letters & {None, "k"}
    return is_lettered or distinct.str.contains(r"^\d+[-+]$").all()


def _text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars()
