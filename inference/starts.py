"""Where fits begin when EM does not start them: near the centre of the prior."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.descent import descend
from ssl_ppl.inference.energy import mixture_of
from ssl_ppl.inference.problem import Problem

_POOL_WEIGHTS = (1e-3, 0.01, 0.03, 0.1, 0.3)
_FOR_LARGE_POOLS = (1e-7, 1e-6, 1e-5, 1e-4)


class Centre(NamedTuple):
    values: Values
    table: Floats | None  #: a mixture's `P(t | k)` at those values, if it has one
    log_label: Floats | None  #: the program's own likelihood of the sample's labels, if it has one


def prior_centre(problem: Problem, jitter: float = 0) -> Centre:
    """Find values near the prior's mean. `jitter`, in standard deviations, breaks symmetries.

    Sites that only act through products, such as loadings, have a saddle at zero. So even without
    jitter, a real entry whose prior mean is zero starts a little way off.
    """
    rng, sites = problem.rng if jitter else problem.sample_rows.rng(), problem.program.sites
    noise = {name: rng.normal(size=site.free_shape) for name, site in sites.items()}
    key = jax.random.key(rng.integers(2**31)) if problem.program.parameters else None
    centre = _prior_centre(problem.program, problem.sample, noise, float(jitter), key)
    return Centre(*jax.device_get(centre))


def near_the_prior(problem: Problem, jitter: float) -> list[Values]:
    """Give each set of the user's values, completed from near the prior's centre."""
    if problem.init_is_complete:
        return list(problem.init)
    return [{**prior_centre(problem, jitter).values, **given} for given in problem.init or [{}]]


def annealed_start(problem: Problem, jitter: float) -> Values:
    """Start from the user's values, or else from near the prior's centre.

    From the centre, any terms on the pool come in by degrees, so that the labels choose among
    their modes.
    """
    start = near_the_prior(problem, jitter)[0]
    if problem.init or set(problem.program.pool_terms.values()) <= {"loss"}:
        return start
    energy = problem.energy(strengths=start, data=problem.sample)
    vector, rows, scale = energy.vector(start), np.asarray(problem.sample.weight).sum(), None
    for weight in (*(w for w in _FOR_LARGE_POOLS if w * rows > 1), *_POOL_WEIGHTS):
        vector, _, scale, _ = descend(replace(energy, pool_weight=weight), vector, 40, scale)
    return energy.values(vector)


@partial(jax.jit, static_argnums=0)
def _prior_centre(
    program: Program, data: Data, noise: Values, jitter: Array, key: Array | None
) -> tuple[Values, Array | None, Array | None]:
    unit = data.summary.scale.min()

    def choose(name: str, prior: Distribution) -> Array:
        transform, site = biject_to(prior.support), program.sites[name]
        mean = transform.inv(_moment(prior, "mean"))
        is_real = site.support == "real"
        spread = jnp.sqrt(_moment(prior, "variance")) if is_real else 1.0
        spread = jnp.where(jnp.isfinite(spread), spread, 1)
        mean = jnp.where(jnp.isfinite(mean), mean, 0)
        is_mean = site.role is not None and site.role.field == "loc"
        may_be_saddle = (mean == 0) & (is_real and not is_mean)
        offset = jnp.maximum(jitter * spread, 0.1 * jnp.minimum(spread, unit) * may_be_saddle)
        return transform(mean + offset * noise[name])

    # A network draws its own starting values, and they follow the fit's seed.
    result = run(program.model if key is None else handlers.seed(program.model, key), data, choose)
    table = None if program.mixture is None else mixture_of(result).table
    return result.values, table, result.observation.log_label


def _moment(prior: Distribution, name: str) -> Array:
    try:  # With Python's own numbers as parameters, an infinite moment would raise an error.
        moment = getattr(jax.tree.map(jnp.asarray, prior), name)
        return jnp.broadcast_to(moment, prior.shape()).astype(float)
    except NotImplementedError:  # This is how NumPyro says that a prior has no such moment.
        return jnp.full(prior.shape(), jnp.nan)
