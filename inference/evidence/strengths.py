"""Choose a prior's strengths by the evidence, with the weights integrated out.

The joint mode would shrink a strength to zero, or inflate it, whatever the labels say. The search
is over `h`: all the entries of the strengths in a row, in unconstrained coordinates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import optimize

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.sites import COEFFICIENTS
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence.recentring import Draws

#: From `h` to a log density and its gradient.
LogDensity: TypeAlias = Callable[[Floats], tuple[float, Floats]]

_MOST_MEASURED = 64  # Measuring the peak costs one evaluation for each strength.


class Solution(NamedTuple):
    """A program at its chosen strengths."""

    values: Values  #: the strengths, and the mode of the other sites given them
    evidence: float | None
    concerns: tuple[str, ...]
    #: for a latent Gaussian program, this draws from a Gaussian about that mode
    draw: Callable[[int], Draws] | None = None
    left_out: Floats | None = None


def strength_entries(program: Program) -> NDArray[np.bool_]:
    """Which entries of the vector of all sites are those of `h`."""
    sizes = [site.size for site in program.sites.values()]
    return np.repeat([name in program.strengths for name in program.sites], sizes)


def _unbounded_entries(program: Program) -> NDArray[np.bool_]:
    """Which entries of `h` are the values of their sites as they are."""
    sites = [program.sites[name] for name in program.strengths]
    return np.array([site.support == "real" for site in sites for _ in range(site.size)], bool)


def run_with(program: Program, data: Data, h: Array) -> tuple[Run, Array]:
    """A run of a latent Gaussian program with zero coefficients, and the log prior of `h`."""
    zero = {COEFFICIENTS: jnp.zeros(program.sites[COEFFICIENTS].shape)}
    run, log_jacobian = Energy(program, data, program.strengths, True, zero).run(h)
    return run, log_jacobian + sum(x for name, x in run.terms().items() if name not in zero)


def climb_evidence(
    prior: LogDensity, posterior: LogDensity, program: Program, tolerance: float, exact: bool
) -> tuple[Floats, float]:
    """The most probable `h`, and the log of the volume that its peak covers.

    Unless `exact`, the peak is taken to be as wide as the prior. So it is for very many strengths,
    of which a few labels cannot narrow more than a few.
    """
    is_unbounded = _unbounded_entries(program)
    if (size := len(is_unbounded)) == 0:
        return np.zeros(0), 0.0
    centre = _maximise(prior, np.zeros(size), np.ones(size), tolerance=1e-4)
    width = np.clip(10 * (prior(centre)[1] - prior(centre + 0.1)[1]), 0.1, 1e6) ** -0.5
    # An unbounded strength may act as its square or its size, and then zero is a dead end.
    h = _maximise(posterior, centre + is_unbounded * width / 2, width, tolerance)
    curvature = np.ones(size)
    if exact and size <= _MOST_MEASURED:
        slope = posterior(h)[1]
        bends = np.array([width * (slope - posterior(h + s)[1]) for s in np.diag(0.1 * width)])
        # A flat direction counts as a few units wide.
        curvature = np.maximum(np.linalg.eigvalsh((bends + bends.T) / 0.2), 0.1)
    return h, float(np.log(2 * np.pi * width**2 / curvature).sum() / 2)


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
