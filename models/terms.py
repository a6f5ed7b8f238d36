"""Word counts as tf-idf weights."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.dataset import Dataset, Floats, Matrix
from ssl_ppl.core.families.discrete import require_range


def inverse_document_frequency(dataset: Dataset) -> Floats:
    containing = dataset.weight @ (_counts(dataset) > 0)
    return np.log((1 + dataset.weight.sum()) / (1 + containing)) + 1


def weighted_terms(dataset: Dataset, idf: Floats) -> Matrix:
    """Sparse rows of `log(1 + count) * idf`."""
    X = _counts(dataset).astype(float)
    X.data = np.log1p(X.data) * idf[X.indices]
    return X


def _counts(dataset: Dataset) -> Matrix:
    """The counts in sparse form. A missing cell is a word that was not seen."""
    require_range(dataset.X, "counts")
    return sparse.csr_array(np.nan_to_num(dataset.X) if dataset.has_missing else dataset.X)
