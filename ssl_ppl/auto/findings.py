"""Find the training rows that deserve a look: suspect labels, and rows far from every label."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ssl_ppl.core.arrays import Floats, Indices, Mask, Matrix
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
    sample_is_far: Mask  #: whether each row of the ensemble's sample is far from every label
    failures: Sequence[tuple[str, str]] = ()  #: a candidate's name, and the reason


def find_rows(
    distinct: Dataset, destination: Indices, suggested: Indices, distance: Floats, sampled: Indices
) -> RowFindings:
    """Report what was found of the distinct rows under the numbers that they had in the table.

    Args:
        destination: for each row of the table, its distinct row, or -1 if its weight is zero.
        suggested: for each distinct row, the class that seems truer than its label, or -1.
        distance: the `remoteness` of each distinct row.
        sampled: the distinct rows that make up the ensemble's sample.
    """
    names, distance = distinct.classes.tolist(), distance * (distinct.y < 0)
    sample_is_far = distance[sampled] > 1
    has_weight = destination >= 0
    suggested = np.where(has_weight, suggested[destination], -1)
    suspects = {int(row): names[suggested[row]] for row in np.flatnonzero(suggested >= 0)}
    distance = distance[destination] * has_weight
    far = np.flatnonzero(distance > 1)
    far = far[np.argsort(-distance[far])]
    y = distinct.y[destination[has_weight]]
    return RowFindings(int((y >= 0).sum()), int((y < 0).sum()), suspects, far, sample_is_far)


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
