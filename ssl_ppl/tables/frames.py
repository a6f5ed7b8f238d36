"""What can be told of a pandas or Polars frame without importing either."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Number
from typing import Any


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc")


def index_columns(schema: Any) -> list[str]:
    """The columns of an Arrow schema in which pandas kept its index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if name in schema.names]


def needs_typing(X: Any, column_types: Mapping[str, str] | None) -> bool:
    """Arrays, and frames of numbers alone, reach the model as they are."""
    if not is_frame(X):
        if column_types is not None:
            raise ValueError("column_types= needs X to be a pandas or Polars frame.")
        return False
    if column_types is not None:
        return True
    if is_pandas(X):
        others = (X.iloc[:, i] for i, dtype in enumerate(X.dtypes) if dtype.kind not in "biufc")
        return not all(map(holds_numbers, others))
    return not all(dtype.is_numeric() or dtype.to_python() is bool for dtype in X.dtypes)


def holds_numbers(column: Any) -> bool:
    """Whether a pandas column is of numbers, even if it keeps them as objects."""
    if column.dtype == object:
        return all(isinstance(cell, Number) for cell in column.dropna())
    return column.dtype.kind in "biuf"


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


def listed(items: Iterable[Any], most: int = 12) -> str:
    shown = [repr(item)[:60] for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
