"""Which sites scale other sites, read from a program's jaxpr.

A site scales another where a factor that it makes multiplies or divides something linear in the
other. That is so in `s * z`, and in the density of `w ~ Normal(0, s)`, which holds `w / s`. A site
can make such a factor if its support is bounded, or if it is first put through a function such as
`exp`. Unbounded sites that meet as they are, like the layers of a network, are all just weights.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import jax

_PRODUCTS = {"mul", "div", "dot_general", "triangular_solve", "conv_general_dilated"}
_DIVISOR = {"div": 1, "triangular_solve": 0}  # which operand it is
_CURVES = {"exp", "exp2", "expm1", "logistic", "tanh", "erf", "erfc"}
#: Scaling one of these scales its argument, as in the penalty `s * abs(w)`.
_POWERS = {"abs", "max", "square", "integer_pow", "pow", "sqrt", "rsqrt"}


class Term(NamedTuple):
    """How the sites enter one value of the trace."""

    linear: frozenset[str] = frozenset()  #: those in which it is linear, or a power of that
    factors: frozenset[str] = frozenset()  #: those that can make it a scale
    reads_rows: bool = False

    @classmethod
    def of_site(cls, name: str, is_bounded: bool) -> "Term":
        return cls(frozenset([name]), frozenset([name] if is_bounded else []))

    def curved(self) -> "Term":
        """After a function that is not linear. With rows inside, that is an activation."""
        factors = self.factors if self.reads_rows else self.factors | self.linear
        return Term(frozenset(), factors, self.reads_rows)


def scalings(
    traced: Any, inputs: Sequence[Term], pairs: set[tuple[str, str]] | None = None
) -> tuple[list[Term], set[tuple[str, str]]]:
    """The term of each output, and each pair of a site and another that it scales."""
    jaxpr, pairs = getattr(traced, "jaxpr", traced), set() if pairs is None else pairs
    known = dict(zip(map(id, jaxpr.invars), inputs, strict=True))
    for equation in jaxpr.eqns:
        operands = [known.get(id(variable), Term()) for variable in equation.invars]
        if (body := _body(equation)) is not None:
            results = scalings(body, operands, pairs)[0]
        else:
            results = [_apply(equation.primitive.name, operands, pairs)] * len(equation.outvars)
        known.update(zip(map(id, equation.outvars), results, strict=True))
    return [known.get(id(variable), Term()) for variable in jaxpr.outvars], pairs


def scaling_sites(
    pairs: set[tuple[str, str]], sizes: Mapping[str, int], bounded: Collection[str]
) -> set[str]:
    """Where the other site could be a scale too, the one with fewer entries, or a bound, is.

    Between equals, it is the one that scales without being scaled.
    """
    return {
        scale
        for scale, other in pairs
        if (sizes[scale], scale not in bounded) < (sizes[other], other not in bounded)
        or ((other, scale) not in pairs and (other not in bounded or sizes[scale] == sizes[other]))
    }


def _apply(primitive: str, operands: list[Term], pairs: set[tuple[str, str]]) -> Term:
    if primitive in _DIVISOR:
        operands[_DIVISOR[primitive]] = operands[_DIVISOR[primitive]].curved()
    if primitive in _PRODUCTS:
        for one, other in (operands, operands[::-1]):
            pairs.update(product(one.factors - other.linear, other.linear))
    result = Term(
        frozenset().union(*(operand.linear for operand in operands)),
        frozenset().union(*(operand.factors for operand in operands)),
        any(operand.reads_rows for operand in operands),
    )
    if primitive in _POWERS:
        return result.curved()._replace(linear=result.linear)
    return result.curved() if primitive in _CURVES else result


def _body(equation: Any) -> Any:
    """The jaxpr that an equation calls on its operands, as `jit` and `scan` do; or None."""
    inner = [part for part in jax.tree.leaves(equation.params) if hasattr(part, "eqns")]
    if len(inner) != 1:
        return None
    jaxpr = getattr(inner[0], "jaxpr", inner[0])
    sizes = [(len(each.invars), len(each.outvars)) for each in (jaxpr, equation)]
    return jaxpr if sizes[0] == sizes[1] else None
