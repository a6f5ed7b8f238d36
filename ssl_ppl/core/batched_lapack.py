"""Keeps jaxlib 0.10, the last release for Python 3.11, from hanging on batches of matrices.

Before 0.11.2, a batched LAPACK call on a CPU hands its matrices to XLA's thread pool and waits for
them on one of that pool's threads. As many such calls at once as there are cores wait for ever.
Ours, NumPyro's and a user's own can all meet so. One matrix at a time gives the same numbers.
"""

import math
from functools import cache, partial
from typing import Any

import jax
from jax import lax
from jax.interpreters import mlir

_SERIAL_BELOW = 20_000  # So little work never reaches the pool.


@cache
def prevent_deadlock() -> None:
    if jax.__version_info__ >= (0, 11, 2):
        return
    from jax._src.interpreters.mlir import _platform_specific_lowerings as rules

    for name in ("cholesky_p", "triangular_solve_p", "lu_p", "eigh_p"):
        primitive = getattr(lax.linalg, name)
        rule = partial(_lower, primitive, rules["cpu"][primitive].rule)
        mlir.register_lowering(primitive, rule, platform="cpu")


def _lower(primitive: Any, original: Any, context: Any, *operands: Any, **parameters: Any) -> Any:
    shape = context.avals_in[-1].shape
    batch = shape[:-2]
    if not batch or math.prod(shape) * max(shape[-2:]) < _SERIAL_BELOW:
        return original(context, *operands, **parameters)

    def one_at_a_time(*matrices: Any) -> Any:
        flat = [matrix.reshape(-1, *matrix.shape[-2:]) for matrix in matrices]
        results = lax.map(lambda each: primitive.bind(*each, **parameters), flat)
        return jax.tree.map(lambda result: result.reshape(batch + result.shape[1:]), results)

    lower = mlir.lower_fun(one_at_a_time, multiple_results=primitive.multiple_results)
    return lower(context, *operands)
