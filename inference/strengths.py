"""Choose a prior's strengths by the evidence, with the weights integrated out.

The joint mode would shrink a strength to zero, or inflate it, whatever the labels say.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import optimize

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Values

#: From log strengths to a log density and its gradient.
LogDensity: TypeAlias = Callable[[Floats], tuple[float, Floats]]


class Solution(NamedTuple):
    """A diagnostic program at its chosen strengths."""

    values: Values  #: the strengths, and the mode of the other sites given them
    evidence: float | None
    concerns: tuple[str, ...]
    draw: Callable[[int], dict[str, Any]]  #: from the Laplace approximation about that mode
    left_out: Floats | None = None


def as_values(program: Program, vector: Any) -> dict[str, Any]:
    """The strength sites, from all their entries in a row."""
    values, start = {}, 0
    for name in program.strengths:
        site = program.sites[name]
        values[name] = vector[start : start + site.size].reshape(site.shape)
        start += site.size
    return values


def climb_evidence(
    prior: LogDensity, posterior: LogDensity, size: int, tolerance: float, exact: bool
) -> tuple[Floats, float]:
    """The most probable log strengths, and the log of the prior mass that their peak covers.

    Unless `exact`, the peak is taken to be as wide as the prior.
    """
    if size == 0:
        return np.zeros(0), 0.0
    centre = _maximise(prior, np.zeros(size), np.ones(size), tolerance=1e-4)
    width = np.clip(10 * (prior(centre)[1] - prior(centre + 0.1)[1]), 0.1, 1e6) ** -0.5
    h = _maximise(posterior, centre, width, tolerance)
    curvature = np.eye(size)
    if exact:
        slope = posterior(h)[1]
        curvature = np.array(
            [width * (slope - posterior(h + s)[1]) / 0.1 for s in np.diag(0.1 * width)]
        )
    return h, prior(h)[0] + log_peak_volume(curvature) + float(np.log(width).sum())


def log_peak_volume(curvature: Floats) -> float:
    """Of a Gaussian peak of height one. A flat direction counts as a few units wide."""
    eigenvalues = np.maximum(np.linalg.eigvalsh((curvature + curvature.T) / 2), 0.1)
    return float(np.log(2 * np.pi / eigenvalues).sum() / 2)


def _maximise(density: LogDensity, start: Floats, unit: Floats, tolerance: float) -> Floats:
    """Climb until the slope in `unit`s, or the gain of a step in nats, is below `tolerance`."""
    lowest = np.inf

    def negative(z: Floats) -> tuple[float, Floats]:
        value, gradient = density(np.clip(start + unit * z, -30, 30))
        return -value, -unit * gradient

    def stop_when_slow(intermediate_result: Any) -> None:
        nonlocal lowest
        if intermediate_result.fun > lowest - tolerance:
            raise StopIteration
        lowest = intermediate_result.fun

    options = {"gtol": tolerance, "maxfun": 40}
    found = optimize.minimize(
        negative, 0 * start, jac=True, method="L-BFGS-B", callback=stop_when_slow, options=options
    )
    return np.clip(start + unit * found.x, -30, 30)
