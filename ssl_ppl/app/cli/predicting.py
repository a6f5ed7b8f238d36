"""Write a table with a fit's predictions, a block of rows at a time if it stays on disk."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ssl_ppl.core.arrays import Floats
from ssl_ppl.tables.disk import RowReader, is_on_disk
from ssl_ppl.tables.files.predictions import predictions
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.files.writing.formats import write_table


def write_predictions(
    out: Path, table: Table, numbers: RowNumbers, fitted: Any
) -> tuple[str, dict[str, Any]]:
    """One call predicts all the rows, so that a warning about their columns comes once."""
    tally, added = np.zeros(len(fitted.classes), int), list[str]()

    def labelled(cells: pl.DataFrame, p: Floats) -> pl.DataFrame:
        own = predictions(fitted.classes, p, cells.columns)
        tally[:], added[:] = tally + np.bincount(p.argmax(1), minlength=len(tally)), own.columns
        return pl.DataFrame([*cells, *own])

    blocks = RowReader(table.cells).blocks() if is_on_disk(table.cells) else [table.cells]
    has_commas = fitted.columns.has_decimal_commas and table.separator != ","
    with numbers.in_errors():
        pairs = _paired(blocks, fitted.predict_proba_blocks(table.cells))
        write_table(out, table, has_commas, (labelled(*pair) for pair in pairs))
    names = [own if isinstance(own, int | float) else str(own) for own in fitted.classes.tolist()]
    counts, size = dict(zip(names, tally.tolist(), strict=True)), int(tally.sum())
    shares = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    text = f"Wrote {size:,} rows to {out}. Column {added[0]!r} holds {shares}."
    return text, {"out": str(out), "rows": size, "added": added, "predicted": counts}


def _paired(
    blocks: Iterable[pl.DataFrame], probabilities: Iterator[Floats]
) -> Iterator[tuple[pl.DataFrame, Floats]]:
    """Each block with the probabilities of its rows, which come in blocks of other sizes."""
    parts: list[Floats] = []
    for cells in blocks:
        while sum(map(len, parts)) < len(cells):
            parts.append(next(probabilities))
        p, *parts = np.split(np.concatenate(parts), [len(cells)])
        yield cells, p
