"""The training rows that a report looks at: all of them, or a bounded sample."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.core.arrays import Extras, Floats, Indices
from ssl_ppl.core.labels.reading import read_labels
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.fitting.predictor import Predictor
from ssl_ppl.tables import frames
from ssl_ppl.tables.alignment import aligned_options, split_labels
from ssl_ppl.tables.disk import RowReader, is_on_disk
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.tables.frames import as_frame, folded

MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class ScoredRows:
    codes: Indices  #: of every training row: its class number, or -1
    classes: NDArray[Any]
    cells: Any  #: of every training row: a frame, an array, a sparse matrix or a `RowReader`
    positions: Indices  #: of the scored rows, in order
    rows: Dataset  #: the scored rows, as the fit reads them
    p: Floats  #: [scored row, class]
    ignored: set[str]  #: the columns that the page must not show, in one case and spacing
    row_numbers: RowNumbers | None

    @classmethod
    def of(
        cls,
        fitted: Predictor,
        X: Any,
        y: Any,
        unlabeled: Any,
        extras: Extras,
        shown: Any,
        row_numbers: RowNumbers | None,
    ) -> Self:
        X, y = split_labels(X, y)
        codes = read_labels(y, fitted.classes, unlabeled).codes
        extras = aligned_options(X, None, extras)["extras"]
        X = _indexable(X)
        cells = X if shown is None else _indexable(shown)
        for name, table in {"X": X, "shown": cells}.items():
            if table.shape[0] != len(codes):
                raise ValueError(f"y has {len(codes)} rows, but {name} has {table.shape[0]}.")
        notes = fitted._notes if isinstance(fitted, Ensemble) else None
        if notes and (size := notes.num_labeled + notes.num_unlabeled) > len(codes):
            raise ValueError(
                f"The fit had {size} rows, but X has {len(codes)}. Pass the X and y of the fit."
            )
        positions = bounded(codes, MOST_ROWS)
        own = {name: take(_indexable(value), positions) for name, value in extras.items()}
        rows = fitted._read(take(X, positions), extras=own)
        types = {} if fitted.columns is None else fitted.columns.types
        ignored = {folded(name) for name, kind in types.items() if kind == "ignored"}
        p = fitted._average(rows)[0]
        return cls(codes, fitted.classes, cells, positions, rows, p, ignored, row_numbers)

    @property
    def y(self) -> Indices:
        return self.codes[self.positions]

    @property
    def num_labeled(self) -> int:
        return int((self.codes >= 0).sum())

    @property
    def is_sample(self) -> bool:
        return len(self.positions) < len(self.codes)

    @property
    def is_indexed(self) -> bool:
        """Whether rows go by a frame's own index, and not by their positions."""
        if not isinstance(self.cells, pd.DataFrame):
            return False
        index = self.cells.index
        is_ignored = any(map(self.is_ignored, index.names))
        return not (is_ignored or index.equals(pd.RangeIndex(len(index))))

    def is_ignored(self, column: Any) -> bool:
        return folded(str(column)) in self.ignored

    @property
    def legend(self) -> str:
        """What the names of the rows mean."""
        if self.row_numbers is not None:
            return self.row_numbers.legend
        return "Rows go by the table's own index." if self.is_indexed else "Rows count from 0."

    def names(self, positions: Indices) -> list[Any]:
        if self.row_numbers is not None:
            return self.row_numbers.names(positions)
        return (self.cells.index[positions] if self.is_indexed else positions).tolist()


def bounded(codes: Indices, limit: int) -> Indices:
    """The positions of up to `limit` rows, which favour the labelled ones."""
    blank = np.empty((len(codes), 0))
    return Dataset(blank, codes.astype(np.int32), np.ones(len(codes)), blank).sample(limit)[1]


def take(table: Any, positions: Indices) -> Any:
    if isinstance(table, RowReader):
        ascending, order = np.unique(positions, return_inverse=True)
        return table.read(ascending)[order]
    return frames.take(table, positions)


def _indexable(table: Any) -> Any:
    if is_on_disk(table):
        return RowReader(table)
    if sparse.issparse(table):
        return sparse.csr_array(table)
    table = as_frame(table)
    return table if hasattr(table, "columns") else np.asanyarray(table)
