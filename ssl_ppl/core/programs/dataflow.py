"""What a traced function's outputs depend on, read from its jaxpr without running it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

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


def _link(equation: Any, link: str | None) -> str | None:
    name = equation.primitive.name
    if name == "jit" and equation.params["name"] == "cholesky" and _is_lower(equation):
        name = "cholesky"
    if name in _ROOTS:
        return name if link == "same" else None
    return link if name in _RESHAPES and _keeps_entries(equation) else None


def _is_lower(equation: Any) -> bool:
    """Whether a call of `jnp.linalg.cholesky` gives the factor as it is, not its transpose."""
    return equation.params["jaxpr"].eqns[-1].primitive.name != "transpose"


def _keeps_entries(equation: Any) -> bool:
    """Whether only axes of length one come or go, and every entry keeps its value and place."""
    before, after = equation.invars[0].aval, equation.outvars[0].aval
    lengths = [[length for length in aval.shape if length != 1] for aval in (before, after)]
    parameter = "dimensions" if equation.primitive.name == "reshape" else "broadcast_dimensions"
    axes = list(equation.params.get(parameter) or ())
    is_real = after.dtype in (np.float32, np.float64)
    return lengths[0] == lengths[1] and axes == sorted(axes) and is_real
