"""Precision and block sizes.

Rows are stored and swept in float32. Parameters, and sums across blocks, are float64 while one
of our back ends runs, which costs little and keeps optimisers and samplers accurate.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from threadpoolctl import ThreadpoolController

from ssl_ppl.core.batched_lapack import prevent_deadlock

T = TypeVar("T")
R = TypeVar("R")

#: Stands in for log 0: below any log density, yet finite in float32 when times a count.
LOG_ZERO = -1e25
#: For the hot loops: XLA leaves a CPU's widest vectors unused unless asked.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
#: Labelled rows are padded to at least this many, so that a labelling loop compiles once.
LEAST_ROWS = 128


@contextmanager
def full_precision() -> Iterator[None]:
    """Allow float64 and forbid reduced-precision products, in this thread only."""
    prevent_deadlock()
    with jax.enable_x64(True), exact_products():
        yield


def exact_products() -> Any:
    """A GPU would round float32 factors. A CPU never does, and only gets slower for being told."""
    return jax.default_matmul_precision("default" if on_cpu() else "highest")


def safe_log(p: Array) -> Array:
    """The logarithm, with a finite value and a zero gradient at zero."""
    positive = p > np.finfo(p.dtype).tiny ** 0.8
    return jnp.where(positive, jnp.log(jnp.where(positive, p, 1)), LOG_ZERO)


def rounded(x: Array, dtype: Any) -> Array:
    """The value that `x` takes in `dtype`, kept in its own type."""
    info = np.finfo(dtype)
    return jax.lax.reduce_precision(x, info.nexp, info.nmant)


def on_cpu() -> bool:
    device = _default_device() or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def _default_device() -> Any:
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def _on_this_device(function: Callable[[T], R]) -> Callable[[T], R]:
    """For another thread: each has a default device of its own."""
    device = _default_device()

    def call(item: T) -> R:
        with jax.default_device(device):
            return function(item)

    return call


def floor_power_of_two(x: float) -> int:
    return 1 << (max(int(x), 1).bit_length() - 1)


def padded_size(size: int) -> int:
    """Round up to one of a few sizes an octave, so that similar sizes share compiled code."""
    step = max(64, floor_power_of_two(size) // (4 if size < 16_384 else 8))
    return max(1, -(-size // step)) * step


def block_size(num_rows: int, width: int) -> int:
    """How many of `num_rows` padded rows to visit at once, at `width` numbers of work a row."""
    if on_cpu():  # Stay in cache, unless that leaves the matrix products too thin.
        wanted = min(2048, max(2**16 // width, min(256, 2**23 // width)))
    else:
        wanted = 2**27 // width
    return min(floor_power_of_two(wanted), num_rows & -num_rows)


def num_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(num_cores(), thread_name_prefix="ssl_ppl")


class _OneBlasThread:
    """Idle BLAS threads spin on the cores that XLA needs. Uses may overlap, from any thread."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit = self._libraries.limit(limits=1, user_api="blas")

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map whole jobs, such as fits, over the cores. Some work while others await a compiler."""
    with one_blas_thread, ThreadPoolExecutor(3 * num_cores()) as pool:
        return list(pool.map(_on_this_device(function), items))


def in_threads(function: Callable[[T], R], items: Sequence[T], in_turn: bool = False) -> list[R]:
    """Map a compiled function over items side by side: XLA runs one loop on one core.

    Functions that sum over devices must go `in_turn`, or the devices may await different sums.
    """

    def call(item: T) -> R:
        with full_precision():
            return jax.block_until_ready(function(item))

    if in_turn or len(items) == 1:
        return [function(item) for item in items]
    return list(_workers(os.getpid()).map(_on_this_device(call), items))
