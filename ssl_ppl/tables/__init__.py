"""Tables of mixed columns: from files and data frames to rows of numbers, and back to files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.tables.alignment import aligned_options
from ssl_ppl.tables.drift import warn_of
from ssl_ppl.tables.errors import among_rows
from ssl_ppl.tables.frames import as_frame, holds_numbers, is_frame, names_of
from ssl_ppl.tables.sources import RowReader, is_on_disk, split_labels


def read_dataset(
    X: Any,
    y: Any,
    column_types: Mapping[Any, str] | None = None,
    *,
    sample_weight: Any = None,
    extras: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Training rows, from a table in memory."""
    if is_on_disk(X) and not hasattr(X, "shape"):
        raise ValueError("X must be in memory here, not a path or a lazy frame. Load it first.")
    X, y = split_labels(as_frame(X), y)
    options |= aligned_options(X, sample_weight, extras)
    if not is_frame(X) and column_types is None:
        return Dataset.from_arrays(X, y, **options)
    source = RowReader(X)
    return with_features(labels_of(source, y, **options), X, column_types, source.shape[0])


def labels_of(source: RowReader, y: Any, **options: Any) -> Dataset:
    """The labels, weights and extras of a table's rows, as yet without features."""
    labels = Dataset.from_arrays(source.encoded(None), y, **options)
    return replace(labels, X=np.empty((len(labels), 0)))


def with_features(
    labels: Dataset, X: Any, column_types: Mapping[Any, str] | None, num_rows: int
) -> Dataset:
    """The columns of a frame are typed and encoded, and an array stays as it is.

    `num_rows` is the size of the table, of which `X` may be a sample.
    """
    if column_types is None and not _has_named_columns(X):
        plain = Dataset.from_arrays(X)
        return replace(labels, X=plain.X, columns=plain.columns)
    if not is_frame(X):
        raise ValueError("column_types= needs X to be a pandas or Polars frame.")
    from ssl_ppl.tables.kinds import fit_columns  # Arrays do without Polars.

    columns = fit_columns(X, column_types or {}, labels.y, num_rows)
    return replace(labels, X=columns.encode(X), columns=columns.feature_names, encoding=columns)


def new_features(X: Any, columns: Any) -> Any:
    """New rows as a fit's `columns` encode them, with one warning of any that look unlike its own.

    `columns` is None if the fit was to an array. Rows on disk stay there.
    """
    if not is_on_disk(X):
        if columns is None:
            return as_frame(X)
        warn_of(columns.changes(X, features := columns.encode(X)))
        return features
    source = RowReader(X)
    if columns is not None:
        rows = columns.checked_rows(source.shape[0])
        with among_rows(rows):
            new_features(source.read(rows), columns)
    return source.encoded(columns)


def _has_named_columns(X: Any) -> bool:
    """Numbers under names that repeat can only go by their positions, as in an array."""
    return is_frame(X) and not (len(set(names_of(X))) < X.shape[1] and all(holds_numbers(X)))
