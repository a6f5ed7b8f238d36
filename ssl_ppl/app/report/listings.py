"""The report's tables: the classes, and short lists of rows that deserve a look."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ssl_ppl.advice.active import Shortlist, choose
from ssl_ppl.app.report.rows import ScoredRows
from ssl_ppl.auto.dispatch import Fitted
from ssl_ppl.auto.findings import looks_mislabelled
from ssl_ppl.auto.held_out import scored_rows
from ssl_ppl.core.arrays import Floats, Frame, Indices, Matrix
from ssl_ppl.fitting.posterior import Posterior
from ssl_ppl.fitting.predictor import Predictor
from ssl_ppl.tables.frames import is_frame, is_pandas, take

_MOST_LISTED, _MOST_COLUMNS, _MOST_CLASSES, _MOST_LETTERS = 25, 12, 50, 120
_SUGGESTED = 10


class Listing(NamedTuple):
    """A short table of rows for the page."""

    total: int  #: how many rows there were to list
    columns: list[str]
    hidden_columns: int
    rows: list[tuple[Hashable, object, list[str]]]  #: a row's name, the finding about it, its cells


class ClassLine(NamedTuple):
    code: int
    labelled: int
    predicted: int  #: among the scored rows that have no label
    share: float


def classes(fitted: Predictor, scored: ScoredRows) -> list[ClassLine]:
    """Count the labels and the predictions of the largest classes, in their own order."""
    count, shares = len(scored.classes), fitted.class_proportions
    labelled = np.bincount(scored.codes[scored.codes >= 0], minlength=count)
    predicted = np.bincount(scored.p.argmax(1)[scored.y < 0], minlength=count)
    largest = np.sort(np.argsort(-shares)[:_MOST_CLASSES]).tolist()
    return [ClassLine(k, int(labelled[k]), int(predicted[k]), float(shares[k])) for k in largest]


def least_certain(scored: ScoredRows) -> Listing:
    """List the least certain unlabelled rows, or of all rows if every one has a label."""
    pool = np.flatnonzero((scored.y < 0) | (scored.y >= 0).all())
    chosen = pool[np.argsort(scored.p.max(1)[pool], kind="stable")[:_MOST_LISTED]]
    return _with_top_two(scored, chosen)


def to_label(fitted: Fitted, scored: ScoredRows) -> Listing:
    """List the rows that `suggest` proposes."""
    candidates = Shortlist.of(fitted, scored.rows, scored.y >= 0, _SUGGESTED, scored.rows.seed)
    return _with_top_two(scored, choose(candidates, _SUGGESTED))


def suspects(looks_like: Mapping[int, Hashable], scored: ScoredRows) -> Listing:
    """List rows with their label and the class that they look like."""
    code = {name: k for k, name in enumerate(scored.classes.tolist())}
    pairs = [(scored.codes[row], code[name]) for row, name in looks_like.items()]
    return listing(scored, list(looks_like), pairs)


def suspects_of_one(fitted: Posterior, scored: ScoredRows) -> tuple[Listing, bool]:
    """List the suspect labels of a single model, and say whether it judged them held out."""
    positions, p, is_held_out = _judged(fitted, scored)
    doubted = looks_mislabelled(p, scored.codes[positions])
    names = scored.classes[p[doubted].argmax(1)].tolist()
    return suspects(dict(zip(positions[doubted], names, strict=True)), scored), is_held_out


def listing(scored: ScoredRows, positions: Sequence[int], findings: Sequence[object]) -> Listing:
    """List the first of these training rows, each with the finding about it and its cells."""
    listed = np.array(positions[:_MOST_LISTED], int)
    part = take(scored.cells, listed)
    if sparse.issparse(part):
        columns, hidden = ["largest cells (column: value)"], 0
        cells = [[_largest_cells(part[[i]])] for i in range(len(listed))]
    else:
        numbered = [f"column {j}" for j in range(min(part.shape[1], _MOST_COLUMNS))]
        names = list(getattr(part, "columns", numbered))
        shown = [j for j, name in enumerate(names) if not scored.is_ignored(name)][:_MOST_COLUMNS]
        columns, hidden = [brief(names[j]) for j in shown], part.shape[1] - len(shown)
        cells = [[brief(row[j]) for j in shown] for row in _as_rows(part)]
    rows = zip(scored.names(listed), findings[: len(listed)], cells, strict=True)
    return Listing(len(positions), columns, hidden, list(rows))


def brief(value: object) -> str:
    """Write a cell or a name as text of bounded length."""
    if pd.isna(value) is True:
        return ""
    text = str(value)
    if isinstance(value, float | np.floating):
        text = f"{value:.{15 if float(value).is_integer() else 6}g}"
    return text if len(text) <= _MOST_LETTERS else f"{text[: _MOST_LETTERS - 1]}…"


def _with_top_two(scored: ScoredRows, chosen: Indices) -> Listing:
    """List the `chosen` among the scored rows, each with its two most probable classes."""
    top_two = [[(k, p[k]) for k in np.argsort(-p, kind="stable")[:2]] for p in scored.p[chosen]]
    return listing(scored, scored.positions[chosen].tolist(), top_two)


def _judged(fitted: Posterior, scored: ScoredRows) -> tuple[Indices, Floats, bool]:
    """Give the labelled rows' positions and probabilities, held out if the fit has those."""
    known, left_out = scored.y >= 0, fitted._result.left_out
    positions, p = scored.positions[known], scored.p[known]
    is_same_table = np.array_equal(fitted._positions[fitted._sample.y >= 0], positions)
    if left_out is None or not is_same_table or len(positions) < scored.num_labeled:
        return positions, p, False
    y = scored.y[known]
    tested = scored_rows(fitted._sample.labelled)
    has_peers = np.bincount(y)[y[tested]] > 1  # A class's only label cannot be left out.
    p[tested[has_peers]] = np.exp(left_out[has_peers])
    return positions, p, True


def _as_rows(part: Frame | Matrix) -> Iterable[Sequence[object]]:
    if is_pandas(part):
        return part.itertuples(index=False, name=None)
    return part.rows() if is_frame(part) else np.asanyarray(part)


def _largest_cells(row: Matrix) -> str:
    top = np.argsort(-np.abs(row.data.astype(float)), kind="stable")[:8]
    return ", ".join(f"{row.indices[j]}: {brief(row.data[j])}" for j in top)
