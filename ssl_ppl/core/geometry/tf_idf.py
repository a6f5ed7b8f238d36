"""Word counts as tf-idf weights, in which a word counts for more the fewer documents have it."""

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix


def inverse_document_frequency(containing: Floats, num_documents: float) -> Floats:
    """Compute each word's idf from the number of documents that contain it."""
    return np.log((1 + num_documents) / (1 + containing)) + 1


def tf_idf(counts: Matrix, idf: Floats) -> Matrix:
    """Turn sparse counts into sparse rows of `log(1 + count) * idf`."""
    weights = np.log1p(counts.data, dtype=float) * idf[counts.indices]
    return sparse.csr_array((weights, counts.indices, counts.indptr), counts.shape)
