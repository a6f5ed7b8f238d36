"""Descend an energy by L-BFGS on its compiled gradient, and explain a descent with no bottom."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.curvature import natural_scale
from ssl_ppl.inference.energy import Energy


class NotFiniteError(ValueError):
    """The energy or its gradient is not a number, where a back end needs one."""


class Descent(NamedTuple):
    """The lowest point that a descent has reached."""

    vector: Floats
    value: float
    scale: Floats  #: the `natural_scale` near it
    slope: float  #: the steepest gradient, in units of `scale`: about the distance left to go


def descend(
    energy: Energy,
    start: Floats,
    steps: int,
    scale: Floats | None = None,
    tol: float = 1e-4,
    on_step: Callable[[float], object] = lambda _: None,
) -> Descent:
    """Take up to `steps` iterations in natural units. The result is never worse than the start.

    It stops at a slope of `tol`. After each iteration `on_step` gets the lowest energy so far.
    """
    scale = natural_scale(energy, start, scale)
    value, gradient = energy.value_and_grad(start)
    if np.isfinite(value) and np.isnan(gradient).any():
        require_finite(energy, start, np.nan)
    best = Descent(start, value, scale, float(np.abs(scale * gradient).max()))

    def scaled(z: Floats) -> tuple[float, Floats]:
        nonlocal best
        vector = start + scale * z
        trial, slope = energy.value_and_grad(vector)
        if not (np.isfinite(trial) and np.isfinite(slope).all()):
            return 1 + abs(value), np.zeros_like(z)  # The line search backs away from this.
        if trial < best.value:
            best = Descent(vector, trial, scale, float(np.abs(scale * slope).max()))
        return trial - value, scale * slope

    if np.isfinite(value):
        optimize.minimize(
            scaled,
            0 * start,
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: on_step(best.value),
            options={"maxiter": steps, "gtol": tol, "ftol": 0, "maxls": 12},
        )
    return best


def minimise(energy: Energy, start: Floats, tol: float = 0.01) -> Descent:
    """Descend, remeasuring the units on the way, until a minimum is less than `tol` units away."""
    best = descend(energy, start, 100)
    for _ in range(9):
        if best.slope < tol:
            break
        best, before = descend(energy, best.vector, 100, best.scale), best
        if not best.value < before.value - 1e-3:
            break
    return best


def require_bounded(program: Program, data: Data, values: Values, objective: float) -> None:
    """Name the site at fault if the objective has run off to infinity, or is not a number."""
    unit = float(np.min(data.summary.scale))
    collapsed = [
        name
        for name, site in program.sites.items()
        if site.support == "positive" and np.min(values[name]) < 1e-7 * min(unit, unit**2, 1)
    ]
    if np.isfinite(objective) and not collapsed:
        return
    energy = Energy.of(program, data, jacobian=False).with_own_centres(True)
    slopes = energy.split(energy.value_and_grad(energy.vector(values))[1])
    for name in collapsed:
        if not slopes[name].ravel()[np.argmin(values[name])] < 0.1:
            raise ValueError(
                f"The objective has no maximum: it grows without bound as site '{name}' shrinks to "
                "zero. A constant column, or a component with one distinct row, does this unless "
                f"the prior of '{name}' vanishes at zero, as an inverse gamma does."
            )
    require_finite(energy, energy.vector(values), objective)


def require_finite(energy: Energy, vector: Floats, value: float) -> None:
    """Name the sites and a likely cause, if the energy `value` at `vector` is not finite."""
    if np.isfinite(value):
        return
    slopes = energy.split(energy.value_and_grad(vector)[1])
    suspects = [name for name, slope in slopes.items() if not np.isfinite(slope).all()]
    cause = "Check init, the priors, and the scale of the columns."
    if energy.program.mixture is not None and not energy.program.mixture.family.is_exponential:
        cause = "A row may lie outside the support of every component that its label allows."
    raise NotFiniteError(
        f"The log density is not finite at the sites {suspects or list(slopes)}. {cause}"
    )
