"""Every sample and random start of a fit follows its seed."""

import numpy as np
import pytest
from cases import blobs
from scipy import sparse

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core import recent

X, y, _ = blobs(rows=2500, columns=4, classes=2, gap=1.0)


@pytest.mark.parametrize(
    "model",
    [
        models.ClusterKernel(sizes=(8,), restarts=1),  # the starts of its mixtures
        models.GraphPrior(num_functions=8),  # its landmarks
        models.PoolGP(),  # its sample of the pool
    ],
    ids=lambda model: type(model).__name__,
)
def test_what_a_part_learns_follows_the_seed(model):
    def predictions(seed):
        return ssl_ppl.fit(model, X, y, seed=seed).predict_proba(X[:50])

    first, other = predictions(1), predictions(2)
    recent.forget()
    np.testing.assert_array_equal(predictions(1), first)
    assert np.abs(first - other).max() > 1e-6


@pytest.mark.parametrize("seed", [None, np.int32(3), np.random.default_rng(0)])
def test_every_kind_of_seed_becomes_a_number_that_repeats_the_fit(seed):
    rows, model = sparse.csr_array(X[:60]), models.PrincipalPrior()
    ssl_ppl.check(model, rows, y[:60], seed=seed)
    first = ssl_ppl.fit(model, rows, y[:60], seed=seed)
    again = ssl_ppl.fit(model, rows, y[:60], seed=first._schema.seed)
    np.testing.assert_array_equal(first.predict_proba(rows), again.predict_proba(rows))
