"""What a traced function's outputs depend on, read from its jaxpr without running it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn
from jax.lax import GatherScatterMode

_RESHAPES = {"reshape", "broadcast_in_dim", "squeeze", "convert_element_type", "copy"}
_ROOTS = {"sqrt", "cholesky"}
_UNCHECKED = GatherScatterMode.PROMISE_IN_BOUNDS  # what plain indexing does


class Origin(NamedTuple):
    """Where one value of a trace comes from."""

    sources: frozenset[str] = frozenset()  #: the names of the inputs that reach it
    #: "same" if it is its one source, give or take axes of length one; "sqrt" or "cholesky" if
    #: it is that root of its source; None if it is anything else
    link: str | None = None


def propagate[T](
    jaxpr: Jaxpr, inputs: Sequence[T], constant: T, rule: Callable[[JaxprEqn, list[T]], list[T]]
) -> list[T]:
    """Carry a description of each input to the outputs, by applying `rule` at each equation."""
    known = dict(zip(map(id, jaxpr.invars), inputs, strict=True))
    for equation in jaxpr.eqns:
        results = rule(equation, [known.get(id(x), constant) for x in equation.invars])
        known.update(zip(map(id, equation.outvars), results, strict=True))
    return [known.get(id(x), constant) for x in jaxpr.outvars]


def origins(jaxpr: Jaxpr, names: Sequence[str | None]) -> list[Origin]:
    """Find the origin of each output, given a name for each input that is of interest."""

    def rule(equation: JaxprEqn, operands: list[Origin]) -> list[Origin]:
        sources = frozenset().union(*(operand.sources for operand in operands))
        link = _link(equation, operands[0].link) if len(operands) == 1 else None
        return [Origin(sources, link)] * len(equation.outvars)

    inputs = [Origin() if name is None else Origin(frozenset([name]), "same") for name in names]
    return propagate(jaxpr, inputs, Origin(), rule)


def index_limits(jaxpr: Jaxpr, names: Sequence[str | None]) -> dict[str, int]:
    """Find the named inputs that index an array as they are, and the length of that axis."""
    limits: dict[str, int] = {}

    def rule(equation: Any, operands: list[str | None]) -> list[str | None]:
        primitive, name = equation.primitive.name, None
        if primitive == "gather" and operands[1] and equation.params["mode"] is _UNCHECKED:
            axis, *others = equation.params["dimension_numbers"].start_index_map
            length = equation.invars[0].aval.shape[axis]
            if not others:
                limits[operands[1]] = min(length, limits.get(operands[1], length))
        elif primitive in _RESHAPES:
            name = operands[0]
        elif primitive == "select_n":  # This is how an index that is negative counts from the end.
            name = operands[1]
        return [name] * len(equation.outvars)

    propagate(jaxpr, names, None, rule)
    return limits


def _link(equation: JaxprEqn, link: str | None) -> str | None:
    name = equation.primitive.name
    if name == "jit" and equation.params["name"] == "cholesky" and _is_lower(equation):
        name = "cholesky"
    if name in _ROOTS:
        return name if link == "same" else None
    return link if name in _RESHAPES and _keeps_entries(equation) else None


def _is_lower(equation: JaxprEqn) -> bool:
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
