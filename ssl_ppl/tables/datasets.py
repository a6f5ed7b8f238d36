"""Tables of mixed columns: from files and data frames to rows of numbers, and back to files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from ssl_ppl.core.arrays import Indices
from ssl_ppl.core.labels.classes import find_classes
from ssl_ppl.core.labels.reading import count_labels
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.devices import gathered, spans_processes
from ssl_ppl.core.runtime.memory import require_memory
from ssl_ppl.tables.alignment import aligned_options, split_labels
from ssl_ppl.tables.disk import RowReader, is_on_disk, stacked
from ssl_ppl.tables.drift import warn_of
from ssl_ppl.tables.errors import among_rows
from ssl_ppl.tables.frames import as_frame, holds_numbers, is_frame, names_of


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
    from ssl_ppl.tables.detection.fitting import fit_columns  # Arrays do without Polars.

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


SAMPLE_ROWS, _SAMPLE_CELLS = 65_536, 2**25


class TrainingRows(NamedTuple):
    rows: Dataset
    whole: Dataset | None = None  #: this process's table, if `rows` are a sample
    among: tuple[Indices, int] | None = None  #: then their positions, among how many rows in all


def read_training(
    X: Any, y: Any, column_types: Mapping[str, str] | None, devices: Sequence[Any], **options: Any
) -> TrainingRows:
    """The sample holds every labelled row. It is the same however processes share the table."""
    if not (is_on_disk(X) or spans_processes(devices)):
        return TrainingRows(read_dataset(X, y, column_types, **options))
    source: Any = None

    def open_source() -> Counter[Any]:
        nonlocal source, y
        table, y = split_labels(X, y, in_any_order=True)
        options.update(aligned_options(X, options.get("sample_weight"), options.get("extras")))
        source = RowReader(table)
        return count_labels(y) if spans_processes(devices) and is_classification else Counter()

    is_classification = options.get("task") != "regression"
    if counts := sum(gathered(open_source, devices), Counter[Any]()):
        options["classes"] = find_classes(counts, options["classes"], options["unlabeled"])

    parts = gathered(lambda: labels_of(source, y, **options), devices)
    process = jax.process_index() if len(parts) > 1 else 0
    everyone, first = _stacked_labels(parts), sum(map(len, parts[:process]))
    count = int((everyone.y >= 0).sum())
    require_memory(2 * count * source.shape[1], f"{count:,} labelled rows", "Use fewer labels.")
    limit = min(max(_SAMPLE_CELLS // source.shape[1], 4096), SAMPLE_ROWS)
    sample, positions = everyone.sample(limit, keep_labelled=True)
    own = positions[(positions >= first) & (positions < first + source.shape[0])] - first
    cells = stacked(gathered(lambda: source.read(own), devices))
    with among_rows(positions):
        sample = with_features(sample, cells, column_types, len(everyone))
    if len(parts) == 1 and len(sample) == len(everyone):
        return TrainingRows(sample)
    whole = replace(parts[process], X=source.encoded(sample.encoding))
    return TrainingRows(sample, whole, (positions, len(everyone)))


def _stacked_labels(parts: Sequence[Dataset]) -> Dataset:
    if len(parts) == 1:
        return parts[0]
    aligned = [
        {name: getattr(part, name) for name in ("X", "y", "weight", "soft", "target", "extras")}
        for part in parts
    ]
    return replace(parts[0], **jax.tree.map(lambda *arrays: stacked(arrays), *aligned))
