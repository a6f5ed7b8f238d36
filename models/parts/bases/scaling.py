"""Rows as points of a Euclidean space, which priors built on distances need."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.geometry.distances import unit_rows
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.words import inverse_document_frequency, is_text, weighted_terms
from ssl_ppl.storage.forms import saved

#: "standard" gives every column the same spread, and "none" keeps the columns' own units.
#: "capped" keeps them too, but shrinks the widest quarter of the columns to the next one's spread.
#: All three read word counts as tf-idf rows; "raw" is "none" for any table at all.
Scaling: TypeAlias = Literal["standard", "capped", "none", "raw"]

_PCA_ROWS, _PCA_SIZE = 10_000, 256


@saved("state.space")
@dataclass(frozen=True, eq=False)
class Scaler:
    """Dense columns are centred and scaled, and missing cells take the mean.

    Word counts become tf-idf rows of unit length. Other sparse rows are only scaled.
    """

    centre: Floats
    factor: Floats
    is_text: bool
    is_sparse: bool

    @staticmethod
    def of(dataset: Dataset, scaling: Scaling) -> "Scaler":
        if scaling not in get_args(Scaling):
            raise ValueError(f"scaling must be one of {get_args(Scaling)}, not {scaling!r}.")
        dataset = dataset.pool
        mean, scale = dataset.summary
        if scaling != "raw" and is_text(dataset):
            return Scaler(
                0 * mean, inverse_document_frequency(dataset, drop_singles=True), True, True
            )
        cap = (
            scale.max() if scaling in ("none", "raw") else np.quantile(scale, 0.75, method="lower")
        )
        if scaling == "standard" or (scaling == "capped" and scale.min() > 0.8 * cap):
            cap = 0
        return Scaler(mean, 1 / np.maximum(scale, cap), False, dataset.is_sparse)

    def __call__(self, dataset: Dataset) -> Matrix:
        if self.is_text:
            return unit_rows(weighted_terms(dataset, self.factor))
        if self.is_sparse:
            X = (
                np.where(np.isnan(dataset.X), self.centre, dataset.X)
                if dataset.has_missing
                else dataset.X
            )
            return sparse.csr_array(X) @ sparse.diags_array(self.factor)
        Z = (dataset.X.toarray() if dataset.is_sparse else dataset.X) - self.centre
        Z *= self.factor
        # Beyond this every row is equally far from the data, and squares would overflow.
        return np.clip(np.nan_to_num(Z, copy=False) if dataset.has_missing else Z, -1e9, 1e9, out=Z)


@saved("state.principal")
@dataclass(frozen=True, eq=False)
class PCA:
    """The leading principal components of a space, from a bounded sample of the rows."""

    space: Scaler
    axes: Floats  #: [column, component]
    offset: Floats
    variance: Floats

    @staticmethod
    def of(dataset: Dataset, scaling: Scaling, size: int = _PCA_SIZE) -> "PCA":
        def study(pool: Dataset) -> PCA:
            space, (rows, _) = Scaler.of(pool, scaling), pool.sample(_PCA_ROWS)
            return PCA(space, *principal_axes(space(rows), rows.weight, size))

        return dataset.cached_for_pool(("principal", scaling, size), study)

    def __call__(self, dataset: Dataset) -> Floats:
        return self.space(dataset) @ self.axes - self.offset
