"""The back ends. Each takes a `Problem` and its own options, and returns a `Result`."""

import inspect
from collections.abc import Callable

from ssl_ppl.inference.em import back_end
from ssl_ppl.inference.em.variants import VARIANTS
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

__all__ = ["BACK_ENDS", "Problem", "Result", "options_of"]


def options_of(method: str) -> list[str]:
    """List the options that a back end takes."""
    parameters = inspect.signature(BACK_ENDS[method]).parameters.values()
    own = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return [*own, *VARIANTS] if method == "em" else own
