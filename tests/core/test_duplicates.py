import numpy as np
import pytest
from scipy import sparse

from ssl_ppl.core.rows.duplicates import row_hashes


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_row_keeps_the_hash_that_saved_fits_hold(form):
    assert row_hashes(form([[1.5, 0, -2]])).tolist() == [9452976408632661591]
