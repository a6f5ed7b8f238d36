"""Digests of traced computations, under which equal programs share their compiled code."""

import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import dtypes, random
from jax.extend.core import Jaxpr, jaxpr_as_fun


def fingerprint(traced: Jaxpr, num_parameters: int, *details: object) -> str:
    """A digest of a computation, of the arrays that it closes over, and of some `details`.

    A trace does not show a custom derivative. Where there is one, the digest also covers the
    gradient with respect to the first `num_parameters` inputs.
    """
    text = str(traced)
    digest = hashlib.sha256(repr((text, _signature(details))).encode())
    for constant in _constants(traced):
        if jnp.issubdtype(getattr(constant, "dtype", float), dtypes.prng_key):
            with jax.ensure_compile_time_eval():
                constant = random.key_data(constant)
        digest.update(np.asarray(constant).tobytes())
    if num_parameters and ("custom_jvp" in text or "custom_vjp" in text):
        digest.update(fingerprint(_gradient(traced, num_parameters), 0).encode())
    return digest.hexdigest()


def _gradient(traced: Jaxpr, num_parameters: int) -> Jaxpr:
    def total(*inputs: jax.Array) -> jax.Array:
        outputs = jaxpr_as_fun(traced)(*inputs)
        return sum((jnp.sum(x) for x in outputs if _is_real(x)), jnp.zeros(()))

    parameters = [i for i, aval in enumerate(traced.in_avals[:num_parameters]) if _is_real(aval)]
    return jax.make_jaxpr(jax.grad(total, parameters) if parameters else total)(*traced.in_avals)


def _is_real(array: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(array), jnp.floating)


def _signature(node: object) -> object:
    """Describe a pytree's classes and static fields. A trace among them gives its own digest."""
    if hasattr(node, "fingerprint"):
        return node.fingerprint
    if hasattr(node, "__dataclass_fields__"):
        return type(node).__name__, [_signature(value) for value in vars(node).values()]
    return [_signature(item) for item in node] if isinstance(node, tuple | list) else repr(node)


def _constants(traced: Jaxpr) -> Iterator[jax.Array]:
    """Every constant of a trace, nested ones included. Its text does not show their values."""
    yield from traced.consts
    yield from (x.val for x in traced.outvars if hasattr(x, "val"))
    for equation in traced.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from _constants(inner)
