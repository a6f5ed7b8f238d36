"""Split and merge: move a component from where there are too many to where there are too few."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice, product

import numpy as np

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.geometry import distances, k_means
from ssl_ppl.inference import starts
from ssl_ppl.inference.em.mixture_loop import MixtureLoop
from ssl_ppl.inference.em.stages import Stage
from ssl_ppl.inference.problem import Problem


def split_and_merge(
    problem: Problem, best: MixtureLoop, tries: int, max_iter: int, tol: float
) -> MixtureLoop:
    """On the sample, keep each move that leads higher, until `tries` in a row have failed."""
    rows, free = problem.sample_rows, best.sample
    centre, table = starts.prior_centre(problem)
    Z = distances.comparable_rows(rows)
    worthwhile = max(100 * tol, 1e-4) * rows.weight.sum()

    def trial(cluster: Indices) -> MixtureLoop:
        guess = starts.from_clusters(problem, table, Z, cluster)
        climb = replace(best, values=centre, stage=Stage()).run(guess, 3, 0)
        return replace(climb, stage=best.stage).run(free, max_iter, tol)

    if not best.history or problem.data is not problem.sample:
        best.run(free, max_iter, tol)
    while True:
        log_joint = best.log_joint()[:, : len(rows)]
        moves = _moves(Z, rows.weight, log_joint.argmax(0), len(log_joint), problem.rng)
        trials = map(trial, islice(moves, tries))
        higher = next((t for t in trials if t.history[-1] > best.history[-1] + worthwhile), None)
        if higher is None:
            return best
        best = higher


def _moves(
    Z: Matrix, weight: Floats, cluster: Indices, count: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """Clusterings with two merged and a third split, by how much they lower the sum of squares."""
    halves, gains = {}, {}
    for k in np.flatnonzero(np.bincount(cluster) > 1):
        own = np.flatnonzero(cluster == k)
        seeds = k_means.spread_seeds(Z[own], weight[own], np.zeros((0, Z.shape[1])), 2, rng)
        side, _ = k_means.lloyd(Z[own], weight[own], seeds)
        halves[k] = own[side == 1]
        gains[k] = _merging_costs(Z[own], weight[own], side, 2)[0, 1]
    costs = _merging_costs(Z, weight, cluster, count)
    pairs = sorted(combinations(range(count), 2), key=lambda pair: costs[pair])[: 2 * count]
    moves = [(pair, k) for pair, k in product(pairs, gains) if k not in pair]
    for (kept, freed), k in sorted(moves, key=lambda move: costs[move[0]] - gains[move[1]]):
        moved = np.where(cluster == freed, kept, cluster)
        moved[halves[k]] = freed
        yield moved


def _merging_costs(Z: Matrix, weight: Floats, cluster: Indices, count: int) -> Floats:
    """How much each pair of clusters would add to the sum of squares as one."""
    means, sizes = k_means.group_means(Z, weight, cluster, count)
    reduced = np.outer(sizes, sizes) / np.maximum(np.add.outer(sizes, sizes), 1e-300)
    return reduced * distances.squared_distances(means, means)
