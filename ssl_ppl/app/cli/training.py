"""Read the training table as a command's options say, and fit a model to it."""

import csv
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import polars as pl

from ssl_ppl.app.cli.console import say
from ssl_ppl.app.cli.options import TrainingOptions
from ssl_ppl.app.cli.paths import load_model
from ssl_ppl.tables.detection import LEFT_OUT
from ssl_ppl.tables.errors import listed
from ssl_ppl.tables.files.joining import join_tables
from ssl_ppl.tables.files.label_column import FileLabels, read_label_cells
from ssl_ppl.tables.files.predictions import earlier_predictions
from ssl_ppl.tables.files.reading.formats import read_table
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.frames import find_column, require_column

if TYPE_CHECKING:
    from ssl_ppl.auto.dispatch import Fitted


class TrainingTable(NamedTuple):
    """The table that a command learns from, with its labels read and its rows numbered."""

    table: Table  #: with the rows of `--unlabeled-file` below its own
    X: pl.DataFrame | pl.LazyFrame  #: its cells without the labels
    labels: FileLabels
    row_numbers: RowNumbers
    arguments: dict[str, Any]  #: the keyword arguments of `fit` and `compare` that the options set

    @classmethod
    def read(cls, options: TrainingOptions, may_stream: bool = False) -> Self:
        """Read the files. With `may_stream`, a large Parquet table stays on disk."""
        path, encoding = options.table, options.encoding
        table = read_table(path, [options.label], encoding, options.sheet, may_stream)
        files, names = [(path, table)], table.names
        label = require_column(options.label, names)
        if not (features := [name for name in names if name != label]):
            raise ValueError(f"{path} has no column besides {label!r}.")
        types = {name: "identifier" for name in table.row_names if name in features}
        types |= dict.fromkeys(earlier_predictions(features), "ignored")
        types |= _declared_types(options, names, label)
        if (pool_path := options.unlabeled_file) is not None:
            needed = [name for name in features if types.get(name) not in LEFT_OUT]
            pool = read_table(pool_path, needed or names, encoding, None, may_stream)
            files.append((pool_path, pool))
            table = join_tables(table, _with_names(pool, pool_path, names, needed))

        cells = table.cells.lazy().select(label).collect().to_series()
        classes = next(csv.reader([options.classes or ""], skipinitialspace=True))
        labels = read_label_cells(cells, classes, options.unlabeled or ())
        counts = ", ".join(f"{name}: {count:,}" for name, count in labels.counts.items())
        say(f"Read {len(cells):,} rows. Labels: {counts[:500] or 'none'}.")
        labelling = {"classes": labels.classes, "unlabeled": None}
        arguments = {"column_types": types, "seed": options.seed, **labelling}
        return cls(table, table.cells.select(features), labels, RowNumbers(files), arguments)

    def fit(self, model: str, method: str) -> "Fitted":
        """Fit the model, and say how the columns were typed."""
        from ssl_ppl.app.api import fit

        say(f"Fitting {model}...")
        with self.row_numbers.in_errors():
            fitted = fit(load_model(model), self.X, self.labels.y, method=method, **self.arguments)
        say(f"Columns:\n{textwrap.indent(str(fitted.columns), '  ')}")
        return fitted


def _declared_types(options: TrainingOptions, names: Sequence[str], label: str) -> dict[str, str]:
    types = {}
    for declaration in options.types or ():
        name, _, kind = declaration.rpartition("=")
        if not name:
            raise ValueError(f"--type takes COLUMN=KIND, not {declaration!r}.")
        types[require_column(name, names)] = kind
    for group in options.ignore or ():
        for name in [group] if find_column(group, names) else group.split(","):
            types[require_column(name, names)] = "ignored"
    if label in types:
        raise ValueError(f"{label!r} holds the labels, so it takes no --type or --ignore.")
    return types


def _with_names(pool: Table, path: Path, names: Sequence[str], needed: Sequence[str]) -> Table:
    """Spell the pool's columns as the first table's `names`, and require the `needed` ones."""
    renamed = {own: find_column(own, names) or own for own in pool.names}
    if absent := [name for name in needed if name not in renamed.values()]:
        raise ValueError(f"{path} lacks the columns {listed(absent)}. Add or --ignore them.")
    originals = {renamed.get(name, name): own for name, own in pool.originals.items()}
    return pool._replace(cells=pool.cells.rename(renamed), originals=originals)
