"""The back ends. Each takes a `Problem` and its own options, and returns a `Result`."""

from collections.abc import Callable

from ssl_ppl.inference.em import back_end
from ssl_ppl.inference.gaussian import laplace, map
from ssl_ppl.inference.problem import Problem, Result
from ssl_ppl.inference.sampling import gibbs, nuts
from ssl_ppl.inference.variational import svi

BACK_ENDS: dict[str, Callable[..., Result]] = {
    "em": back_end.em,
    "map": map.maximum_a_posteriori,
    "laplace": laplace.laplace,
    "svi": svi.svi,
    "nuts": nuts.nuts,
    "gibbs": gibbs.gibbs,
}

__all__ = ["BACK_ENDS", "Problem", "Result"]
