"""What `partial_fit` remembers of earlier batches, for a mixture without sufficient statistics.

It is the quadratic expansion of their log likelihood about the mode, in unconstrained coordinates.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.coordinates import standard
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values
from ssl_ppl.inference.curvature import natural_scale, products_by_differences
from ssl_ppl.inference.problem import Problem

_MOST_PARAMETERS = 4000


def expansion(problem: Problem, values: Values, before: list[Floats]) -> list[Floats]:
    """Give the mode, slope and curvature for the rows of `problem`, and for the ones `before`."""
    if (size := problem.program.size) > _MOST_PARAMETERS:
        raise ValueError(
            f"These components have no sufficient statistics, so partial_fit keeps the curvature "
            f"of up to {_MOST_PARAMETERS:,} parameters. This model has {size:,}."
        )
    whole = problem.energy(data=problem.sample)
    prior, mode = replace(whole, surrogate=(Partial(_nothing),)), whole.vector(values)
    scale = natural_scale(whole, mode)
    with_rows, without = (
        products_by_differences(e, mode, scale)(np.eye(size)) for e in (whole, prior)
    )
    bends, axes = np.linalg.eigh(np.nan_to_num(with_rows - without))
    curvature = (axes * bends.clip(0)) @ axes.T / np.outer(scale, scale)
    # At the mode, the slope of the likelihood of all the rows so far balances that of the prior.
    return [mode, prior.value_and_grad(mode)[1], curvature + (before[2] if before else 0)]


def expanded(mode: Array, slope: Array, curvature: Array, program: Program, run: Run) -> Array:
    """Give the earlier rows' log likelihood, up to a constant: an energy's `Surrogate`."""
    sites = [run.sites[name] for name in program.sites]
    step = jnp.hstack([standard(site["fn"]).inv(site["value"]).ravel() for site in sites]) - mode
    return step @ (slope - curvature @ step / 2)


def _nothing(program: Program, run: Run) -> Array:
    return jnp.zeros(())
