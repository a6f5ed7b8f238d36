"""The training rows of a fit: all at hand, or a bounded sample that stands for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax

from ssl_ppl.core.arrays import Indices
from ssl_ppl.core.labels import count_labels, find_classes
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.devices import gathered, spans_processes
from ssl_ppl.core.runtime.memory import require_memory
from ssl_ppl.tables import labels_of, read_dataset, with_features
from ssl_ppl.tables.alignment import aligned_options
from ssl_ppl.tables.errors import among_rows
from ssl_ppl.tables.sources import RowReader, is_on_disk, split_labels, stacked

SAMPLE_ROWS, _SAMPLE_CELLS = 65_536, 2**25


class Training(NamedTuple):
    rows: Dataset
    whole: Dataset | None = None  #: this process's table, if `rows` are a sample
    among: tuple[Indices, int] | None = None  #: then their positions, among how many rows in all


def read_training(
    X: Any, y: Any, column_types: Mapping[str, str] | None, devices: Sequence[Any], **options: Any
) -> Training:
    """The sample holds every labelled row. It is the same however processes share the table."""
    if not (is_on_disk(X) or spans_processes(devices)):
        return Training(read_dataset(X, y, column_types, **options))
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
        return Training(sample)
    whole = replace(parts[process], X=source.encoded(sample.encoding))
    return Training(sample, whole, (positions, len(everyone)))


def _stacked_labels(parts: Sequence[Dataset]) -> Dataset:
    if len(parts) == 1:
        return parts[0]
    aligned = [
        {name: getattr(part, name) for name in ("X", "y", "weight", "soft", "target", "extras")}
        for part in parts
    ]
    return replace(parts[0], **jax.tree.map(lambda *arrays: stacked(arrays), *aligned))
