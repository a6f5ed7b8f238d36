"""Write a function of each row once, and let NumPy or JAX run it.

Compiling takes longer than NumPy needs for a few thousand rows, so those stay on the host. More
rows go through compiled code on the device, in blocks of one size that share a compilation.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import ModuleType
from typing import Any, Concatenate

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ssl_ppl.core.runtime.numerics import floor_power_of_two, full_precision, on_cpu
from ssl_ppl.core.runtime.threads import in_threads

#: From this many rows on, work is compiled and runs on the device.
MANY_ROWS = 8192


def namespace(array: object) -> ModuleType:
    """Give the module whose functions suit this array: `jax.numpy` or `numpy`."""
    return jnp if isinstance(array, jax.Array) else np


def softmax[Rows](logits: Rows, axis: int) -> Rows:
    """Compute the softmax where the logits lie, on the host or on the device."""
    xp = namespace(logits)
    least = np.log(np.finfo(xp.result_type(logits)).tiny) / 2  # Denormal numbers would be slow.
    odds = xp.exp(xp.maximum(logits - xp.max(logits, axis, keepdims=True), least))
    return odds / odds.sum(axis, keepdims=True)


def block_rows(num_rows: int) -> int:
    """Choose how many rows of a table of this length the device takes at once."""
    return MANY_ROWS if on_cpu() else min(floor_power_of_two(num_rows), 16 * MANY_ROWS)


def equal_parts(size: int, step: int) -> Iterator[tuple[slice, slice]]:
    """Cover `size` rows with slices of one length, each with the part that no earlier one has."""
    for start in range(0, size, step):
        first = max(0, min(start, size - step))
        yield slice(first, first + step), slice(start - first, None)


def rowwise[Rows, **P, R](
    batch: int = MANY_ROWS,
) -> Callable[[Callable[Concatenate[Rows, P], R]], Callable[Concatenate[Rows, P], R]]:
    """Run a function on the host or on the device, whichever suits its rows.

    The first argument and the result are arrays, or tuples of them, with rows on the first axis.
    The result lies where the rows do. Keyword arguments are fixed at compilation, and sparse rows
    are left to SciPy.

    Args:
        batch: how many rows a CPU takes at once, so that wide temporaries stay in its cache.
    """

    def decorate(
        function: Callable[Concatenate[Rows, P], R],
    ) -> Callable[Concatenate[Rows, P], R]:
        @wraps(function)
        def call(rows: Rows, /, *parameters: P.args, **fixed: P.kwargs) -> R:
            first = jax.tree.leaves(rows)[0]
            size, on_device = first.shape[0], partial(_compiled, function, batch, (*fixed.items(),))
            if isinstance(first, jax.Array):
                with full_precision():
                    return on_device(rows, parameters)
            if size < MANY_ROWS or not isinstance(first, np.ndarray):
                return _in_parts(lambda part: function(part, *parameters, **fixed), rows, batch)
            with full_precision():
                placed = jax.device_put(parameters)
                return _in_parts(lambda part: on_device(part, placed), rows, block_rows(size), True)

        return call

    return decorate


def _in_parts[Rows, R](
    function: Callable[[Rows], R], rows: Rows, step: int, threaded: bool = False
) -> R:
    """Apply `function` to `step` rows at a time, and join the results on the host."""
    size = jax.tree.leaves(rows)[0].shape[0]
    if size <= step and not threaded:
        return function(rows)

    def one(part: tuple[slice, slice]) -> R:
        result = function(jax.tree.map(lambda x: x[part[0]], rows))
        return jax.tree.map(lambda x: np.asarray(x)[part[1]], result)

    first, *rest = equal_parts(size, step)  # The first goes alone, and compiles for the rest.
    results = [one(first), *in_threads(one, rest, in_turn=not threaded)]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled[R](
    function: Callable[..., R], batch: int, fixed: Any, rows: object, parameters: Any
) -> R:
    """Apply `function` on the device, looping over batches of the rows."""
    size, batch = len(jax.tree.leaves(rows)[0]), batch if on_cpu() else 64 * batch
    if size <= batch:
        return function(rows, *parameters, **dict(fixed))
    batches = jax.tree.map(lambda x: x.reshape(-1, math.gcd(size, batch), *x.shape[1:]), rows)
    results = lax.map(lambda part: function(part, *parameters, **dict(fixed)), batches)
    return jax.tree.map(lambda x: x.reshape(size, *x.shape[2:]), results)
