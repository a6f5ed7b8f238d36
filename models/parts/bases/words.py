"""Tell whether a table holds word counts, and weight them if it does."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.families.discrete import require_range
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.geometry.tf_idf import inverse_document_frequency, tf_idf
from ssl_ppl.models.parts import Dataset

#: A mostly empty table with fewer columns may well count other things than words.
VOCABULARY = 1000


def is_text(dataset: Dataset) -> bool:
    """Whether the table is like word counts: many columns, mostly zero, and never negative.

    Indicators beside measurements are not, and nor are a few hundred columns of amounts.
    """
    return dataset.pool.cached("is_text", lambda: _is_text(dataset.pool))


def _is_text(dataset: Dataset) -> bool:
    if dataset.num_features < 100:
        return False
    X = dataset.sample(1000)[0].X
    X = sparse.csr_array(X if dataset.is_sparse else np.nan_to_num(X))
    if X.nnz > 0.1 * X.shape[0] * X.shape[1] or _holds_amounts(X) or _holds_measurements(X):
        return False
    return bool(
        np.fmin.reduce(dataset.X.data if dataset.is_sparse else dataset.X, None, initial=0) >= 0
    )


def _holds_amounts(X: Matrix) -> bool:
    """Whether `X` has fractions, and neither the width nor the equal row lengths of tf-idf."""
    if X.shape[1] >= VOCABULARY or X.dtype.kind != "f" or not (X.data % 1).any():
        return False
    lengths = X.sum(1), squared_norms(X)
    return not any(np.allclose(own[own > 0], own.max(), rtol=1e-3) for own in lengths)


def _holds_measurements(X: Matrix) -> bool:
    """Whether some column is mostly neither 0 nor 1, while nearly all the others are flags.

    That is no text: where the commonest words repeat in most documents, rarer ones repeat too.
    """
    filled, beyond_flag = (
        np.bincount(X.indices[cells], minlength=X.shape[1])
        for cells in (X.data != 0, (X.data != 0) & (X.data != 1))
    )
    is_measured = beyond_flag > X.shape[0] / 2
    return is_measured.any() and (beyond_flag[~is_measured] > 0).sum() < 0.05 * (filled > 0).sum()


def idf_of(dataset: Dataset, drop_singles: bool = False) -> Floats:
    """Find each word's inverse document frequency.

    With `drop_singles`, a word that only one document has gets zero, since it links no two rows.
    """
    containing = dataset.weight @ (word_counts(dataset) > 0)
    idf = inverse_document_frequency(containing, float(dataset.weight.sum()))
    shared = containing > dataset.weight.min()
    return idf * shared if drop_singles and shared.any() else idf


def weighted_words(dataset: Dataset, idf: Floats) -> Matrix:
    """Turn the table's word counts into sparse tf-idf rows."""
    return tf_idf(word_counts(dataset), idf)


def equally_long_documents(dataset: Dataset, idf: Floats, length: float) -> Matrix:
    """Turn word counts into tf-idf rows that sum to `length`. An empty row stays empty."""
    X = weighted_words(dataset, idf)
    X.data *= np.repeat(length / np.maximum(X.sum(1), 1e-300), np.diff(X.indptr))
    return X


def word_counts(dataset: Dataset) -> Matrix:
    """Read the counts as sparse rows. A missing cell is a word that was not seen."""
    require_range(dataset.X, "counts")
    return sparse.csr_array(np.nan_to_num(dataset.X) if dataset.has_missing else dataset.X)
