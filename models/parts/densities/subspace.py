"""Components for wide tables, which differ along a few axes and share one density off them.

Independent columns count the same evidence many times over, and a full covariance has more
parameters than the rows can fix. Either lets a component take the pool from the labels.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.families import KnownDensity
from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.geometry.distances import dense, squared_norms
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.rows.moments import extremes
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, Static, saved
from ssl_ppl.models.parts.bases.scaling import Scaler
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.gaussians import Gaussian
from ssl_ppl.models.parts.densities.idle_columns import class_difference_p_values

_USUAL_AXES, _MOST_AXES, _MOST_TELLING = 16, 32, 8
#: A table with more real columns is wide. With fewer, the last of the usual axes would be noise.
MOST_NARROW = 3 * _USUAL_AXES
_ROWS = 8192
_MOST_MISSING = 0.1  # Beyond this share of filled-in cells, rows would cluster by what they lack.


@saved("state.projection")
class Projection(NamedTuple):
    """Orthonormal axes in the scaled columns, and the normal density of what lies off them."""

    mean: Floats  #: of the scaled rows
    axes: Floats  #: [column, axis]
    noise: Floats  #: the variance in each direction off the axes
    log_height: Floats  #: the log density there at zero, with the Jacobian of the scaling


@saved("state.subspace")
class SubspaceState(NamedTuple):
    """A `Scaler`'s fields, which a program can take only as arrays, and what followed from them."""

    centre: Floats
    factor: Floats
    kind: Static[tuple[bool, bool]]  #: whether the rows are text, and whether they are sparse
    projection: Projection
    within: Any = None  #: what the family on the axes learned of the scores
    #: How many clusters the labels can name: one for every six, in steps that share compiled code.
    num_clusters: Static[int] = Static(0)

    @property
    def rank(self) -> int:
        return self.projection.axes.shape[1]

    @property
    def scaler(self) -> Scaler:
        return Scaler(self.centre, self.factor, *self.kind.value)

    def encode(self, dataset: Dataset) -> Dataset:
        """Replace the leading columns by their scores, and by the log density of the remainder."""
        width, scaler = len(self.factor), self.scaler

        def encoded(block: Dataset) -> Floats:
            own = block if block.num_features == width else block.select(range(width))
            return np.hstack([_projected(scaler(own), self.projection), dense(block.X[:, width:])])

        X = np.vstack([encoded(block)[new] for block, new in dataset.blocks()])
        return replace(dataset, X=X, columns=None)

    def decode(self, encoded: Floats) -> Floats:
        """Undo `encode` along the last axis, with a draw of the remainder that the scores seed."""
        scores, _, others = np.split(np.asarray(encoded, float), [self.rank, self.rank + 1], -1)
        mean, axes, noise, _ = self.projection
        rng = np.random.default_rng(scores.flat[:8].view(np.uint64))
        off = rng.normal(0, np.sqrt(noise), (*scores.shape[:-1], len(mean)))
        Z = mean + (scores - off @ axes) @ axes.T + off
        X = Z / np.where(self.factor > 0, self.factor, np.inf)  # A word may have no weight.
        return np.concatenate([X if self.scaler.is_sparse else X + self.centre, others], -1)


