"""Variants that change the search: which runs of the loop are made, and which is kept."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.contract.observations import LabelObservation
from ssl_ppl.core.geometry import distances, k_means
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.em.label_loop import LabelLoop, rows_to_label
from ssl_ppl.inference.em.loop import Plan
from ssl_ppl.inference.em.mixture_loop import MixtureLoop
from ssl_ppl.inference.em.restarts import Restarts, best_restart
from ssl_ppl.inference.em.variants.base import Variant
from ssl_ppl.inference.evidence.solver import solve
from ssl_ppl.inference.problem import Problem


class SplitAndMerge(Variant):
    """Merge two components and split a third, to move one to where it is needed more.

    A move is kept if EM then ends higher. The search stops when this many in a row have failed.
    """

    def check(self) -> None:
        require_counts(split_merge=self.value)
        reason = "needs three components or more: two to merge, and one to split"
        self.require(self.require_mixture().weights.size >= 3, reason)

    def in_plan(self, plan: Plan) -> Plan:
        return plan._replace(search=self._search)

    def _search(self, problem: Problem, plan: Plan) -> MixtureLoop:
        best, restarts = best_restart(problem, plan), Restarts(problem)
        problem, weight = restarts.problem, restarts.rows.weight
        worthwhile = max(100 * plan.tol, 1e-4) * weight.sum()

        def trial(cluster: Indices) -> MixtureLoop:
            loop = replace(restarts.start_from(restarts.from_clusters(cluster)), stage=best.stage)
            return loop.run(loop.sample, plan.max_iter, plan.tol)

        if not best.history or problem.data is not problem.sample:
            best.run(best.sample, plan.max_iter, plan.tol)
        while True:
            moves = _moves(restarts.points, weight, best.log_joint(), problem.rng)
            trials, to_beat = map(trial, islice(moves, self.value)), best.history[-1] + worthwhile
            if (higher := next((t for t in trials if t.history[-1] > to_beat), None)) is None:
                return best
            best = higher


def _moves(
    points: Matrix, weight: Floats, log_joint: Floats, rng: np.random.Generator
) -> Iterator[Indices]:
    """Yield clusterings with two merged and a third split, the lowest sum of squares first."""
    cluster, count, halves, gains = log_joint.argmax(0), len(log_joint), {}, {}
    for k in np.flatnonzero(np.bincount(cluster) > 1):
        own = np.flatnonzero(cluster == k)
        members = points[own], weight[own]
        side, _ = k_means.clustered(*members, 2, rng)
        halves[k], gains[k] = own[side == 1], _merging_costs(*members, side, 2)[0, 1]
    costs = _merging_costs(points, weight, cluster, count)
    pairs = sorted(combinations(range(count), 2), key=lambda pair: costs[pair])[: 2 * count]
    moves = [(pair, k) for pair, k in product(pairs, gains) if k not in pair]
    for (kept, freed), k in sorted(moves, key=lambda move: costs[move[0]] - gains[move[1]]):
        moved = np.where(cluster == freed, kept, cluster)
        moved[halves[k]] = freed
        yield moved


def _merging_costs(points: Matrix, weight: Floats, cluster: Indices, count: int) -> Floats:
    """Work out how much each pair of clusters would add to the sum of squares as one."""
    means, sizes = k_means.group_means(points, weight, cluster, count)
    reduced = np.outer(sizes, sizes) / np.maximum(np.add.outer(sizes, sizes), 1e-300)
    return reduced * distances.squared_distances(means, means)


class Quota(Variant):
    """Blum and Mitchell's co-training, which with one view is self-training.

    In each round, every view in turn labels this many of its surest rows of each class. All the
    views then learn from all the labels so far.
    """

    def check(self) -> None:
        others = "hard", "keep", "e_anneal", "m_anneal", "admit", "broaden"
        self.require_without(*others, why="a quota is its own schedule of hard labels")
        self.require_diagnostic()
        self.require_given_labels()

    def in_plan(self, plan: Plan) -> Plan:
        return plan._replace(search=self._search, max_iter=30)

    def _search(self, problem: Problem, plan: Plan) -> LabelLoop:
        pool, (stage,) = rows_to_label(problem), plan.stages
        quotas = self._for_each_class(pool.num_classes)
        labelled, weight = np.asarray(pool.y) >= 0, np.asarray(pool.weight)
        targets = weight * labelled * np.asarray(pool.label_likelihood(), float)
        waiting = ~labelled & (weight > 0)
        worth = stage.unlabeled_weight * (weight[labelled].mean() if labelled.any() else 1.0)
        solution = solve(problem)
        loop = LabelLoop(problem, problem.data, solution.values, stage, evidence=solution.evidence)

        def learn() -> Floats:
            loop.learn(Partial(_log_likelihood_of_views, pool, targets))
            return np.asarray(_view_log_probs(self.program, loop.values, pool))

        log_p = learn()
        with problem.progress_bar("EM", plan.max_iter) as bar:
            for _ in range(plan.max_iter):
                for teacher in range(len(log_p)):
                    for label, count in enumerate(quotas):
                        rows = np.flatnonzero(waiting)
                        surest = rows[np.argsort(-log_p[teacher, label, rows], stable=True)[:count]]
                        targets[label, surest], waiting[surest] = worth, False
                    log_p = learn()
                bar.update()
        return replace(loop, converged=True)  # The user asked for a number of rounds.

    def _for_each_class(self, count: int) -> Indices:
        quotas = np.asarray(self.value)
        if quotas.shape not in ((), (count,)) or quotas.dtype.kind != "i" or quotas.min() < 0:
            raise ValueError(f"quota must be a count, or one for each of {count} classes.")
        return np.broadcast_to(quotas, count)


def _log_likelihood_of_views(pool: Data, targets: Array, program: Program, run: Run) -> Array:
    """Each view must explain the labels by itself."""
    return jnp.sum(targets * _view_log_probs(program, run.values, pool))


@partial(jax.jit, static_argnums=0)
def _view_log_probs(program: Program, values: Values, data: Data) -> Float[Array, "view class row"]:
    observation = run_at(program.model, data, values).observation
    assert isinstance(observation, LabelObservation)
    return observation.view_log_probs()
