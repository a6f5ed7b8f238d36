"""`jit`: `jax.jit`, for code that may factorise batches of matrices in several threads.

Before jaxlib 0.11.2, which includes every release for Python 3.11, a batched LAPACK call on a CPU
hands its matrices to XLA's thread pool and waits for them on one of that pool's threads. As many
such calls at once as there are cores wait for ever. They come from our code, from NumPyro's, from
a user's and from derivatives, so we rewrite the finished trace to take one matrix at a time.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import jax
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

from ssl_ppl.core.runtime.numerics import on_cpu

R = TypeVar("R")

_LAPACK = {"cholesky", "triangular_solve", "lu", "eigh", "svd", "geqrf", "householder_product"}
_SERIAL_BELOW = 20_000  # So little work never reaches the pool.


def jit(
    function: Callable[..., R], static_argnums: int | tuple[int, ...] = (), **options: Any
) -> Callable[..., R]:
    """Compile a function of positional arguments. Inside compiled code, `jax.jit` will do."""
    if jax.__version_info__ >= (0, 11, 2):
        return jax.jit(function, static_argnums=static_argnums, **options)
    inner = jax.jit(function, static_argnums=static_argnums)
    static = (static_argnums,) if isinstance(static_argnums, int) else static_argnums

    @wraps(function)
    def safe(*arguments: object) -> R:
        traced = inner.trace(*arguments)
        if not on_cpu() or (rewritten := _unbatched(traced.jaxpr)) is traced.jaxpr:
            return inner(*arguments)
        leaves = jax.tree.leaves([x for i, x in enumerate(arguments) if i not in static])
        outputs = jaxpr_as_fun(rewritten)(*leaves)
        return jax.tree.unflatten(jax.tree.structure(traced.out_info), outputs)

    return jax.jit(safe, static_argnums=static_argnums, **options)


def _unbatched(node: Any) -> Any:
    """Rewrite the large batched calls in a part of a trace. Without any, return it as it is."""
    match node:
        case ClosedJaxpr():
            field = "jaxpr"
        case Jaxpr():
            field = "eqns"
        case JaxprEqn() if _is_large_batch(node):
            return _one_at_a_time(node)
        case JaxprEqn():
            field = "params"
        case _:
            return node
    parts, structure = jax.tree.flatten(getattr(node, field))
    rewritten = [_unbatched(part) for part in parts]
    if all(new is old for new, old in zip(rewritten, parts, strict=True)):
        return node
    return node.replace(**{field: jax.tree.unflatten(structure, rewritten)})


def _shapes(equation: Any) -> list[tuple[int, ...]]:
    return [variable.aval.shape for variable in equation.invars]


def _is_large_batch(equation: JaxprEqn) -> bool:
    if equation.primitive.name not in _LAPACK:
        return False
    shapes = _shapes(equation)
    work = max(math.prod(shape) * max(shape[-2:]) for shape in shapes)
    return math.prod(shapes[0][:-2]) > 1 and work >= _SERIAL_BELOW


def _one_at_a_time(equation: JaxprEqn) -> JaxprEqn:
    batch = _shapes(equation)[0][:-2]

    @jax.jit
    def mapped(*operands: Array) -> Array | list[Array]:
        flat = [x.reshape(-1, *x.shape[len(batch) :]) for x in operands]
        results = lax.map(lambda each: equation.primitive.bind(*each, **equation.params), flat)
        return jax.tree.map(lambda result: result.reshape(batch + result.shape[1:]), results)

    (call,) = jax.make_jaxpr(lambda *x: mapped(*x))(*(v.aval for v in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)
