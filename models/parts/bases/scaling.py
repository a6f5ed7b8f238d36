"""Put the columns in units in which distances between rows make sense, and find their main axes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.geometry.distances import affine, dense, unit_rows
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import Dataset, saved
from ssl_ppl.models.parts.bases.words import idf_of, is_text, weighted_words
from ssl_ppl.models.parts.fields import require_choice

#: "standard" gives every column the same spread, and "none" keeps the columns' own units.
#: "capped" keeps them too, but shrinks the widest quarter of the columns to the next one's spread.
#: All three read word counts as tf-idf rows; "raw" is "none" for any table at all.
type Scaling = Literal["standard", "capped", "none", "raw"]

_PCA_ROWS, _PCA_SIZE = 10_000, 256
_FARTHEST = 1e9  # Beyond this every row is equally far from the data, and squares would overflow.


@saved("state.space")
@dataclass(frozen=True, eq=False)
class Scaler:
    """Centres and scales dense columns, and gives a missing cell its column's mean.

    Word counts become tf-idf rows of unit length. Other sparse rows are only scaled.
    """

    centre: Floats
    factor: Floats  #: multiplies each column; for word counts, the idf
    is_text: bool
    is_sparse: bool

    @staticmethod
    def of(dataset: Dataset, scaling: Scaling) -> Scaler:
        require_choice(Scaling, scaling=scaling)
        pool = dataset.pool
        mean, scale = pool.summary
        if scaling != "raw" and is_text(pool):
            return Scaler(0 * mean, idf_of(pool, drop_singles=True), True, True)
        cap = np.quantile(scale, 1 if scaling in ("none", "raw") else 0.75, method="lower")
        if scaling == "standard" or (scaling == "capped" and scale.min() > 0.8 * cap):
            cap = 0
        return Scaler(mean, 1 / np.maximum(scale, cap), False, pool.is_sparse)

    @property
    def key(self) -> Hashable:
        """It is equal for scalers that do the same, so that models can share their work."""
        return self.centre.tobytes(), self.factor.tobytes(), self.is_text

    def __call__(self, dataset: Dataset) -> Matrix:
        return dataset.cached_in_block(self.key, lambda: self._scaled(dataset))

    def _scaled(self, dataset: Dataset) -> Matrix:
        if self.is_text:
            return unit_rows(weighted_words(dataset, self.factor))
        if not self.is_sparse:
            return _standardised(dense(dataset.cells), self.centre, self.factor)
        X = dataset.X
        filled = np.where(np.isnan(X), self.centre, X) if dataset.has_missing else X
        return sparse.csr_array(filled) @ sparse.diags_array(self.factor)


@rowwise()
def _standardised(X: Floats, centre: Floats, factor: Floats) -> Floats:
    xp, Z = namespace(X), X - centre
    Z *= factor
    return xp.where(xp.isnan(Z), 0, xp.clip(Z, -_FARTHEST, _FARTHEST))


@saved("state.principal")
@dataclass(frozen=True, eq=False)
class PCA:
    """Gives the scores of scaled rows on their leading principal components."""

    scaler: Scaler
    axes: Floats  #: [column, component]
    offset: Floats  #: the mean score before centring
    variance: Floats

    @staticmethod
    def of(dataset: Dataset, scaling: Scaling, size: int = _PCA_SIZE) -> PCA:
        """Learn up to `size` components from a bounded sample of the rows."""
        scaler = Scaler.of(dataset, scaling)

        def learn(pool: Dataset) -> PCA:
            rows, _ = pool.sample(_PCA_ROWS)
            return PCA(scaler, *principal_axes(scaler(rows), rows.weight, size, pool.seed))

        return dataset.studied(("principal", scaler.key, size), learn)

    def __call__(self, dataset: Dataset) -> Floats:
        return dataset.cached_in_block(
            self, lambda: affine(self.scaler(dataset), self.axes, self.offset)
        )
