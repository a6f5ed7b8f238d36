"""Rows that sum up other rows."""

import math
import re

import polars as pl

from ssl_ppl.core.arrays import Indices
from ssl_ppl.tables.reading.profile import Profile, Row

_TOTAL = r"(grand |sub-?)?(totals?|sum)|summe|gesamt"
_AVERAGE = r"average|avg|mean|median"
_OTHERS = r".* total|total .*|count|min(imum)?|max(imum)?|std?( ?dev)?"
_LEAST_TERMS = 5


def is_statistic(cell: str) -> bool:
    return _is(f"{_TOTAL}|{_AVERAGE}|{_OTHERS}", cell)


def is_named_as_total(row: Row, profile: Profile, is_at_end: bool) -> bool:
    """Max may be a name and Total a category, so the row's first word must be out of place."""
    column, cell = next(iter(row.items()))
    if not is_statistic(cell):
        return False
    if column in profile.numeric or _is("sub-?totals?", cell):
        return True
    if profile.num_fitting({column: cell}) or not row.keys() - {column} <= profile.numeric:
        return False
    is_group_total = _is(".* total", cell) and column not in profile.wordy
    return is_group_total or (is_at_end and _is(f"{_TOTAL}|{_AVERAGE}", cell))


def adds_up(row: Row, cells: pl.DataFrame, others: Indices, profile: Profile) -> bool:
    """Whether each of the row's numbers is the sum of its column over the `others`."""
    columns = [i for i in row if i in profile.numeric and re.fullmatch(r"-?\d+(\.\d+)?", row[i])]
    num_terms = 0
    for i in columns:
        terms = cells[:, i].cast(pl.Float64, strict=False).gather(others)
        if not math.isclose(terms.sum(), float(row[i]), rel_tol=1e-4):
            return False
        num_terms += int((terms != 0).sum()) * bool(float(row[i]))
    return num_terms >= _LEAST_TERMS


def _is(pattern: str, cell: str) -> bool:
    return bool(re.fullmatch(f"(?:{pattern}):?", cell, re.IGNORECASE))
