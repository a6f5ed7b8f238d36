"""The back ends. Each takes a `Problem` and its own options, and returns a `Result`."""

import inspect
from collections.abc import Callable
from functools import partial

from ssl_ppl.inference.em import back_end
from ssl_ppl.inference.em.variants import VARIANTS
from ssl_ppl.inference.gaussian import laplace, map
from ssl_ppl.inference.problem import Problem, Result
from ssl_ppl.inference.sampling import gibbs, kernels, nuts
from ssl_ppl.inference.variational import svi

BACK_ENDS: dict[str, Callable[..., Result]] = {
    "em": back_end.em,
    "map": map.maximum_a_posteriori,
    "laplace": laplace.laplace,
    "svi": svi.svi,
    "nuts": nuts.nuts,
    "gibbs": gibbs.gibbs,
}

_OF_OUR_DENSITY = ("model", "potential_fn", "init_strategy")  # arguments of kernels that we fill
#: The name of a back end, or one of NumPyro's kernels.
type MethodLike = str | kernels.KernelLike

__all__ = [
    "BACK_ENDS",
    "MethodLike",
    "Problem",
    "Result",
    "back_end_of",
    "kind_of",
    "name_of",
    "options_of",
]


def back_end_of(method: MethodLike) -> Callable[..., Result]:
    return BACK_ENDS[method] if isinstance(method, str) else partial(kernels.own_kernel, method)


def name_of(method: MethodLike) -> str:
    return method if isinstance(method, str) else kernels.kernel_name(method)


def kind_of(method: MethodLike) -> str:
    """Name the back end that applies where `method` does. For a kernel or its name, it is NUTS."""
    return method if isinstance(method, str) and method in ("auto", *BACK_ENDS) else "nuts"


def options_of(method: MethodLike) -> list[str]:
    """List the options that a back end takes."""
    parameters = inspect.signature(back_end_of(method)).parameters.values()
    own = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    if not isinstance(method, str):
        return own + [n for n in inspect.signature(method).parameters if n not in _OF_OUR_DENSITY]
    return [*own, *VARIANTS] if method == "em" else own
