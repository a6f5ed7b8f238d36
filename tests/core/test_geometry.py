"""The shared geometry against brute force, on the host and on the device."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from ssl_ppl.core.geometry.distances import affine
from ssl_ppl.core.geometry.neighbours import nearest
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.geometry.tf_idf import inverse_document_frequency, tf_idf
from ssl_ppl.core.runtime.rowwise import MANY_ROWS, rowwise


@rowwise(batch=64)
def sums_and_powers(rows, factor, *, power):
    return factor * rows[0].sum(1), rows[1] ** power


@pytest.mark.parametrize("size", [1, 65, MANY_ROWS - 1, MANY_ROWS, 2 * MANY_ROWS + 3])
def test_a_rowwise_function_gives_every_row_its_own_result(size):
    X = np.random.default_rng(0).normal(size=(size, 3))
    sums, cubes = sums_and_powers((X, X[:, 0]), 2.0, power=3)
    assert isinstance(sums, np.ndarray)
    np.testing.assert_allclose(np.c_[sums, cubes], np.c_[2 * X.sum(1), X[:, 0] ** 3], atol=1e-12)


def test_few_rows_compile_nothing_and_many_compile_once(compilations):
    def run(size):
        affine(np.ones((size, 7)), np.eye(7), 1.0)
        return compilations()

    assert [run(MANY_ROWS - 1), run(MANY_ROWS + 1), run(5 * MANY_ROWS // 2)] == [0, 1, 0]


def test_rows_on_the_device_stay_there():
    X = jax.device_put(np.eye(3, dtype=np.float32)[[2, 0] * 96])
    found = nearest(X, np.eye(3), 1).landmark
    assert isinstance(found, jax.Array) and found.tolist() == [[2], [0]] * 96


def assert_nearest(X, landmarks, count):
    found, squares = nearest(X, landmarks, count), cdist(X, landmarks, "sqeuclidean")
    np.testing.assert_array_equal(found.landmark, np.argsort(squares, 1, kind="stable")[:, :count])
    np.testing.assert_allclose(found.squared_distance, np.sort(squares, 1)[:, :count], atol=1e-9)


@given(st.integers(0, 99), st.integers(1, 300), st.integers(1, 6), st.booleans())
def test_neighbours_are_exact_and_the_first_of_equals_wins(seed, size, columns, has_ties):
    points = 2 * np.random.default_rng(seed).normal(size=(size + 20, columns))
    points = points.round() if has_ties else points
    assert_nearest(points[-30:], points[:size], min(size, 1 + seed % 25))


@pytest.mark.parametrize("decimals", [0, 12])
def test_the_device_finds_the_same_neighbours(decimals):
    points = (2 * np.random.default_rng(0).normal(size=(MANY_ROWS + 5, 3))).round(decimals)
    assert_nearest(points, points[:300], 20)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_principal_axes_are_the_eigenvectors_of_the_weighted_covariance(form):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(60, 4)) * [5, 3, 2, 1] + 1, rng.integers(1, 4, 60)
    values, vectors = np.linalg.eigh(np.cov(X.T, fweights=weight, bias=True))
    axes, mean, variance = principal_axes(form(X), weight, 3, seed=0)
    np.testing.assert_allclose(variance, values[:0:-1], rtol=1e-4)
    np.testing.assert_allclose(abs(axes), abs(vectors[:, :0:-1]), atol=1e-4)
    np.testing.assert_allclose(mean, np.average(X, 0, weight) @ axes, atol=1e-5)


def test_tf_idf_damps_counts_and_favours_rare_words():
    counts = np.array([[3, 1], [1, 0], [1, 0]])
    idf = inverse_document_frequency((counts > 0).sum(0), 3)
    expected = np.log(1 + counts) * [1, 1 + np.log(2)]
    np.testing.assert_allclose(tf_idf(sparse.csr_array(counts), idf).toarray(), expected)
