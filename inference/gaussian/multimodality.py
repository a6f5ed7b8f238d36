"""Other modes of the posterior: where to look for them, and whether some draws leave one out."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, logsumexp

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.programs.prediction import at_each_draw
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference.em.restarts import Restarts
from ssl_ppl.inference.energy import Draws
from ssl_ppl.inference.problem import FEW_ROWS, Problem
from ssl_ppl.inference.relabelling import stacked

#: A change in the mean probability of a row's class that would matter to a user.
_NOTICEABLE = 0.02
_PLAUSIBLE = 6.0  # nats by which the labels may prefer the best matching of classes to another
_MOST_MATCHINGS = 5  # These are all the other ways to match three classes.


def relabelled(restarts: Restarts, log_joint: Floats) -> Iterator[Data]:
    """Yield guesses in which classes exchange the components of a fit, if the labels allow that.

    The pool cannot tell which cluster is which class, and restarts all follow the labels' best
    guess. So a second guess that is nearly as good must be tried on purpose.
    """
    rows, ties = restarts.rows, restarts.table > 0
    if len(rows.classes) < 2 or (ties.sum(1) != 1).any() or not ties.any(0).all():
        return  # A table that is learned can exchange the classes by itself.
    owner = ties.argmax(1)
    log_p = log_softmax([logsumexp(log_joint[own], 0) for own in ties.T], 0)
    for order in _close_matchings(_agreement(rows, log_p))[:_MOST_MATCHINGS]:
        moved = np.zeros_like(owner)
        for new, old in enumerate(order):
            moved[owner == old] = np.resize(np.flatnonzero(owner == new), np.sum(owner == old))
        yield restarts.clamped(np.where(rows.y < 0, moved[log_joint.argmax(0)], -1))


def _agreement(rows: Dataset, log_p: Floats) -> Floats:
    """Say, as `[class, other]`, how well the other's components explain the class's labels."""
    labelled = np.flatnonzero(rows.y >= 0)
    floor = np.full(len(labelled), -50.0)
    if rows.soft is not None:  # A soft label objects only as much as it prefers its first choice.
        second, first = np.sort(rows.soft[labelled])[:, -2:].T
        floor = np.log(np.maximum(second / first, np.exp(floor)))
    agreement = np.zeros((len(rows.classes),) * 2)
    terms = np.maximum(log_p[:, labelled], floor) * rows.weight[labelled]
    np.add.at(agreement, rows.y[labelled], terms.T)
    return agreement


def _close_matchings(agreement: Floats) -> list[Indices]:
    """List whose components each class gets, in the best matchings that move some class."""
    classes, found = np.arange(len(agreement)), {}
    loss = np.diag(agreement)[:, None] - agreement
    for moved in np.flatnonzero((loss + np.diag(np.full(len(loss), np.inf))).min(1) < _PLAUSIBLE):
        barred = loss.copy()
        barred[moved, moved] = np.inf
        order = linear_sum_assignment(barred)[1]
        found[tuple(order)] = loss[classes, order].sum()
    moving = np.flatnonzero((np.array([classes, *found]) != classes).any(0))
    for others in list(permutations(moving))[1:] if len(moving) <= 5 else ():
        order = classes.copy()
        order[moving] = others
        found[tuple(order)] = loss[classes, order].sum()
    return [np.array(o) for o in sorted(found, key=found.__getitem__) if found[o] < _PLAUSIBLE]


def predictions(problem: Problem, draws: Values) -> Floats:
    """Predict `[draw, row, class]` for a few rows, by which modes and chains are compared.

    A real target has one entry, in standard deviations.
    """
    if (targets := problem.sample.target_summary) is None:
        return np.exp(answers(problem, "class_log_probs", draws))
    return answers(problem, "moments", draws)[..., :1] / float(targets.scale)


def answers(problem: Problem, question: str, draws: Values) -> Floats:
    """Call the observation site's method `question` on those rows: `[draw, row, answer]`."""
    count = len(next(iter(draws.values())))
    some = np.resize(np.arange(count), padded_size(count))  # Any few draws share compiled code.
    draws = {name: draws[name][some] for name in problem.program.sites}
    padded = at_each_draw(problem.program, question, draws, problem.few_rows())
    return np.asarray(padded)[:count, :, : min(FEW_ROWS, len(problem.sample_rows))].mT


def _distances(some: Floats, others: Floats) -> Floats:
    """Measure the probability that moves in the mean row, between two sets of `predictions`."""
    return np.abs(some[:, None] - others).sum(3).mean(2) / 2


def distinct(p: Floats) -> Indices:
    """Find those of some `predictions` that differ noticeably from all those before them."""
    return np.flatnonzero(~np.tril(_distances(p, p) < _NOTICEABLE, -1).any(1))


def disagree(problem: Problem, candidates: Sequence[Values]) -> bool:
    """Whether some of these values predict noticeably otherwise than the first."""
    if len(candidates) == 1 or not problem.data.num_classes:
        return False
    return len(distinct(predictions(problem, stacked(problem.program, list(candidates))))) > 1


def missed_mode(
    problem: Problem, at_modes: Floats, masses: Sequence[float], draws: Draws
) -> tuple[str, ...]:
    """Give a concern if the draws all but miss a mode that would change the predictions."""
    total = next(iter(draws.values())).shape[:2]
    picked = np.unravel_index(np.linspace(0, np.prod(total) - 1, 200).astype(int), total)
    drawn = predictions(problem, {name: draws[name][picked] for name in problem.program.sites})
    visits = np.bincount(_distances(drawn, at_modes).argmin(1), minlength=len(masses)) / len(drawn)
    gaps = _distances(at_modes, drawn.mean(0, keepdims=True))[:, 0]
    for mass, visited, gap in zip(masses, visits, gaps, strict=True):
        if visited < mass / 4 and mass * gap > _NOTICEABLE:
            return (
                f"The posterior has several modes. One that predicts differently holds about "
                f"{mass:.0%} of its mass, but {visited:.0%} of the draws. More labels, or a "
                "stronger prior, would settle which is right.",
            )
    return ()
