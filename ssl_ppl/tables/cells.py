"""Bring a column of any frame and dtype into one form, a Polars series, and tidy its text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ssl_ppl.core.arrays import Frame, HostArray
from ssl_ppl.core.labels.markers import BLANK_WORDS
from ssl_ppl.tables.errors import listed
from ssl_ppl.tables.frames import is_pandas

if TYPE_CHECKING:
    import pandas as pd

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
BLANKS = sorted({*BLANK_WORDS, "null", *_SPREADSHEET_ERRORS})

#: What pandas may infer of a column that Arrow converts without loss.
_ARROW_KINDS = (
    *("string", "bytes", "boolean", "integer", "floating", "mixed-integer-float", "decimal"),
    *("datetime64", "timedelta64", "timedelta"),
)


def require_usable_names(names: Sequence[str]) -> None:
    """Refuse column names that repeat, or that Polars would take as patterns."""
    if patterns := [name for name in names if re.fullmatch(r"\*|\^.*\$", name)]:
        raise ValueError(f"Polars takes the column name {patterns[0]!r} as a pattern. Rename it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {listed(repeated)}. Rename all but one.")


def cells_of(frame: Frame, position: int, name: str) -> pl.Series:
    """Return one column with null in its missing cells. A vector becomes a list of floats."""
    require_usable_names([name])
    if is_pandas(frame):
        if (column := frame.iloc[:, position]).dtype.kind == "c":
            raise ValueError(f"Column {name!r} holds complex numbers. Split it, or ignore it.")
        return _simplified(_from_pandas(column).alias(name))
    return _simplified(frame.to_series(position).alias(name))


def _from_pandas(column: "pd.Series") -> pl.Series:
    import pandas as pd
    import pyarrow as pa

    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = _from_pandas(column.cat.categories.to_series())
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        is_plain = levels.dtype.is_numeric() or levels.dtype == pl.String
        return (as_text(levels).cast(pl.Categorical) if is_plain else levels).gather(codes)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) or pd.api.types.infer_dtype(column) in _ARROW_KINDS:
        with suppress(pa.ArrowException, OverflowError):
            return pl.Series(pa.array(column, from_pandas=True))
    return _from_objects(column)


def _from_objects(column: "pd.Series") -> pl.Series:
    """Convert sequences to lists, and any other object to the text that it prints as."""
    is_filled = column.notna().to_numpy()
    first = column.iloc[is_filled.argmax()] if is_filled.any() else ""
    if isinstance(first, dict):
        raise _nested_error(column.name, "dictionaries")
    if np.ndim(first):
        return _from_sequences(
            np.ravel(c if own else ()) for c, own in zip(column, is_filled, strict=True)
        )
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    codes, distinct = column.factorize()
    spellings = pl.Series([*map(str, distinct), None], dtype=pl.String)
    return spellings.gather(codes % len(spellings))


def _from_sequences(rows: Iterable[HostArray]) -> pl.Series:
    import pyarrow as pa

    filled = [row if len(row) else None for row in rows]
    with suppress(pa.ArrowException):
        return pl.Series(pa.array(filled))
    # Their dtypes differ.
    dtype = str if any(row is not None and row.dtype.kind == "U" for row in filled) else float
    return pl.Series(pa.array([None if row is None else row.astype(dtype) for row in filled]))


def _nested_error(name: str, contents: object) -> ValueError:
    return ValueError(f"Column {name!r} holds {contents}. Flatten it, or ignore it.")


def _simplified(cells: pl.Series) -> pl.Series:
    """Reduce the rarer dtypes to text or lists of floats, and NaN to null."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype == pl.Object:
        return _simplified(_from_objects(cells.to_pandas()).alias(cells.name))
    if cells.dtype == pl.Binary:
        with suppress(pl.exceptions.PolarsError):
            return cells.cast(pl.String)
        return cells.bin.encode("hex")
    if isinstance(cells.dtype, pl.Array):
        cells = cells.reshape((-1, int(np.prod(cells.dtype.shape)))).arr.to_list()
    if isinstance(cells.dtype, pl.List) and cells.dtype.inner in (pl.String, pl.Categorical):
        return cells.cast(pl.List(pl.String)).list.join(" ")
    if isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested():
        return cells if cells.dtype.inner.is_float() else cells.cast(pl.List(pl.Float64))
    if cells.dtype.is_nested():
        raise _nested_error(cells.name, cells.dtype)
    return cells


def as_text(cells: pl.Series) -> pl.Series:
    """Return the cells as trimmed text, in which a whole number has no decimals."""
    if cells.dtype.is_nested():
        raise ValueError(f"Column {cells.name!r} holds lists. Declare it a 'vector', or ignore it.")
    values = pl.first().dt.total_microseconds() / 1e6 if cells.dtype == pl.Duration else pl.first()
    text = values.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "${1}")
    return cells.to_frame().select(text).to_series()


def as_keys(cells: pl.Series) -> pl.Series:
    """Return text to compare cells by: in one case and spacing, with no final stop, "" if blank."""
    text = without_blanks(pl.first()).str.normalize("NFKC").str.to_lowercase()
    keys = text.str.replace_all(r"\s+", " ").str.strip_suffix(".").fill_null("")
    return as_text(cells).to_frame().select(keys).to_series()


def without_blanks(text: pl.Expr, more: Sequence[str] = ()) -> pl.Expr:
    """Put null in the place of words such as "NA" that mean a blank, and of `more` such words."""
    return pl.when(~text.str.to_lowercase().is_in([*BLANKS, *more])).then(text)