@saved("family.subspace")
@dataclass(frozen=True)
class Subspace(Components):
    """Components that differ only along the pool's main axes, and are one normal off them.

    Args:
        rank: how many principal axes there are. The default takes those that stand out from noise,
            and any column in which the labels show a difference that those axes miss.
        within: the family of the rows' scores on the axes. Its sites and priors are in those.
    """

    rank: int | None = None
    within: Components = Gaussian("full")

    def __post_init__(self) -> None:
        if self.rank is not None:
            require_counts(rank=self.rank)

    def prepare(self, dataset: Dataset) -> SubspaceState:
        return self.learn(dataset)[0]

    def learn(self, dataset: Dataset) -> tuple[SubspaceState, bool]:
        """Find the state, and whether any axis stands out from what independent columns give."""
        rows, _ = dataset.sample(_ROWS)
        scaler, classes = _scaler(dataset), len(dataset.classes)
        Z, share = scaler(rows), rows.weight / rows.weight.sum()
        mean = share @ Z
        total = max(share @ squared_norms(Z) - mean @ mean, 1e-12)
        most = self.rank or int(np.clip(classes, _USUAL_AXES, _MOST_AXES))
        axes, _, variance = principal_axes(Z, rows.weight, most, rows.seed)
        standing = _standing_out(variance, total, *Z.shape)
        if self.rank is None:
            axes = _with_telling_columns(axes[:, : max(standing, classes, 1)], Z, rows)
        axes = axes[:, : max(Z.shape[1] - 1, 1)]

        off = Z.shape[1] - axes.shape[1]
        left = total - share @ np.square(Z @ axes - mean @ axes).sum(1)
        noise = max(left, 1e-6 * total) / max(off, 1)
        jacobian = 0.0 if scaler.is_text else np.log(scaler.factor).sum()
        log_height = jacobian - off / 2 * np.log(2 * np.pi * noise)
        projection = Projection(mean, axes, np.array(noise), np.array(log_height))
        kind = Static((scaler.is_text, scaler.is_sparse))
        state = SubspaceState(scaler.centre, scaler.factor, kind, projection)
        within = self._prepare_within(state.encode(rows).select(range(state.rank)))
        clusters = Static(min(4 * int(np.sum(dataset.y >= 0) // 24), 32))
        return state._replace(within=within, num_clusters=clusters), standing > 0

    def _prepare_within(self, scores: Dataset) -> object:
        """Shrink a covariance matrix more as it grows, or it fits the noise of a few labels."""
        if not (isinstance(self.within, Gaussian) and self.within.covariance in ("tied", "full")):
            return self.within.prepare(scores)
        summary, mode = self.within.prepare(scores)
        return summary, mode * max(scores.num_features / 4, 1)

    def __call__(self, data: Data, state: SubspaceState, **each: int) -> ComponentsLike:
        scores: Any = self.within(data, state.within, **each)
        return [(list(range(state.rank)), scores), ([state.rank], KnownDensity(*each.values()))]


@dataclass(frozen=True)
class ByShape(Components):
    """A `Subspace` for a wide table whose columns go together, and else a diagonal `Gaussian`."""

    def prepare(self, dataset: Dataset) -> object:
        if dataset.num_features > MOST_NARROW and _missing_share(dataset) <= _MOST_MISSING:
            state, has_main_axes = Subspace().learn(dataset)
            if has_main_axes:
                return state
        return Gaussian().prepare(dataset)

    def __call__(self, data: Data, state: Any, **each: int) -> ComponentsLike:
        family = Subspace() if isinstance(state, SubspaceState) else Gaussian()
        return family(data, state, **each)


@rowwise()
def _projected(Z: Matrix, projection: Projection) -> Floats:
    """Give each scaled row's scores, and then the log density of the rest of it."""
    mean, axes, noise, log_height = projection
    scores = Z @ axes - mean @ axes
    squares = squared_norms(Z) - 2 * (Z @ mean) + mean @ mean - squared_norms(scores)
    return namespace(scores).column_stack([scores, log_height - squares / (2 * noise)])


def _scaler(dataset: Dataset) -> Scaler:
    """Standardise the columns, but let no rare value lie more than eight units from the rest."""
    if (standard := Scaler.of(dataset, "standard")).is_text:
        return standard
    rows, _ = dataset.sample(POOL_SAMPLE)
    ends = [dense(rows.X.min(0)), dense(rows.X.max(0))] if rows.is_sparse else extremes(rows.X)
    return replace(standard, factor=1 / np.fmax(1 / standard.factor, np.ptp(ends, 0).ravel() / 8))


def _standing_out(variance: Floats, total: float, num_rows: int, num_columns: int) -> int:
    """Count the leading variances that lie above Marchenko and Pastur's bound for the rest."""
    left = np.maximum(total - np.cumsum(variance) + variance, variance)
    rest = left / (num_columns - np.arange(len(variance)))
    ratio = variance / (rest * (1 + np.sqrt(num_columns / num_rows)) ** 2)
    return int(np.cumprod(ratio > 1).sum()) if ratio[0] > 1.1 else 0  # Chance adds under a tenth.


def _with_telling_columns(axes: Floats, Z: Matrix, rows: Dataset) -> Floats:
    """Add columns that tell the classes apart by themselves, which no correlation would reveal."""
    labelled = np.flatnonzero(rows.y >= 0)
    if sparse.issparse(Z) or not len(rows.classes) or not len(labelled):
        return axes
    remainders = rows[labelled].with_features(Z[labelled] - Z[labelled] @ axes @ axes.T)
    # A column that is mostly one value fools the test, and a component could shrink onto it.
    is_spread = np.ptp(np.quantile(Z[:POOL_SAMPLE], [[0.25, 0.5], [0.5, 0.75]], 0), 0).all(0)
    p_value = np.where(is_spread, class_difference_p_values(remainders), 1)
    best = np.argsort(p_value)[:_MOST_TELLING]
    telling = np.arange(len(axes))[:, None] == best[p_value[best] < 0.01 / len(axes)]
    return np.linalg.qr(np.hstack([axes, telling])).Q if telling.any() else axes


def _missing_share(dataset: Dataset) -> float:
    return float(np.isnan(dataset.sample(POOL_SAMPLE)[0].X).mean()) if dataset.has_missing else 0.0
