"""Data frames and their columns' names. Arrays pass through without importing pandas or Polars."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Indices, Matrix
from ssl_ppl.tables.errors import listed


def is_frame(X: Any) -> bool:
    return hasattr(X, "shape") and hasattr(X, "columns") and hasattr(X, "dtypes")


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc")


def index_columns(schema: Any) -> list[str]:
    """The columns of an Arrow schema in which pandas kept its index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if name in schema.names]


def as_frame(X: Any) -> Any:
    """Whatever has names is a frame: Arrow, structured arrays, dictionaries, lists of records."""
    if hasattr(X, "column_names") and hasattr(X, "schema"):
        import polars as pl

        return pl.DataFrame(X).drop(index_columns(X.schema))
    if isinstance(X, np.ndarray) and X.dtype.names:
        fields = {name: np.ravel(X)[name] for name in X.dtype.names}
        X = {name: list(own) if own.ndim > 1 else own for name, own in fields.items()}
    is_mapping = isinstance(X, Mapping) and not sparse.issparse(X)
    if is_mapping or (isinstance(X, list | tuple) and X and _is_record(X[0])):
        import pandas as pd

        return pd.DataFrame(dict(X) if is_mapping else list(X))
    return X


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping) or hasattr(row, "_fields") or is_pandas(row)


def names_of(frame: Any) -> list[str]:
    return [str(name) for name in frame.columns]


def take(frame: Any, rows: Indices | slice) -> Any:
    return frame.iloc[rows] if is_pandas(frame) else frame[rows]


def sampled_rows(num_rows: int, size: int) -> Indices:
    """The positions of up to `size` rows, in order, and the same every time."""
    return np.sort(np.random.default_rng(0).choice(num_rows, min(size, num_rows), replace=False))


def holds_numbers(frame: Any) -> list[bool]:
    """Whether each column's dtype is one of integers, floats or booleans."""
    if is_pandas(frame):
        return [dtype.kind in "biuf" for dtype in frame.dtypes]
    return [dtype.to_python() in (bool, int, float) for dtype in frame.dtypes]


def number_block(frame: Any, positions: Sequence[int]) -> Matrix:
    """Those columns of numbers as one matrix, with NaN for blanks; a view of them if it can be."""
    if list(positions) != list(range(frame.shape[1])):
        frame = frame.iloc[:, positions] if is_pandas(frame) else frame[:, positions]
    if not is_pandas(frame):
        import polars as pl

        return frame.cast({pl.Boolean: pl.UInt8, pl.Int128: pl.Float64}).to_numpy()
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return sparse.csr_array(frame.sparse.to_coo())
    return frame.to_numpy(float, na_value=np.nan)


def folded(name: str) -> str:
    """Spellings that differ only in letter case and spacing are the same."""
    return " ".join(name.casefold().split())


def find_column(name: str, names: Sequence[str]) -> str | None:
    if name in names:
        return name
    matches = [own for own in names if folded(own) == folded(name)]
    return matches[0] if len(matches) == 1 else None


def require_column(name: str, names: Sequence[str]) -> str:
    if (found := find_column(name, names)) is None:
        raise ValueError(f"No column is named {name!r}. {suggestion(name, names)}")
    return found


def suggestion(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names, 1)
    return f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."
