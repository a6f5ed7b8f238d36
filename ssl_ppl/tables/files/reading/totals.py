"""Recognise a row that sums up other rows, by its name or by its numbers."""

import math
import re

import polars as pl

from ssl_ppl.core.arrays import Indices
from ssl_ppl.tables.files.reading.profile import Profile, Row, is_number
from ssl_ppl.tables.notations.numbers import read_numbers

_TOTAL = r"(grand |sub-?)?(totals?|sum)|summe|gesamt|somme|suma|totale|totaal"
_AVERAGE = r"average|avg|mean|median"
_OTHERS = r".* total|total .*|count|min(imum)?|max(imum)?|std?( ?dev)?"
_LEAST_TERMS = 5


def is_statistic(cell: str) -> bool:
    """Whether a cell is a word such as Total, Average or Max."""
    return _is(f"{_TOTAL}|{_AVERAGE}|{_OTHERS}", cell)


def is_named_as_total(row: Row, profile: Profile, is_at_end: bool) -> bool:
    """Whether a row starts with a word such as Total that is no name or category there."""
    column, cell = next(((i, own) for i, own in row.items() if not is_number(own)), (0, ""))
    if not is_statistic(cell) or profile.num_fitting({column: cell}):
        return False
    if column in profile.numeric:
        return True
    if len(row) == 1 or not row.keys() - {column} <= profile.numeric:
        return False
    is_group_total = _is(".* total|sub-?totals?", cell) and column not in profile.wordy
    return is_group_total or (is_at_end and _is(f"{_TOTAL}|{_AVERAGE}", cell))


def adds_up(row: Row, cells: pl.DataFrame, records: Indices, profile: Profile) -> bool:
    """Whether each number in the `row`, the last of the `records`, is the sum of those above."""
    if profile.num_fitting({i: cell for i, cell in row.items() if i not in profile.numeric}):
        return False
    num_terms = 0
    for i in sorted(row.keys() & profile.numeric):
        values = read_numbers(cells[:, i].gather(records)).values.fill_null(0)
        terms, last = values[:-1], values[-1]
        if last and not math.isclose(terms.sum(), last, rel_tol=1e-4):
            return False
        num_terms += int((terms != 0).sum()) * bool(last)
    return num_terms >= _LEAST_TERMS


def _is(pattern: str, cell: str) -> bool:
    return bool(re.fullmatch(f"(?:{pattern}):?", cell, re.IGNORECASE))
