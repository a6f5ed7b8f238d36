"""What `auto` finds out about particular rows: suspect labels, and rows far from every label."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ssl_ppl.core.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
)
from ssl_ppl.core.geometry.distances import squared_distances
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.wild_cells import without_wild_cells
from ssl_ppl.core.runtime.rowwise import rowwise
from ssl_ppl.models.parts.bases.scaling import Scaler
from ssl_ppl.storage.forms import saved


@saved("ensemble.notes")
class RowFindings(NamedTuple):
    """What the summary says of particular training rows."""

    num_labeled: int
    num_unlabeled: int
    suspect_labels: dict[int, Hashable]
    far_rows: Indices
    sample_is_far: Mask  #: for each row of the bounded sample
    failures: Sequence[tuple[str, str]] = ()  #: a candidate's name, and the reason


def looks_mislabelled(p: Floats, y: Indices, weight: Floats | None = None) -> Mask:
    """Find the labelled rows that have an improbable label, and a probable other class.

    Every label of a rare class may be improbable. So a label is suspect only if it would still be
    improbable were all the classes equally common.
    """
    if not len(y):
        return np.zeros(0, bool)
    evened = p / np.maximum(np.average(p, 0, weight), 1e-300)
    evened /= evened.sum(1, keepdims=True)
    return (np.maximum(p, evened)[np.arange(len(y)), y] < 0.1) & (p.max(1) > 0.5)


def remoteness(dataset: Dataset, labelled: Indices) -> Floats:
    """Give each row's distance to the nearest label. Over 1 is far by the labels' own spacing."""
    if len(labelled) < 2:
        return np.zeros(len(dataset))
    tame, _ = without_wild_cells(dataset)
    scaler = Scaler.of(tame, "standard")
    known = scaler(tame[labelled])
    unit = 1 if scaler.is_sparse else 1 / np.maximum(known.std(0), 0.5)

    among = squared_distances(known * unit, known * unit) + np.diag(np.full(len(labelled), np.inf))
    spacing = np.quantile(np.sqrt(among.min(1)), 0.9)
    parts = (
        np.asarray(_to_nearest(scaler(block), known, unit))[new] for block, new in dataset.blocks()
    )
    return np.concatenate(list(parts)) / (1.5 * spacing or 1.0)


@rowwise(batch=1024)
def _to_nearest(points: Matrix, known: Matrix, unit: Floats | int) -> Floats:
    return squared_distances(points * unit, known * unit).min(1) ** 0.5
