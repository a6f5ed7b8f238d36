"""The training rows that a report looks at: all of them, or a bounded sample."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.core.arrays import Extras, Frame, Indices, LabelsLike, Matrix, TableLike
from ssl_ppl.core.labels.reading import read_labels
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.fitting.predictor import Predictor
from ssl_ppl.tables.alignment import aligned_options, split_labels
from ssl_ppl.tables.disk import RowReader, is_on_disk
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.tables.frames import folded, indexable, is_pandas, take

_MOST_ROWS = 50_000


class ScoredRows:
    """The training table, with the fit's predictions for the rows that the report looks at."""

    def __init__(
        self,
        fitted: Predictor,
        X: TableLike,
        y: LabelsLike,
        unlabeled: object,
        extras: Extras,
        shown: Frame | None,
        row_numbers: RowNumbers | None,
    ) -> None:
        X, y = split_labels(X, y)
        table = _indexable(X)
        self.classes, self.row_numbers = fitted.classes, row_numbers
        types = {} if fitted.columns is None else fitted.columns.types
        self._ignored = {folded(name) for name, kind in types.items() if kind == "ignored"}

        # These cover every training row. A code is a class number, or -1.
        self.codes = codes = read_labels(y, fitted.classes, unlabeled).codes
        self.cells = table if shown is None else _indexable(shown)
        self.num_labeled = int((codes >= 0).sum())
        for name, count in {"X": table.shape[0], "shown": self.cells.shape[0]}.items():
            if count != len(codes):
                raise ValueError(f"y has {len(codes)} rows, but {name} has {count}.")
        notes = fitted._findings if isinstance(fitted, Ensemble) else None
        if notes and (size := notes.num_labeled + notes.num_unlabeled) > len(codes):
            raise ValueError(
                f"The fit had {size} rows, but X has {len(codes)}. Pass the X and y of the fit."
            )

        # These cover the scored rows: their positions, codes, features and probabilities.
        self.positions = bounded_sample(codes, _MOST_ROWS, fitted._schema.seed)
        self.y = codes[self.positions]
        by_row = aligned_options(X, None, extras)["extras"]
        extras = {name: take(_indexable(own), self.positions) for name, own in by_row.items()}
        self.rows = fitted._read(take(table, self.positions), extras=extras)
        self.p = fitted._average(self.rows)[0]

    @property
    def index(self) -> pd.Index | None:
        """The frame's own index, if the page names the rows by it and not by their positions."""
        if not is_pandas(self.cells) or any(map(self.is_ignored, self.cells.index.names)):
            return None
        return None if self.cells.index.equals(pd.RangeIndex(len(self.codes))) else self.cells.index

    def is_ignored(self, column: Hashable) -> bool:
        return folded(str(column)) in self._ignored

    @property
    def legend(self) -> str:
        """A sentence that explains the `names` of the rows."""
        if self.row_numbers is not None:
            return self.row_numbers.legend
        return "Rows count from 0." if self.index is None else "Rows go by the table's own index."

    def names(self, positions: Indices) -> Sequence[Hashable]:
        if self.row_numbers is not None:
            return self.row_numbers.names(positions)
        return (positions if self.index is None else self.index[positions]).tolist()


def bounded_sample(codes: Indices, limit: int, seed: int) -> Indices:
    """Choose the positions of up to `limit` rows, favouring the labelled ones."""
    blank = np.empty((len(codes), 0))
    labels = Dataset(blank, codes.astype(np.int32), np.ones(len(codes)), blank, seed=seed)
    return labels.sample(limit)[1]


def _indexable(table: TableLike) -> Frame | Matrix | RowReader:
    return RowReader(table) if is_on_disk(table) else indexable(table)
