"""Where fits begin: the centre of the prior, and guesses at each row's component."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to
from scipy.optimize import linear_sum_assignment

from ssl_ppl.core import clustering
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Floats, Indices
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Values, run
from ssl_ppl.inference.energy import mixture_of
from ssl_ppl.inference.problem import Problem


def prior_centre(problem: Problem, jitter: float = 0) -> tuple[Values, Any]:
    """Values near the prior's mean, and a mixture's table there. Jitter breaks symmetries."""
    sites = problem.program.sites
    noise = {
        name: problem.rng.normal(0, jitter, site.free_shape)
        if jitter
        else np.zeros(site.free_shape)
        for name, site in sites.items()
    }
    return jax.device_get(_prior_centre(problem.program, problem.sample, noise))


def near_the_prior(problem: Problem, jitter: float) -> list[Values]:
    """The user's values, completed from near the prior's centre."""
    if problem.init_is_complete:
        return list(problem.init)
    return [{**prior_centre(problem, jitter)[0], **given} for given in problem.init or [{}]]


def with_clamp(data: Data, components: Any = -1) -> Data:
    clamp = np.full(data.num_rows, -1, np.int32)
    clamp[: np.size(components)] = components
    return replace(data, clamp=jax.device_put(clamp))


def labels_pin_components(problem: Problem, table: Floats | None) -> bool:
    """Whether there is one component a class, and a label for each."""
    rows = problem.sample_rows
    return table is None and 0 < np.unique(rows.y[rows.y >= 0]).size == len(rows.classes)


def guesses(problem: Problem, table: Floats | None) -> Iterator[Data]:
    """The sample with rows clamped to components, in ever more adventurous ways.

    With one component a class, the first guess trusts the labels alone and the second grows
    k-means from them. The rest cluster from random seeds, and match clusters to the labels.
    """
    rows, rng = problem.sample_rows, problem.rng
    num_classes, labelled = len(rows.classes), rows.y >= 0
    if num_classes == 0:  # A model of the inputs alone: all its components are one class.
        assert problem.program.mixture is not None
        num_classes, table = 1, np.ones((*problem.program.mixture.weights.shape, 1))
    by_class, is_pinned = table is None, labels_pin_components(problem, table)
    table = np.eye(num_classes) if table is None else table

    def clamped(component: Indices) -> Data:
        allowed = ~labelled | ((table[component, rows.y] > 0) & (not by_class))
        return with_clamp(problem.sample, np.where(allowed, component, -1))

    Z = clustering.comparable_rows(rows)
    class_means, totals = clustering.group_means(Z, rows.weight, rows.y, num_classes)
    if is_pinned:
        # The pool adds about one row's weight to each class, so that no variance is zero.
        pool = rows.weight[~labelled].sum()
        weight = np.zeros(problem.sample.num_rows, problem.sample.weight.dtype)
        weight[: len(rows)] = rows.weight * np.where(labelled, 1, num_classes / (pool or 1))
        guess = clamped(clustering.remoteness(Z, class_means).argmin(1))
        yield replace(guess, weight=jax.device_put(weight))

    for attempt in count():
        seeds = class_means[totals > 0] if attempt == 0 else class_means[:0]
        seeds = clustering.spread_seeds(Z, rows.weight, seeds[: len(table)], len(table), rng)
        cluster, centres = clustering.lloyd(Z, rows.weight, seeds)
        votes = np.zeros((len(table), num_classes))
        np.add.at(votes, (cluster[labelled], rows.y[labelled]), rows.weight[labelled])
        distance = clustering.remoteness(centres, class_means) * (totals > 0)
        affinity = votes - 0.5 * distance / (np.ptp(distance) or 1)
        yield clamped(linear_sum_assignment(affinity @ table.T, maximize=True)[1][cluster])


@partial(jax.jit, static_argnums=0)
def _prior_centre(program: Program, data: Data, noise: Values) -> tuple[Values, Array | None]:
    def choose(name: str, prior: Any) -> Array:
        transform, site = biject_to(prior.support), program.sites[name]
        mean = transform.inv(_moment(prior, "mean"))
        is_real = site.support == "real"
        spread = jnp.sqrt(_moment(prior, "variance")) if is_real else 1.0
        spread = jnp.where(jnp.isfinite(spread), spread, 1)
        return transform(jnp.where(jnp.isfinite(mean), mean, 0) + spread * noise[name])

    result = run(program.model, data, choose)
    return result.values, None if program.mixture is None else mixture_of(result).table


def _moment(prior: Any, name: str) -> Array:
    try:
        return jnp.broadcast_to(getattr(prior, name), prior.shape()).astype(float)
    except NotImplementedError:
        return jnp.full(prior.shape(), jnp.nan)
