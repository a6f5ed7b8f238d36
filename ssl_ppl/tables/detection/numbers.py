"""Whether a column of numbers measures, counts, dates or identifies its rows."""

import numpy as np
import polars as pl
from scipy.special import betainc

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.tables.columns.category import MAX_LEVELS
from ssl_ppl.tables.detection.meanings import MEASURED, Meaning, meaning_of
from ssl_ppl.tables.notations.dates import read_dates

#: A spreadsheet's serial numbers for the days from 2000 to 2036.
_RECENT_SERIALS = (36_526, 49_900)
#: Days such as 31012024 or 20240131, and the latter with minutes or seconds.
_COMPACT = [(1011900, 31122100), *((19000101 * k, 21001232 * k) for k in (1e4, 1e6))]
#: Months such as 202401, and Unix time in seconds down to nanoseconds.
_MONTHS_AND_UNIX = [(190001, 210012), *((3e8 * k, 4e9 * k) for k in (1, 1e3, 1e6, 1e9))]
#: Numbers that may well be years, or Unix time in seconds or milliseconds.
_TIMES = [(1700, 2100), (1e9, 2e9), (1e12, 2e12)]


def kind_of_numbers(name: str, values: Floats, num_rows: int) -> str:
    """Guess the type of a column of `num_rows` rows from some filled `values`, in order."""
    if (values != np.rint(values)).any():
        return "date" if _are_dates(name, values) else "real"
    meaning, distinct = meaning_of(name), len(np.unique(values))
    if meaning is Meaning.KEY and (distinct > MAX_LEVELS or distinct > 0.9 * len(values)):
        return "identifier" if distinct > len(values) / 2 else "category"
    if _are_dates(name, values):
        return "date"
    is_distinct = distinct > 0.9 * len(values) or values.min() > 2**53  # Floats merge those.
    if is_distinct and _are_identifiers(meaning, values, num_rows):
        return "identifier"
    return "count" if values.min() >= 0 else "real"


def differ_between_classes(values: Floats, y: Indices, num_rows: int) -> bool:
    """Whether numbers that look like codes differ between the classes `y`, by an F test.

    Numbers that count the rows do so in any table that was once sorted by class, so they are not
    tested. Those lie close together, or are in order.
    """
    filled = values[is_filled := ~np.isnan(values)]
    if not len(filled) or np.ptp(filled) < 3 * num_rows or len(set(np.diff(filled) > 0)) < 2:
        return False
    values, y = values[is_filled & (y >= 0)], y[is_filled & (y >= 0)]
    _, y, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(y):
        return False
    within = np.var(values - (np.bincount(y, values) / sizes)[y])
    p_value = betainc((len(y) - len(sizes)) / 2, (len(sizes) - 1) / 2, within / values.var())
    return bool(p_value < 0.002)


def _are_identifiers(meaning: Meaning, values: Floats, num_rows: int) -> bool:
    """Whether distinct whole numbers merely tell the rows apart."""
    if meaning in MEASURED:
        return False
    low, high = values.min(), values.max()
    digits = len(f"{low:.0f}") if low > 0 and len(f"{low:.0f}") == len(f"{high:.0f}") else 0
    if meaning is not Meaning.NOTHING:
        return bool(high - low < 10 * num_rows or digits >= 5 or low >= 1e5)
    if len(values) < 5 or any(first <= low and high <= last for first, last in _TIMES):
        return False
    is_dense = len(values) >= 30 and high - low < 1.5 * num_rows
    if (10 <= digits <= 20 and (values % 100).any()) or (digits >= 5 and is_dense):
        return True
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return bool((steps == 1).all() or (is_dense and (steps > 0).all()))


def _are_dates(name: str, values: Floats) -> bool:
    """Whether numbers are dates. Any but recent ones need a name that says so."""
    if (low := values.min()) < 10_000:
        return False
    high, meaning = values.max(), meaning_of(name)
    spans: dict[Meaning, list[tuple[float, float]]] = {
        Meaning.NOTHING: [_RECENT_SERIALS, *_COMPACT] if len(values) >= 5 else [],
        Meaning.TIME: [_RECENT_SERIALS, *_COMPACT, *_MONTHS_AND_UNIX],
        Meaning.DATE: [(10_000, 73_000), *_COMPACT, *_MONTHS_AND_UNIX],
    }
    is_likely = any(first <= low and high <= last for first, last in spans.get(meaning, []))
    trials = (read_dates(pl.Series(own)) for own in (values[:5], values))
    return is_likely and all(reading.unread.is_empty() for reading in trials)
