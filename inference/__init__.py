"""The back ends. Each takes a `Problem` and its own options, and returns a `Result`."""

from collections.abc import Callable

from ssl_ppl.inference.em import em
from ssl_ppl.inference.laplace import laplace
from ssl_ppl.inference.map import maximum_a_posteriori
from ssl_ppl.inference.nuts import nuts
from ssl_ppl.inference.problem import Problem, Result
from ssl_ppl.inference.svi import svi

BACK_ENDS: dict[str, Callable[..., Result]] = {
    "em": em,
    "map": maximum_a_posteriori,
    "laplace": laplace,
    "svi": svi,
    "nuts": nuts,
}

__all__ = ["BACK_ENDS", "Problem", "Result"]
