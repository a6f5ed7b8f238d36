"""Where EM on a mixture starts, and the choice among its runs from several starts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.contract.novelty import NovelMixture
from ssl_ppl.core.families import Family, Remainder
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.geometry import distances, k_means
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.em.e_step import Assignment
from ssl_ppl.inference.em.loop import Plan, Stage
from ssl_ppl.inference.em.mixture_loop import MixtureLoop
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.starts import Centre, prior_centre

_START_ROWS = 3072
_LABELS_A_COMPONENT = 2  # With fewer, the pool's own clusters are the better guess.
_SLIGHT_LOSS = 4.0  # nats


def best_restart(problem: Problem, plan: Plan) -> MixtureLoop:
    """Run EM on the sample from each start, and return the best run."""
    advice = "Use fewer components, or a diagonal or tied covariance."
    problem.require_memory(10 + 2 * plan.stages[-1].turns, advice)
    return Restarts(problem).best(plan)


class Restarts:
    """Runs of EM that start from guesses at the component of each row of the sample.

    A guess is the sample with its rows clamped to components. A few steps on it, from the centre
    of the prior, give starting values for any program.
    """

    def __init__(self, problem: Problem) -> None:
        assert problem.program.mixture is not None
        if (
            not problem.program.mixture.is_exponential
            and len(problem.sample_rows) > 2 * _START_ROWS
        ):
            problem = problem.with_sample_of(_START_ROWS)  # Each M-step sweeps the rows many times.
        self.problem, self.rows = problem, problem.sample_rows
        self.unclamped = self.clamped(-1)  # It shares compiled code with the guesses.
        if problem.program.has_own_labels and not (self.rows.y >= 0).any():
            # What the program knows of the labels, at the prior's centre, guides the guesses.
            known = np.asarray(self.centre.log_label)[: len(self.rows)]
            self.rows = replace(self.rows, y=np.where(np.ptp(known, 1) > 0.1, known.argmax(1), -1))

    @cached_property
    def centre(self) -> Centre:
        return prior_centre(self.problem)

    @cached_property
    def points(self) -> Matrix:
        """The sample's rows, in units in which distances between them make sense."""
        return distances.comparable_rows(self.rows)

    @cached_property
    def table(self) -> Floats:
        """The table `P(t | k)` of any mixture. Without classes, all components count as one."""
        assert self.problem.program.mixture is not None
        if not len(self.rows.classes):
            return np.ones((self.problem.program.mixture.weights.size, 1))
        return np.eye(len(self.rows.classes)) if self.centre.table is None else self.centre.table

    def best(self, plan: Plan) -> MixtureLoop:
        """Return the highest run, unless one from the labels explains them clearly better.

        Under a rough model, a higher mode that contradicts the labels is the worse classifier. A
        caller who chose the starts, or their number, gets the highest.
        """
        if plan.restarts is not None or self.problem.init or not self._labels_place_components():
            return self.runs(plan)[0]
        starts = self._starts(plan)
        guess = self._weighted(self._among_labels(self.rows.y), self._pool_worth(len(self.table)))
        starts.append(self.start_from(guess, Stage(constrain=plan.stages[0].constrain)))
        *others, own = self._finished(starts, plan)
        highest = min(others, key=_depth)
        return own if self.label_loss(own) + _SLIGHT_LOSS < self.label_loss(highest) else highest

    def runs(self, plan: Plan) -> list[MixtureLoop]:
        """Run from the user's values, or else from guesses. The highest run comes first."""
        return sorted(self._finished(self._starts(plan), plan), key=_depth)

    def start_from(self, guess: Data, stage: Stage = Stage()) -> MixtureLoop:  # noqa: B008
        return self.loop_at(self.centre.values, stage).run(guess, max_iter=3, tol=0)

    def on_labels_alone(self, without: Indices) -> MixtureLoop:
        """Take a few steps on the labelled rows, but for these."""
        y = np.where(np.isin(np.arange(len(self.rows)), without), -1, self.rows.y)
        guess = self.unclamped if self.centre.table is None else self._among_labels(y)
        labelled = self._weighted(guess, self.rows.weight * (y >= 0))
        return self.loop_at(self.centre.values).run(labelled, max_iter=2, tol=0)

    def label_loss(self, loop: MixtureLoop) -> float:
        """Give `-sum log p(label | x)` at a run's values, from two passes of its own E-step."""
        labelled = self._weighted(self.unclamped, self.rows.weight * (self.rows.y >= 0))
        blank = replace(labelled, y=jax.device_put(np.full(labelled.num_rows, -1, np.int32)))
        if labelled.soft is not None:
            blank = replace(blank, soft=0 * labelled.soft)
        inputs, joint = (loop.expect(rows, Assignment()).likelihood for rows in (blank, labelled))
        return inputs - joint

    def clamped(self, components: Indices | int) -> Data:
        """Hold each row of the sample in its component, or in none where that is -1."""
        clamp = np.full(self.problem.sample.num_rows, -1, np.int32)
        clamp[: len(self.rows)] = components
        return replace(self.problem.sample, clamp=jax.device_put(clamp))

    def from_clusters(self, cluster: Indices, centres: Floats | None = None) -> Data:
        """Guess that each cluster is a component: the one whose classes best suit its labels."""
        rows, labelled = self.rows, self.rows.y >= 0
        if centres is None:
            centres, _ = k_means.group_means(self.points, rows.weight, cluster, len(self.table))
        class_means, totals = self._class_means()
        votes = np.zeros(self.table.shape)
        np.add.at(votes, (cluster[labelled], rows.y[labelled]), rows.weight[labelled])
        distance = distances.relative_distances(centres, class_means) * (totals > 0)
        affinity = votes - 0.5 * distance / (np.ptp(distance) or 1)
        component = linear_sum_assignment(affinity @ self.table.T, maximize=True)[1]
        return self._clamped_if_allowed(component[cluster])

    def _finished(self, starts: list[MixtureLoop], plan: Plan) -> list[MixtureLoop]:
        problem, tol = self.problem, plan.tol
        runs = [loop.approach(plan, self.unclamped) for loop in starts]
        if problem.data is not problem.sample:  # The best run goes on with all the rows.
            if len(runs) == 1 and (tol == 0 or problem.init):
                return runs
            tol = max(tol, 1e-4 if len(runs) > 1 else 1e-5)
        with problem.progress_bar("EM", len(runs) * plan.max_iter) as bar:
            for index, loop in enumerate(runs):
                slot = problem.slot(f"start {index}")
                loop.run(self.unclamped, plan.max_iter, tol, bar.update, slot)
                bar.update((index + 1) * plan.max_iter - bar.n)
        return runs

    def _starts(self, plan: Plan) -> list[MixtureLoop]:
        init, count = self.problem.init, plan.restarts
        if count is not None:
            require_counts(restarts=count)
        if self.problem.init_is_complete:
            loops = [self.loop_at(given) for given in init]
            if self.problem.earlier is not None and self.problem.program.has_row_terms:
                # The rows may come from a new group, whose effect the fit has yet to learn.
                loops.append(self.loop_at(init[0]).run(self._spread(len(self.rows)), 3, tol=0))
            return loops
        if init or (self.centre.table is None and (self.rows.y >= 0).all()):
            count = 1
        is_settled = self._labels_pin_components() and not self.problem.program.has_row_terms
        guesses = islice(self._guesses(), count or (1 if is_settled else 3))
        stage = Stage(constrain=plan.stages[0].constrain)
        runs = [self.start_from(guess, stage) for guess in guesses]
        return [replace(runs[0], values={**runs[0].values, **given}) for given in init] or runs

    def _guesses(self) -> Iterator[Data]:
        """Yield ever more adventurous guesses, without end.

        With one component a class, the first trusts the labels alone and the second grows k-means
        from them. The rest cluster from random seeds, and match clusters to the labels.
        """
        rows, points = self.rows, self.points
        (count, num_classes), (class_means, totals) = self.table.shape, self._class_means()
        if self._labels_pin_components():
            # The pool adds about one row's weight to each class, so that no variance is zero.
            nearest = distances.relative_distances(points, class_means).argmin(1)
            yield self._with_pool_worth(num_classes, nearest)
        if self.problem.program.has_row_terms and (rows.y >= 0).any():
            yield self._spread(float(rows.weight[rows.y >= 0].sum()))

        seeds = class_means[totals > 0][:count]
        while True:
            spread = k_means.spread_seeds(points, rows.weight, seeds, count, self.problem.rng)
            yield self.from_clusters(*k_means.lloyd(points, rows.weight, spread))
            seeds = seeds[:0]

    def _among_labels(self, y: Indices) -> Data:
        """Divide each class's labelled rows among its components, and the pool by the nearest."""
        points, weight, rng = self.points, self.rows.weight, self.rows.rng()
        owner = _owners(self.table, np.bincount(y[y >= 0], minlength=self.table.shape[1]))
        centres, component = np.zeros((len(owner), points.shape[1])), np.full(len(y), -1)
        for t in np.intersect1d(owner, y):
            own, rows = np.flatnonzero(owner == t), np.flatnonzero(y == t)
            cluster, centres[own] = k_means.clustered(points[rows], weight[rows], len(own), rng)
            component[rows] = own[cluster]
        return self.clamped(np.where(y >= 0, component, k_means.nearest_centre(points, centres)))

    def _spread(self, total: float) -> Data:
        """Guess at random, because distances mislead where a covariate moves the rows.

        The pool then shows what the covariate does, and the labels tell the components apart.
        """
        anywhere = self.problem.rng.integers(len(self.table), size=len(self.rows))
        return self._with_pool_worth(total, anywhere)

    def _with_pool_worth(self, total: float, component: Indices) -> Data:
        """Guess these components, and scale the pool's weights to this total."""
        return self._weighted(self._clamped_if_allowed(component), self._pool_worth(total))

    def _pool_worth(self, total: float) -> Floats:
        weight, y = self.rows.weight, self.rows.y
        return weight * np.where(y >= 0, 1, total / (weight[y < 0].sum() or 1))

    def _weighted(self, guess: Data, weight: Floats) -> Data:
        padded = np.zeros(guess.num_rows, guess.weight.dtype)
        padded[: len(weight)] = weight
        return replace(guess, weight=jax.device_put(padded))

    def loop_at(self, values: Values, stage: Stage = Stage()) -> MixtureLoop:  # noqa: B008
        return MixtureLoop(self.problem, self.unclamped, values, stage)

    def _labels_pin_components(self) -> bool:
        """Whether there is one component a class, and a label for each."""
        y = self.rows.y
        return self.centre.table is None and 0 < np.unique(y[y >= 0]).size == len(self.rows.classes)

    def _labels_place_components(self) -> bool:
        """Whether there is a table, a label for each class, and a few for each component.

        The rows must also be projected. On a narrow table, a run from the labels gains nothing.
        """
        mixture = self.problem.program.mixture
        labels, (count, num_classes) = self.rows.y[self.rows.y >= 0], self.table.shape
        if self.centre.table is None or mixture is None or not _is_projected(mixture.family):
            return False
        if isinstance(mixture, NovelMixture):
            return False  # That would leave no component for a class without labels.
        has_every_class = np.unique(labels).size == num_classes <= count
        return has_every_class and len(labels) >= _LABELS_A_COMPONENT * count

    def _class_means(self) -> tuple[Floats, Floats]:
        return k_means.group_means(self.points, self.rows.weight, self.rows.y, self.table.shape[1])

    def _clamped_if_allowed(self, component: Indices) -> Data:
        """A labelled row follows the guess only if a table lets that component have its class."""
        y = self.rows.y
        allowed = (y < 0) | ((self.table[component, y] > 0) & (self.centre.table is not None))
        return self.clamped(np.where(allowed, component, -1))


def _is_projected(family: Family) -> bool:
    if isinstance(family, ProductFamily):
        return any(map(_is_projected, family.parts))
    return isinstance(family, Remainder)


def _depth(run: MixtureLoop) -> float:
    """Say how far below zero a run's objective ends. A run without steps has not been compared."""
    return float(np.nan_to_num(-run.history[-1], nan=np.inf)) if run.history else 0.0


def _owners(table: Floats, labels: Indices) -> Indices:
    """Give each component the class that it favours, or else deal them out by the label counts."""
    if np.ptp(table, 0).any():
        return table.argmax(1)
    # Each class gets one, and the rest go where they have the most labels each.
    claims = labels / np.maximum(np.arange(len(table))[:, None], 1e-9)
    return np.sort(np.argsort(-claims, None, kind="stable")[: len(table)] % len(labels))
