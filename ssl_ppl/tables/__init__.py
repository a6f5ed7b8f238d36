"""Tables of mixed columns: from files and data frames to rows of numbers, and back to files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ssl_ppl.core.dataset import Dataset
from ssl_ppl.tables.frames import needs_typing
from ssl_ppl.tables.sources import is_on_disk, split_labels


def read_dataset(
    X: Any, y: Any, column_types: Mapping[str, str] | None = None, num_rows: int = 0, **options: Any
) -> Dataset:
    """Training rows. A frame with more than numbers in it is typed and encoded first.

    `num_rows` is the size of the table, if `X` is a sample of it.
    """
    if is_on_disk(X) and not hasattr(X, "shape"):
        raise ValueError("X must be in memory here, not a path or a lazy frame. Load it first.")
    X, y = split_labels(X, y)
    if not needs_typing(X, column_types):
        return Dataset.from_arrays(X, y, **options)
    from ssl_ppl.tables.kinds import fit_columns  # Arrays do without Polars.

    columns = fit_columns(X, column_types or {}, num_rows)
    dataset = Dataset.from_arrays(columns.encode(X), y, **options)
    return replace(dataset, columns=columns.feature_names, encoding=columns)
