"""What a traced function's outputs depend on, read from its jaxpr without running it."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import dtypes, random

_RESHAPES = {"reshape", "broadcast_in_dim", "squeeze", "convert_element_type", "copy"}
_ROOTS = {"sqrt", "cholesky"}


class Origin(NamedTuple):
    sources: frozenset[str]  #: the inputs that reach this value
    #: "same" if it is its one source, give or take axes of length one; "sqrt" or "cholesky" if
    #: it is that root of it; None if it is anything else
    link: str | None = None


def origins(traced: Any, inputs: Sequence[str | None]) -> list[Origin]:
    """The origin of each output, given a name for each input that is of interest."""
    jaxpr = traced.jaxpr
    known = {
        id(variable): Origin(frozenset([name]), "same")
        for variable, name in zip(jaxpr.invars, inputs, strict=True)
        if name is not None
    }
    nothing = Origin(frozenset())
    for equation in jaxpr.eqns:
        operands = [known.get(id(variable), nothing) for variable in equation.invars]
        sources = frozenset().union(*(operand.sources for operand in operands))
        link = _link(equation, operands[0].link) if len(operands) == 1 else None
        known.update({id(variable): Origin(sources, link) for variable in equation.outvars})
    return [known.get(id(variable), nothing) for variable in jaxpr.outvars]


def fingerprint(traced: Any, *details: Any) -> str:
    """A digest of a traced computation, the arrays that it closes over included."""
    digest = hashlib.sha256(repr((str(traced), details)).encode())
    for constant in _constants(traced):
        if jnp.issubdtype(getattr(constant, "dtype", float), dtypes.prng_key):
            constant = random.key_data(constant)
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()


def _link(equation: Any, link: str | None) -> str | None:
    name = equation.primitive.name
    if name == "jit" and equation.params["name"] == "cholesky":
        name = "cholesky"
    if name in _ROOTS:
        return name if link == "same" else None
    if name not in _RESHAPES:
        return None
    before, after = (
        [length for length in variable.aval.shape if length != 1]
        for variable in (equation.invars[0], equation.outvars[0])
    )
    return link if before == after else None


def _constants(traced: Any) -> Iterator[Any]:
    yield from getattr(traced, "consts", ())
    for equation in traced.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
                if hasattr(inner, "eqns"):
                    yield from _constants(inner)
