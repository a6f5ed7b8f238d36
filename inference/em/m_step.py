"""What a mixture's M-step maximises, and the narrower forms that it can keep covariances to."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from jax import Array, lax

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.programs.latent_sites import Role
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.em.stages import Rule
from ssl_ppl.inference.energy import mixture_of

FORMS = ("spherical", "diag", "tied")


class Bound(NamedTuple):
    """The expected complete log likelihood, from statistics taken at `values`."""

    values: Values
    statistics: kernel.Statistics

    def __call__(self, program: Program, run: Run) -> Array:
        anchor = run_at(program.model, run.observation.data, self.values)
        return mixture_of(run).expected(self.statistics, mixture_of(anchor))


class Direct(NamedTuple):
    """For components with no sufficient statistics: the objective itself, and its gradient."""

    rule: Rule

    def __call__(self, program: Program, run: Run) -> Array:
        mixture = mixture_of(run)
        anchor = lax.stop_gradient(mixture)
        value, statistics = self.rule.sweep(anchor, run.observation.data)
        bound = mixture.expected(statistics, anchor)
        return value + (bound - lax.stop_gradient(bound))


class Conditional(NamedTuple):
    """`log p(t | x) = log p(x, t) - log p(x)`: a bound on the first term, and all the second."""

    joint: Bound | Direct
    inputs: Data  #: the labelled rows, without their labels

    def __call__(self, program: Program, run: Run) -> Array:
        return self.joint(program, run) - kernel.log_likelihood(mixture_of(run), self.inputs)


def spread_sites(program: Program) -> dict[str, Role]:
    """The sites that are a Gaussian's variances or covariances, or the roots of them."""
    roles = {name: site.role for name, site in program.sites.items()}
    return {n: role for n, role in roles.items() if role and role.field in ("scale", "scale_tril")}


def narrowed(program: Program, values: Values, form: str, counts: Any) -> Values:
    """`values` with every covariance replaced by the nearest of that form."""
    assert program.mixture is not None
    values = dict(values)
    for name, role in spread_sites(program).items():
        owner: Any = reduce(lambda f, i: f.parts[i], role.part, program.mixture.family)  # type: ignore[attr-defined]
        spread = np.reshape(values[name], getattr(owner, role.field).shape)
        if role.link != "same":
            spread = _project(spread, form, counts)
        elif spread.ndim == 2:
            spread = np.sqrt(_project(spread**2, form, counts))
        else:
            spread = np.linalg.cholesky(_project(spread @ spread.swapaxes(1, 2), form, counts))
        values[name] = spread.reshape(program.sites[name].shape)
    return values


def _project(spread: Any, form: str, counts: Any) -> Any:
    """Of variances `[component, column]` or covariances `[component, column, column]`."""
    if form == "tied":
        shares = np.maximum(counts, 1e-300) if len(spread) > 1 else None
        return np.repeat(np.average(spread, 0, shares)[None], len(spread), 0)
    variances = spread if spread.ndim == 2 else np.diagonal(spread, axis1=1, axis2=2)
    if form == "spherical":
        variances = np.repeat(variances.mean(1, keepdims=True), variances.shape[1], 1)
    return variances if spread.ndim == 2 else variances[..., None] * np.eye(spread.shape[1])
