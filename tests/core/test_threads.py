"""Threads: Ctrl-C reaches them, they follow the caller's settings, and LAPACK cannot hang them."""

import signal
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import blobs, softmax_regression
from threadpoolctl import threadpool_info

import ssl_ppl
from ssl_ppl.core.runtime import compiling
from ssl_ppl.core.runtime.threads import in_threads, interruptible, one_blas_thread, side_by_side


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: ssl_ppl.Auto([m], use_defaults=False)])
def test_ctrl_c_ends_a_fit_that_is_deaf_to_it_and_then_its_threads(wrap):
    released, ended = threading.Event(), threading.Event()

    def stuck(data):
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            released.wait()  # As a compiler would, this holds the thread until it is done.
            while True:
                time.sleep(0.01)
        finally:
            ended.set()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ssl_ppl.fit(wrap(stuck), *blobs(60)[:2])
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)
    assert ended.wait(60)
    assert ssl_ppl.fit(softmax_regression, *blobs(60)[:2]).converged


def test_jobs_keep_their_order_and_the_callers_settings():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        results = in_threads(lambda i: jnp.full((), i / 3), range(9))
        with pytest.raises(ValueError, match="rank_promotion"):
            side_by_side(lambda rank: jnp.ones(2) + jnp.ones((2,) * rank), [1, 2])
    assert list(map(float, results)) == [i / 3 for i in range(9)]


def test_a_fit_limits_blas_in_its_own_thread_after_the_main_one_has():
    def counts():
        return [own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"]

    @interruptible
    def limited():
        with one_blas_thread:
            return counts()

    before = counts()
    with one_blas_thread:
        inside = counts()
    assert limited() == inside and 1 in inside and counts() == before


def test_factorising_one_matrix_at_a_time_gives_the_same_numbers_and_derivatives():
    def total(A):
        def step(_, carry):
            return carry + jnp.linalg.solve(A, jnp.linalg.cholesky(A)).sum()

        return jax.lax.fori_loop(0, 2, step, 0.0)

    roots = np.random.default_rng(0).normal(size=(2, 3, 20, 30))
    function, A = jax.value_and_grad(total), roots @ roots.mT
    with jax.enable_x64(True):
        ours, stock = compiling.jit(function), jax.jit(function)
        for one, other in zip(ours(A), stock(A), strict=True):
            np.testing.assert_allclose(one, other, atol=1e-10)
        calls = [line for line in ours.lower(A).as_text().splitlines() if "@lapack" in line]
    is_batched = any("tensor<2x3x" in line for line in calls)
    assert calls and is_batched == (jax.__version_info__ >= (0, 11, 2))
