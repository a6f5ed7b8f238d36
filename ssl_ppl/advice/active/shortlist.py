"""The rows that a batch is chosen from, and which of them are labelled already."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssl_ppl.auto.dispatch import Fitted
from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.core.arrays import Indices, Mask
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.geometry.k_means import nearest_centre
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.duplicates import row_hashes
from ssl_ppl.inference.run import SAMPLE_ROWS
from ssl_ppl.models.parts.bases.scaling import Scaler

NODES = 1500  #: The first this many rows of a shortlist do not depend on the labels.
_SAMPLE = 8192


@dataclass(frozen=True, eq=False)
class Shortlist:
    """A bounded sample of a table's distinct rows, in random order. Each counts once."""

    fitted: Fitted | None
    table: Dataset
    positions: Indices  #: in the table
    rows: Dataset
    is_open: Mask  #: whether a row may be proposed
    anchors: Indices  #: for each label, its row or else the nearest one
    rng: np.random.Generator

    @classmethod
    def of(
        cls, fitted: Fitted | None, table: Dataset, labelled: Mask | None, k: int, seed: int | None
    ) -> Self:
        """Sample the table, and mark the rows that are `labelled` or that the fit saw labelled."""
        rng, hashes = np.random.default_rng(seed), _hashes(table)
        salt = rng.integers(2**64, dtype=np.uint64) | np.uint64(1)
        order = np.unique(hashes * salt, return_index=True)[1]  # It shuffles and drops duplicates.
        source = _remembering_labels(fitted, is_optional=labelled is not None)
        # `count` is the number of the fit's labelled rows that are yet to be found in the table.
        count = 0 if source is None else int((source._sample.y >= 0).sum())
        marked = hashes[:0] if labelled is None else hashes[labelled]
        if source and count and (places := _places(source, table)) is not None:
            marked, count = np.append(marked, hashes[places]), 0
        is_marked = np.isin(hashes[order], marked)
        kept = np.where(
            is_marked, is_marked.cumsum() <= NODES, (~is_marked).cumsum() <= max(_SAMPLE, k + count)
        )
        positions, is_labelled = order[kept], is_marked[kept]
        rows, anchors = table[positions], np.flatnonzero(is_labelled)
        if source and count:
            is_seen, nearest = _recognised(source, rows)
            is_labelled, anchors = is_labelled | is_seen, np.union1d(anchors, nearest)
        return cls(fitted, table, positions, rows, ~is_labelled, anchors, rng)


def read_mask(labeled: ArrayLike, size: int) -> Mask:
    """Read the argument `labeled`, which is a mask or a list of positions."""
    values = np.asarray(labeled)
    if values.dtype == bool and values.shape == (size,):
        return values
    is_whole = values.ndim == 1 and (values.dtype.kind in "iu" or not values.size)
    if not (is_whole and ((values >= 0) & (values < size)).all()):
        raise ValueError(
            f"labeled= must be a mask with one entry for each of the {size} rows of X, such as "
            f"y >= 0, or positions from 0 to {size - 1}."
        )
    return np.isin(np.arange(size), values)


def _hashes(rows: Dataset) -> NDArray[np.uint64]:
    """Hash each row's cells and extras. Beside a given graph, the cells may be all alike."""
    hashes = row_hashes(rows.X)
    for _, extra in sorted(rows.extras.items()):
        if extra.dtype.kind in "biuf" and extra.size:
            table = extra if extra.ndim == 2 else extra.reshape(len(rows), -1)
            hashes = hashes * np.uint64(3) + row_hashes(table)
    return hashes


def _remembering_labels(fitted: Fitted | None, is_optional: bool) -> Fitted | None:
    """Find the fit, or a member of it, whose sample holds every labelled training row."""
    if fitted is None:
        return None
    if isinstance(fitted, Ensemble):
        if (fitted._sample.y >= 0).sum() < NODES // 2:
            return fitted
        fitted = next(m.posterior for m in fitted._members.values() if m.is_labels_only)
    if len(fitted._sample) < SAMPLE_ROWS or (fitted._sample.y >= 0).sum() < SAMPLE_ROWS // 2:
        return fitted
    if is_optional:
        return None
    raise ValueError(
        f"The fit has {SAMPLE_ROWS // 2:,} labels or more, and remembers only some of their rows. "
        "Pass labeled=, a mask of the labelled rows of X."
    )


def _places(fitted: Fitted, table: Dataset) -> Indices | None:
    """Give the positions of a posterior's labelled rows, if the table still has them there."""
    if isinstance(fitted, Ensemble):
        return None
    known, places = fitted._labelled(None, None, None)
    if places.max() >= len(table):
        return None
    found = fitted._encode(replace(table[places], y=known.y, target=known.target))
    if np.array_equal(_hashes(found), _hashes(known)):
        return places
    if known.is_sparse or found.is_sparse or known.extras or found.X.shape != known.X.shape:
        return None
    return places if (np.abs(found.X - known.X) <= 1e-3 * known.X.std(0)).all() else None


def _recognised(fitted: Fitted, rows: Dataset) -> tuple[Mask, Indices]:
    """Find which rows the fit has seen with a label, and the row nearest to each of its labels.

    A posterior keeps its rows encoded, with rounding that can depend on the batch. So a row that
    is very near to a labelled one counts as that row.
    """
    known = fitted._sample.labelled
    if not isinstance(fitted, Ensemble):  # A model may encode a row otherwise once it has a label.
        rows = fitted._encode(replace(rows, y=np.zeros_like(rows.y)))
    ours, theirs = _hashes(rows), _hashes(known)
    is_seen = np.isin(ours, theirs)
    _, anchors, _ = np.intersect1d(ours, theirs, return_indices=True)
    unmatched = np.flatnonzero(~np.isin(theirs, ours))
    if not len(unmatched) or rows.num_features != known.num_features:
        return is_seen, anchors
    scaler = Scaler.of(rows, "none")
    points, sought = scaler(rows), scaler(known[unmatched])
    nearest = nearest_centre(sought, points)
    gap = squared_norms(sought - points[nearest])
    is_seen[nearest[gap <= 1e-7 * np.median(squared_norms(points))]] = True
    return is_seen, np.union1d(anchors, nearest)
