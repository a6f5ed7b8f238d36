"""The back ends. Each takes a `Problem` and its own options, and returns a `Result`."""

from collections.abc import Callable

from ssl_ppl.inference import em, gibbs, laplace, map, nuts, svi
from ssl_ppl.inference.problem import Problem, Result

BACK_ENDS: dict[str, Callable[..., Result]] = {
    "em": em.em,
    "map": map.maximum_a_posteriori,
    "laplace": laplace.laplace,
    "svi": svi.svi,
    "nuts": nuts.nuts,
    "gibbs": gibbs.gibbs,
}

__all__ = ["BACK_ENDS", "Problem", "Result"]
