"""Choose each column's type from its cells, unless it is declared."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ssl_ppl.tables.cells import (
    COMMA,
    PLAIN,
    POINT,
    Reading,
    as_keys,
    as_text,
    cells_of,
    names_of,
    read_dates,
    read_numbers,
)
from ssl_ppl.tables.columns import MAX_LEVELS, Category, Columns, Feature, LeftOut, Quantity, Text
from ssl_ppl.tables.frames import require_column

_QUANTITIES, LEFT_OUT = ("real", "count", "date"), ("identifier", "ignored")
KINDS = (*_QUANTITIES, "category", "text", *LEFT_OUT)

_SAMPLE = 20_000
_NAMED_AS_IDENTIFIER = re.compile(r"[a-z]I[dD]$|(?i:(^|[\W_])(id|key|index)$|^id[\W_]|^unnamed)")
_NAMED_AS_NAME = re.compile(r"(?i)(full|first|last|sur)?[ _]?name")


def fit_columns(X: Any, column_types: Mapping[str, str], num_rows: int = 0) -> Columns:
    """A declared type is one of `KINDS`. A format may follow, as in "date:%d/%m/%Y"."""
    names = names_of(X)
    if not len(X):
        raise ValueError("The table has no rows.")
    declared = {require_column(str(n), names): _declared(t) for n, t in column_types.items()}
    cells = {name: cells_of(X, name) for name in names}
    filled = {name: _sample(own.drop_nulls()) for name, own in cells.items()}
    num_rows = num_rows or len(X)
    types = {name: declared.get(name) or (_guess(filled[name], num_rows), "") for name in names}
    kinds = {kind for kind, _ in types.values()} - {*LEFT_OUT, "empty"}
    numbers = (read_numbers(filled[n]) for n in names if types[n][0] in ("real", "count"))
    has_commas = any(own.format == COMMA and own.rival is None for own in numbers)

    def fitted(name: str, kind: str, format: str) -> Feature | LeftOut:
        if kind in _QUANTITIES:
            # Beside decimal commas, "1.234" is over a thousand.
            format = format or (COMMA if has_commas and kind != "date" else "")
            quantity = Quantity(name, kind, format, name in declared)
            return replace(quantity, format=quantity.read(filled[name]).format)
        if kind == "category":
            return Category.of(_sample(cells[name]))
        return Text.of(filled[name], kinds == {"text"}) if kind == "text" else LeftOut(name, kind)

    columns = Columns(tuple(fitted(name, *types[name]) for name in names))
    if not columns.in_use:
        raise ValueError(f"No column is left to learn from: {columns.types}. Declare their types.")
    return columns


def _declared(text: str) -> tuple[str, str]:
    kind, _, format = str(text).partition(":")
    if kind not in KINDS:
        raise ValueError(f"A column's type is one of {', '.join(KINDS)}; not {text!r}.")
    if (
        format
        and kind != "date"
        and (kind not in _QUANTITIES or format not in (PLAIN, POINT, COMMA))
    ):
        raise ValueError(
            f"{text!r} has no such format. Dates take one such as %d/%m/%Y, "
            f"and numbers one of {PLAIN} or {POINT} or {COMMA}."
        )
    return kind, format


def _sample(cells: pl.Series) -> pl.Series:
    if len(cells) <= _SAMPLE:
        return cells
    return cells.gather(np.random.default_rng(0).choice(len(cells), _SAMPLE, replace=False))


def _guess(cells: pl.Series, num_rows: int) -> str:
    keys = as_keys(cells)
    if (keys := keys.filter(keys != "")).is_empty():
        return "empty"
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Boolean):
        return "category"
    is_code = as_text(cells).str.contains(r"^0\d+$").any()  # such as a postcode
    if not is_code and _fits(numbers := read_numbers(cells)):
        return _kind_of_number(numbers.values.drop_nulls(), num_rows)
    if _fits(read_dates(cells)):
        return "date"
    distinct = keys.unique()
    if len(distinct) <= MAX_LEVELS and len(distinct) < len(keys):
        return "category"
    if len(distinct) > 0.9 * len(keys) and _NAMED_AS_NAME.fullmatch(cells.name.strip()):
        return "identifier"
    gaps = distinct.str.count_matches(r"[ \p{Han}]").to_numpy().mean()
    if gaps >= 2:
        return "text"
    return "identifier" if len(distinct) > len(keys) / 2 else "category"


def _fits(reading: Reading) -> bool:
    """A few stray cells do not make a column of numbers or dates into something else."""
    if reading.unread.is_empty():
        return reading.values.count() > 0
    return len(reading.unread) <= reading.values.count() / 9 and reading.values.n_unique() > 10


def _kind_of_number(numbers: pl.Series, num_rows: int) -> str:
    if not (numbers % 1 == 0).all():
        return "real"
    values, share = numbers.to_numpy(), numbers.n_unique() / len(numbers)
    is_serial = share == 1 and len(values) >= 30 and np.ptp(values) < 2 * num_rows
    if is_serial or (share > 0.9 and _NAMED_AS_IDENTIFIER.search(numbers.name)):
        return "identifier"
    return "count" if values.min() >= 0 else "real"
