"""A spreadsheet runs a CSV cell such as `=1+1`, but shows `'=1+1` as text."""

import re

import polars as pl

# After a sign, only more than a number makes a formula: -5, -1,5 and -1e-3 are left alone.
_FORMULA = r"\s*(?:[=@]|[+-].*[^\d\s.,'eE%$€£+-]|[+-].*\d\s*[+-])"


def guarded(cells: pl.DataFrame) -> pl.DataFrame:
    return _replaced(cells, f"^({_FORMULA})", "'")


def unguarded(cells: pl.DataFrame) -> pl.DataFrame:
    return _replaced(cells, f"^'({_FORMULA})", "")


def _replaced(cells: pl.DataFrame, pattern: str, prefix: str) -> pl.DataFrame:
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    matches = cells.select(text.str.contains(pattern).any())  # Few columns need rewriting.
    changed = (cells[own.name].cast(pl.String) for own in matches if own.item())
    cells = cells.with_columns(own.str.replace(pattern, prefix + "${1}") for own in changed)
    cells.columns = [re.sub(pattern, prefix + r"\1", name) for name in cells.columns]
    return cells
