"""Coordinates and colours for the page's SVG, whose plotting areas are 1000 units wide."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ssl_ppl.app.report.rows import ScoredRows, bounded_sample
from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.wild_cells import without_wild_cells
from ssl_ppl.models.parts.bases.scaling import PCA

_MOST_POINTS, _MOST_STEPS = 1500, 300
# The first seven are Okabe and Ito's, which stay apart for colour-blind readers.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#6a3d9a")
_DOUBT = ((205, 211, 218), (238, 125, 60), (110, 10, 40))


class Point(NamedTuple):
    x: int
    y: int
    name: Hashable
    label: int  #: or -1
    predicted: int
    confidence: float


class RowMap(NamedTuple):
    points: list[Point]  #: the surest first, so that they do not hide the doubtful
    axes: str  #: what they show, in words


class Lines(NamedTuple):
    paths: list[str]  #: in an area 200 units high
    low: float
    high: float


def colour(code: int) -> str:
    return _PALETTE[code] if code < len(_PALETTE) else f"hsl({code * 137.5 % 360:.0f} 55% 42%)"


def shade(confidence: float, num_classes: int) -> str:
    """Choose a colour from pale grey, for certainty, to dark red, for a guess."""
    doubt = np.clip((1 - confidence) / (1 - 1 / num_classes), 0, 1) ** 0.75
    channels = (np.interp(doubt, [0, 0.5, 1], c) for c in zip(*_DOUBT, strict=True))
    return "#" + "".join(f"{round(float(value)):02x}" for value in channels)


def row_map(scored: ScoredRows) -> RowMap:
    """Place a sample of the rows on a plane, for the map."""
    chosen = bounded_sample(scored.y, _MOST_POINTS, scored.rows.seed)
    chosen = chosen[np.argsort(-scored.p[chosen].max(1), kind="stable")]
    plane, axes = _plane(without_wild_cells(scored.rows[chosen])[0])
    # A few wild rows would otherwise squeeze the rest into a corner.
    low, high = np.quantile(plane, [0.02, 0.98], axis=0)
    plane = np.clip(plane, 1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low)
    x, y = _stretched(plane[:, 0], 1000), 750 - _stretched(plane[:, 1], 750)
    p, names = scored.p[chosen], scored.names(scored.positions[chosen])
    columns = x.tolist(), y.tolist(), names, scored.y[chosen], p.argmax(1), p.max(1)
    return RowMap([Point(*parts) for parts in zip(*columns, strict=True)], axes)


def lines(series: Floats) -> Lines | None:
    """Turn each row of `series[line, step]` into the points of a polyline, all on one scale."""
    series = series[:, np.isfinite(series).all(0)]
    if series.shape[1] < 2:
        return None
    steps = np.unique(np.linspace(0, series.shape[1] - 1, _MOST_STEPS).astype(int))
    series, x = series[:, steps], _stretched(steps, 1000)
    heights = 200 - _stretched(series, 200)
    paths = [" ".join(f"{a},{b}" for a, b in zip(x, line, strict=True)) for line in heights]
    return Lines(paths, float(series.min()), float(series.max()))


def _plane(rows: Dataset) -> tuple[Floats, str]:
    if rows.num_features == 2 and not rows.is_sparse:
        across, up = rows.columns or ("column 0", "column 1")
        return np.where(np.isnan(rows.X), rows.summary.mean, rows.X), f"{across} across, {up} up"
    scores = PCA.of(rows, "standard", 32)(rows)[:, :2]
    if scores.shape[1] == 2:
        return scores, "the two directions in which the standardised rows vary most"
    jitter = rows.rng().random(len(rows))
    return np.column_stack([scores, jitter]), "the rows' one direction across, at random heights"


def _stretched(values: Floats | Indices, length: int) -> Indices:
    extent = np.ptp(values)
    shares = (values - values.min()) / extent if extent > 0 else np.full(values.shape, 0.5)
    return np.rint(length * shares).astype(int)
