"""Where fits begin: the centre of the prior, and guesses at each row's component."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to
from scipy.optimize import linear_sum_assignment

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.geometry import distances, k_means
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.inference.energy import mixture_of
from ssl_ppl.inference.problem import Problem


def prior_centre(problem: Problem, jitter: float = 0) -> tuple[Values, Any]:
    """Values near the prior's mean, and a mixture's table there. Jitter breaks symmetries.

    Sites that only act through products, such as loadings, have a saddle at zero. So even without
    jitter, a real entry whose prior mean is zero starts a little way off.
    """
    rng, sites = problem.rng if jitter else np.random.default_rng(0), problem.program.sites
    noise = {name: rng.normal(size=site.free_shape) for name, site in sites.items()}
    return jax.device_get(_prior_centre(problem.program, problem.sample, noise, float(jitter)))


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
    count, num_classes = _ties(problem, table).shape
    Z = distances.comparable_rows(rows)
    class_means, totals = k_means.group_means(Z, rows.weight, rows.y, num_classes)
    if labels_pin_components(problem, table):
        # The pool adds about one row's weight to each class, so that no variance is zero.
        pool = rows.weight[rows.y < 0].sum()
        weight = np.zeros(problem.sample.num_rows, problem.sample.weight.dtype)
        weight[: len(rows)] = rows.weight * np.where(rows.y >= 0, 1, num_classes / (pool or 1))
        guess = _clamped(problem, table, distances.relative_distances(Z, class_means).argmin(1))
        yield replace(guess, weight=jax.device_put(weight))

    seeds = class_means[totals > 0][:count]
    while True:
        spread = k_means.spread_seeds(Z, rows.weight, seeds, count, rng)
        yield from_clusters(problem, table, Z, *k_means.lloyd(Z, rows.weight, spread))
        seeds = seeds[:0]


def from_clusters(
    problem: Problem, table: Floats | None, Z: Matrix, cluster: Indices, centres: Any = None
) -> Data:
    """The sample with each cluster of its rows `Z` clamped to a component that suits its labels."""
    rows, ties = problem.sample_rows, _ties(problem, table)
    labelled = rows.y >= 0
    if centres is None:
        centres, _ = k_means.group_means(Z, rows.weight, cluster, len(ties))
    class_means, totals = k_means.group_means(Z, rows.weight, rows.y, ties.shape[1])
    votes = np.zeros(ties.shape)
    np.add.at(votes, (cluster[labelled], rows.y[labelled]), rows.weight[labelled])
    distance = distances.relative_distances(centres, class_means) * (totals > 0)
    affinity = votes - 0.5 * distance / (np.ptp(distance) or 1)
    component = linear_sum_assignment(affinity @ ties.T, maximize=True)[1]
    return _clamped(problem, table, component[cluster])


def _ties(problem: Problem, table: Floats | None) -> Floats:
    """`P(t | k)` for any mixture. In a model of the inputs alone, all components are one class."""
    assert problem.program.mixture is not None
    if not len(problem.sample_rows.classes):
        return np.ones((problem.program.mixture.weights.size, 1))
    return np.eye(len(problem.sample_rows.classes)) if table is None else table


def _clamped(problem: Problem, table: Floats | None, component: Indices) -> Data:
    y = problem.sample_rows.y
    allowed = (y < 0) | ((_ties(problem, table)[component, y] > 0) & (table is not None))
    return with_clamp(problem.sample, np.where(allowed, component, -1))


@partial(jit, static_argnums=0)
def _prior_centre(
    program: Program, data: Data, noise: Values, jitter: float
) -> tuple[Values, Array | None]:
    unit = data.summary.scale.min()

    def choose(name: str, prior: Any) -> Array:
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

    result = run(program.model, data, choose)
    return result.values, None if program.mixture is None else mixture_of(result).table


def _moment(prior: Any, name: str) -> Array:
    try:  # With Python's own numbers as parameters, an infinite moment would raise an error.
        moment = getattr(jax.tree.map(jnp.asarray, prior), name)
        return jnp.broadcast_to(moment, prior.shape()).astype(float)
    except NotImplementedError:
        return jnp.full(prior.shape(), jnp.nan)
