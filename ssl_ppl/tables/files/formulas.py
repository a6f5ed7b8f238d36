"""Keep a spreadsheet from running a CSV cell such as `=1+1`, by writing it as `'=1+1`."""

import re

import polars as pl

from ssl_ppl.tables.files.predictions import earlier_predictions

# After a sign, only more than a number makes a formula: -5, -1,5 and -1e-3 are left alone.
_FORMULA = r"\s*(?:[=@]|[+-].*[^\d\s.,:'eE%$€£+-]|[+-].*\d\s*[+-])"
_INFINITY = r"(?i)^[+-]inf(inity)?$"


def escape_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    return _replaced(cells, f"^({_FORMULA})", "'")


def unescape_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    """Undo that in a file that `ssl-ppl` wrote. In any other, an apostrophe is the user's own."""
    if not (earlier_predictions(cells.columns) or re.fullmatch(r"row(_\d+)?", cells.columns[0])):
        return cells
    pattern = f"^'({_FORMULA})"
    return _replaced(cells, pattern, "").rename(lambda name: re.sub(pattern, r"\1", name))


def _replaced(cells: pl.DataFrame, pattern: str, prefix: str) -> pl.DataFrame:
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    matches = cells.select(text.str.contains(pattern).any())  # Few columns need rewriting.
    changed = (cells[own.name].cast(pl.String) for own in matches if own.item())
    return cells.with_columns(
        own.zip_with(own.str.contains(_INFINITY), own.str.replace(pattern, prefix + "${1}"))
        for own in changed
    )
