"""A mixture's evidence: `log p(labels | inputs) = log p(inputs, labels) - log p(inputs)`.

Each term is an integral over the parameters, and has a mode for every numbering of the components.
The labels rule most of those out of the first. So each integral covers one numbering of each
distinct mode, and then adds what the other numberings hold in comparison.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
from jax import Array
from jax.tree_util import Partial
from scipy.special import log_softmax, logsumexp, softmax

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values
from ssl_ppl.inference.descent import Descent
from ssl_ppl.inference.em.restarts import Restarts
from ssl_ppl.inference.energy import Energy, needs_own_centres
from ssl_ppl.inference.evidence.solver import has_evidence
from ssl_ppl.inference.gaussian import multimodality
from ssl_ppl.inference.gaussian.modes import Modes, minima_given_strengths, starting_values
from ssl_ppl.inference.mass import Mass, masses
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.relabelling import Relabelling, stacked

_MOST_LISTED = 3  # Without a `Relabelling`, EM looks for each numbering of so many components.
_MOST_MODES = 6
_NEGLIGIBLE = 7.0  # nats below the heaviest mode, by Laplace's method


def mixture_evidence(problem: Problem) -> float | None:
    """Give the evidence, or None if it is out of reach. `problem.init` holds draws of a fit."""
    program, fitted = problem.program, problem.init[0]
    if program.mixture is None or not has_evidence(program):
        return None
    relabelling = Relabelling.find(program, problem.few_rows(), fitted)
    if relabelling:  # The integrals cover every numbering, whatever it does to the predictions.
        relabelling = replace(relabelling, are_alike=np.array(True))
    elif program.mixture.weights.size > _MOST_LISTED:
        return None
    problem, candidates = replace(problem, init=()), list(problem.init)
    candidates += starting_values(problem, restarts=3)
    candidates += [] if relabelling else _in_every_order(problem, fitted)

    own_centres = needs_own_centres(program, problem.sample, candidates)
    joint = problem.energy(jacobian=True).with_own_centres(own_centres)
    inputs = replace(joint, surrogate=(Partial(_of_inputs),))
    with_labels, without = (
        _log_integral(problem, e, candidates, relabelling) for e in (joint, inputs)
    )
    return min(with_labels - without, 0.0) if np.isfinite(with_labels - without) else None


def _of_inputs(program: Program, run: Run) -> Array:
    return run.generative.input_log_likelihood()


def _in_every_order(problem: Problem, values: Values) -> Iterator[Values]:
    """Yield where EM gets to from each way of numbering the clusters that `values` find."""
    starter = Restarts(problem)
    clusters = starter.loop_at(values).log_joint().argmax(0)
    for order in permutations(range(len(starter.table))):
        yield starter.start_from(starter.clamped(np.array(order)[clusters]).without_labels()).values


def _log_integral(
    problem: Problem, energy: Energy, candidates: list[Values], relabelling: Relabelling | None
) -> float:
    found = minima_given_strengths(energy, candidates[0], candidates)
    found = _unlike(problem, energy, found, relabelling)[:_MOST_MODES]
    gaussians = [Modes(problem, energy, found).whitening(mode) for mode in found]
    rough = np.array([g.log_volume - mode.value for g, mode in zip(gaussians, found, strict=True)])
    gaussians = [
        g for g, own in zip(gaussians, rough, strict=True) if own > rough.max() - _NEGLIGIBLE
    ]
    totals = [
        mass.log_total + (_other_orders(energy, g.centre, mass, relabelling) if relabelling else 0)
        for g, mass in zip(gaussians, masses(energy, gaussians, relabelling), strict=True)
    ]
    return float(logsumexp(totals))


def _unlike(
    problem: Problem, energy: Energy, found: list[Descent], relabelling: Relabelling | None
) -> list[Descent]:
    """Keep the first of any modes that divide the rows alike, whatever their numbering."""
    draws = stacked(problem.program, [energy.values(mode.vector) for mode in found])
    if relabelling:
        draws = relabelling.aligned(draws)
    shares = softmax(multimodality.answers(problem, "log_joint", draws), 2)
    return [found[index] for index in multimodality.distinct(shares)]


def _other_orders(energy: Energy, centre: Floats, mass: Mass, relabelling: Relabelling) -> float:
    """Give the log of the mass in all numberings of the components, over that in this one.

    Each particle tries one order. It is drawn by what each exchange of two components costs at the
    mode, which is exact where exchanges cost nothing or everything.
    """
    count, size = relabelling.count, len(mass.vectors)
    pairs = np.array(list(combinations(range(count), 2)))
    exchanges = np.tile(np.arange(count), (len(pairs), 1))
    np.put_along_axis(exchanges, pairs, pairs[:, ::-1], 1)

    def log_ratios(vectors: Floats, orders: Indices) -> Floats:
        draws = energy.draws(vectors)
        return energy.at_draws(draws) - energy.at_draws(relabelling.reordered(draws, orders))

    batches = np.resize(exchanges, (-(-len(pairs) // size), size, count))
    gains = np.concatenate([log_ratios(np.tile(centre, (size, 1)), own) for own in batches])
    affinity = np.zeros((count, count))
    affinity[tuple(pairs.T)] = np.clip(gains[: len(pairs)] / 2, -30, 30)
    orders, log_chance = _draw_orders(affinity + affinity.T, size, energy.rng())
    terms = mass.log_weights + log_ratios(mass.vectors, orders) - log_chance
    return float(logsumexp(terms[np.isfinite(mass.log_weights)]))


def _draw_orders(affinity: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Fill each place in turn from the components that are left. Also give each order's chance."""
    orders, log_chance = np.zeros((size, len(affinity)), int), np.zeros(size)
    is_left, each = np.ones(orders.shape, bool), np.arange(size)
    for place, own in enumerate(affinity):
        log_p = log_softmax(np.where(is_left, own, -np.inf), 1)
        orders[:, place] = chosen = (log_p + rng.gumbel(size=log_p.shape)).argmax(1)
        is_left[each, chosen] = False
        log_chance += log_p[each, chosen]
    return orders, log_chance
