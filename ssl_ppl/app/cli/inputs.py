"""From options to a training table, a model, and paths that are safe to write."""

import csv
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ssl_ppl.storage.files import atomic_path
from ssl_ppl.tables.detection.fitting import LEFT_OUT
from ssl_ppl.tables.errors import listed
from ssl_ppl.tables.files.joining import joined
from ssl_ppl.tables.files.label_column import FileLabels, read_label_cells
from ssl_ppl.tables.files.predictions import earlier_predictions
from ssl_ppl.tables.files.reading.formats import read_table
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.frames import find_column, require_column


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class TrainingTable(NamedTuple):
    table: Table
    X: Any  #: the table without its labels
    labels: FileLabels
    column_types: dict[str, str]
    row_numbers: RowNumbers

    @property
    def options(self) -> dict[str, Any]:
        """For `fit` and `compare`."""
        classes = self.labels.classes
        return {"classes": classes, "unlabeled": None, "column_types": self.column_types}


@dataclass(frozen=True)
class Source:
    """The options that say how to read the training table."""

    path: Path
    label: str
    unlabeled_file: Path | None = None
    ignore: Sequence[str] | None = None
    types: Sequence[str] | None = None
    classes: str | None = None
    unlabeled: Sequence[str] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def read(self, may_stream: bool = False) -> TrainingTable:
        table = read_table(self.path, [self.label], self.encoding, self.sheet, may_stream)
        files, names = [(self.path, table)], table.names
        label = require_column(self.label, names)
        if not (features := [name for name in names if name != label]):
            raise ValueError(f"{self.path} has no column besides {label!r}.")
        types = {name: "identifier" for name in table.row_names if name in features}
        types |= dict.fromkeys(earlier_predictions(features), "ignored")
        types |= self._declared_types(names, label)
        if (path := self.unlabeled_file) is not None:
            needed = [name for name in features if types.get(name) not in LEFT_OUT]
            files.append((path, pool := self._read_pool(path, names, needed, may_stream)))
            table = joined(table, pool)
        labels = self._read_labels(table.cells.lazy().select(label).collect().to_series())
        return TrainingTable(table, table.cells.select(features), labels, types, RowNumbers(files))

    def _read_labels(self, cells: pl.Series) -> FileLabels:
        classes = next(csv.reader([self.classes or ""], skipinitialspace=True))
        labels = read_label_cells(cells, classes, self.unlabeled or ())
        counts = ", ".join(f"{name}: {count:,}" for name, count in labels.counts.items())
        say(f"Read {len(cells):,} rows. Labels: {counts[:500] or 'none'}.")
        return labels

    def _declared_types(self, names: Sequence[str], label: str) -> dict[str, str]:
        types = {}
        for declaration in self.types or ():
            name, _, kind = declaration.rpartition("=")
            if not name:
                raise ValueError(f"--type takes COLUMN=KIND, not {declaration!r}.")
            types[require_column(name, names)] = kind
        for group in self.ignore or ():
            for name in [group] if find_column(group, names) else group.split(","):
                types[require_column(name, names)] = "ignored"
        if label in types:
            raise ValueError(f"{label!r} holds the labels, so it takes no --type or --ignore.")
        return types

    def _read_pool(
        self, path: Path, names: Sequence[str], needed: Sequence[str], may_stream: bool
    ) -> Table:
        table = read_table(path, needed or names, self.encoding, None, may_stream)
        renamed = {own: find_column(own, names) or own for own in table.names}
        if absent := [name for name in needed if name not in renamed.values()]:
            raise ValueError(f"{path} lacks the columns {listed(absent)}. Add or --ignore them.")
        originals = {renamed.get(name, name): own for name, own in table.originals.items()}
        return table._replace(cells=table.cells.rename(renamed), originals=originals)


def program_file(model: str | None) -> Path | None:
    file, _, _ = (model or "").rpartition(":")
    return Path(file) if file.endswith(".py") else None


def load_model(model: str) -> Any:
    """A name as it is; or for `FILE.py:NAME`, what the file defines under that name."""
    if (path := program_file(model)) is None:
        if model.endswith(".py"):
            raise ValueError(f"Name the function too, as in --model {model}:FUNCTION.")
        return model
    spec = spec_from_file_location(f"_own_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # It may import the files beside it.
    spec.loader.exec_module(module)
    if not hasattr(module, name := model.rpartition(":")[2]):
        raise ValueError(f"{path} defines nothing named {name!r}.")
    return getattr(module, name)


class _Trial(Exception):
    """Leaves `atomic_path` without replacing anything."""


def require_safe(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or is another of the files."""
    used = [path for path in inputs if path is not None]
    for path in filter(None, outputs):
        if any(_is_same(path, other) for other in used):
            raise ValueError(f"{path} is already an input or another output. Choose another name.")
        if folders := [own for own in used if own.resolve() in path.resolve().parents]:
            raise ValueError(
                f"{path} would become part of the table {folders[0]}. Write elsewhere."
            )
        used.append(path)
        with suppress(_Trial), atomic_path(path):
            raise _Trial


def _is_same(path: Path, other: Path) -> bool:
    both_exist = path.exists() and other.exists()
    return path.samefile(other) if both_exist else path.resolve() == other.resolve()
