"""Which sites scale other sites, read from a program's jaxpr.

A site scales another where a factor that it makes multiplies or divides something linear in the
other. That is so in `s * z`, and in the density of `w ~ Normal(0, s)`, which holds `w / s`. A site
can make such a factor if its support is bounded, or if it is first put through a function such as
`exp`. Unbounded sites that meet as they are, like the layers of a network, are all just weights.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import jax
from jax.extend.core import Jaxpr, JaxprEqn

from ssl_ppl.core.programs.dataflow import propagate

#: In each pair of sites, the first scales the second.
type Pairs = set[tuple[str, str]]

_PRODUCTS = {"mul", "div", "dot_general", "triangular_solve", "conv_general_dilated"}
_DIVISOR = {"div": 1, "triangular_solve": 0}  # the position of the operand that divides
_CURVES = {"exp", "exp2", "expm1", "logistic", "tanh", "erf", "erfc"}
#: Scaling one of these scales its argument, as in the penalty `s * abs(w)`.
_POWERS = {"abs", "max", "square", "integer_pow", "pow", "sqrt", "rsqrt"}


class Dependence(NamedTuple):
    """How the sites enter one value of the trace."""

    linear: frozenset[str] = frozenset()  #: those in which it is linear, or a power of that
    factors: frozenset[str] = frozenset()  #: those that can make it a scale
    reads_rows: bool = False

    @classmethod
    def of_site(cls, name: str, is_bounded: bool) -> Dependence:
        return cls(frozenset([name]), frozenset([name] if is_bounded else []))

    def curved(self) -> Dependence:
        """Apply a function that is not linear. Of rows, it is an activation, not a scale."""
        factors = self.factors if self.reads_rows else self.factors | self.linear
        return Dependence(frozenset(), factors, self.reads_rows)


def scalings(jaxpr: Jaxpr, inputs: Sequence[Dependence]) -> tuple[list[Dependence], Pairs]:
    """Find how each output depends on the sites, and each site that scales another on the way."""
    pairs: Pairs = set()

    def rule(equation: JaxprEqn, operands: list[Dependence]) -> list[Dependence]:
        if (body := _body(equation)) is not None:
            return propagate(body, operands, Dependence(), rule)
        return [_apply(equation.primitive.name, operands, pairs)] * len(equation.outvars)

    return propagate(jaxpr, inputs, Dependence(), rule), pairs


def scaling_sites(pairs: Pairs, sizes: Mapping[str, int], bounded: Collection[str]) -> set[str]:
    """Decide which site of each pair is the scale, where either could be.

    It is the one with fewer entries, then the bounded one, then the one that is not itself scaled.
    """
    return {
        scale
        for scale, other in pairs
        if (sizes[scale], scale not in bounded) < (sizes[other], other not in bounded)
        or ((other, scale) not in pairs and (other not in bounded or sizes[scale] == sizes[other]))
    }


def _apply(primitive: str, operands: list[Dependence], pairs: Pairs) -> Dependence:
    if primitive in _DIVISOR:
        operands[_DIVISOR[primitive]] = operands[_DIVISOR[primitive]].curved()
    if primitive in _PRODUCTS:
        for one, other in (operands, operands[::-1]):
            pairs.update(product(one.factors - other.linear, other.linear))
    result = Dependence(
        frozenset().union(*(operand.linear for operand in operands)),
        frozenset().union(*(operand.factors for operand in operands)),
        any(operand.reads_rows for operand in operands),
    )
    if primitive in _POWERS:
        return result.curved()._replace(linear=result.linear)
    return result.curved() if primitive in _CURVES else result


def _body(equation: JaxprEqn) -> Jaxpr | None:
    """The jaxpr that an equation calls on its operands, as `jit` and `scan` do; or None."""
    inner = [part for part in jax.tree.leaves(equation.params) if hasattr(part, "eqns")]
    if len(inner) != 1:
        return None
    jaxpr = getattr(inner[0], "jaxpr", inner[0])
    sizes = [(len(each.invars), len(each.outvars)) for each in (jaxpr, equation)]
    return jaxpr if sizes[0] == sizes[1] else None
