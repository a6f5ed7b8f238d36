"""Other modes of the posterior: where to look for them, and whether some draws leave one out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, logsumexp

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.programs.prediction import at_each_draw
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference import starts
from ssl_ppl.inference.em.mixture_loop import MixtureLoop
from ssl_ppl.inference.problem import Problem

#: A change in the mean probability of a row's class that would matter to a user.
_NOTICEABLE = 0.02
_PLAUSIBLE = 6.0  # nats by which the labels may prefer the best matching of classes to a rival


def relabelled(problem: Problem, best: MixtureLoop, max_iter: int) -> Iterator[MixtureLoop]:
    """Runs of EM in which classes exchange their components, if the labels allow that.

    The pool cannot tell which cluster is which class, and restarts all follow the labels' best
    guess. So a second guess that is nearly as good must be tried on purpose.
    """
    rows, (centre, table) = problem.sample_rows, starts.prior_centre(problem)
    ties = np.eye(len(rows.classes), dtype=bool) if table is None else table > 0
    if len(rows.classes) < 2 or (ties.sum(1) != 1).any() or not ties.any(0).all():
        return  # A table that is learned can exchange the classes by itself.
    owner, log_joint = ties.argmax(1), best.log_joint()[:, : len(rows)]
    log_p = log_softmax([logsumexp(log_joint[own], 0) for own in ties.T], 0)
    for order in _close_matchings(_agreement(rows, log_p))[:2]:
        moved = np.zeros_like(owner)
        for new, old in enumerate(order):
            moved[owner == old] = np.resize(np.flatnonzero(owner == new), np.sum(owner == old))
        guess = starts.with_clamp(
            problem.sample, np.where(rows.y < 0, moved[log_joint.argmax(0)], -1)
        )
        climb = MixtureLoop(problem.program, best.sample, centre).run(guess, 3, 0)
        yield climb.run(best.sample, max_iter, 1e-5)


def _agreement(rows: Dataset, log_p: Floats) -> Floats:
    """`[class, other]`: how well the other's components would explain the labels of the class."""
    labelled = np.flatnonzero(rows.y >= 0)
    floor: Any = -50.0
    if rows.soft is not None:  # A soft label objects only as much as it prefers its first choice.
        second, first = np.sort(rows.soft[labelled])[:, -2:].T
        floor = np.log(np.maximum(second / first, np.exp(floor)))
    agreement = np.zeros((len(rows.classes),) * 2)
    terms = np.maximum(log_p[:, labelled], floor) * rows.weight[labelled]
    np.add.at(agreement, rows.y[labelled], terms.T)
    return agreement


def _close_matchings(agreement: Floats) -> list[Indices]:
    """Whose components each class gets, in the best matchings that move some class; best first."""
    classes, found = np.arange(len(agreement)), {}
    loss = np.diag(agreement)[:, None] - agreement
    for moved in np.flatnonzero((loss + np.diag(np.full(len(loss), np.inf))).min(1) < _PLAUSIBLE):
        barred = loss.copy()
        barred[moved, moved] = np.inf
        order = linear_sum_assignment(barred)[1]
        found[tuple(order)] = loss[classes, order].sum()
    return [np.array(o) for o in sorted(found, key=found.__getitem__) if found[o] < _PLAUSIBLE]


def predictions(problem: Problem, draws: Values) -> Floats:
    """`[draw, row, class]` for a few rows. A real target has one entry, in standard deviations."""
    sample, rows = problem.sample, problem.sample_rows.sample(64)[0]
    data = Data.pack(rows, sample.summary, np.float64, sample.state, sample.target_summary)
    question = "class_log_probs" if sample.target_summary is None else "moments"
    count = len(next(iter(draws.values())))
    some = np.resize(np.arange(count), padded_size(count))  # Any few draws share compiled code.
    draws = {name: values[some] for name, values in draws.items()}
    padded = at_each_draw(problem.program, question, draws, replace(data, own_centres=False))
    answers = np.asarray(padded)[:count, :, : len(rows)].mT
    if sample.target_summary is None:
        return np.exp(answers)
    return answers[..., :1] / float(sample.target_summary.scale)


def distances(some: Floats, others: Floats) -> Floats:
    """Between two sets of `predictions`: the probability that moves, in the mean row."""
    return np.abs(some[:, None] - others).sum(3).mean(2) / 2


def distinct(p: Floats) -> Indices:
    """Which of some `predictions` differ noticeably from all those before them."""
    return np.flatnonzero(~np.tril(distances(p, p) < _NOTICEABLE, -1).any(1))


def disagree(problem: Problem, candidates: Sequence[Values]) -> bool:
    """Whether some of these values predict noticeably otherwise than the first."""
    if len(candidates) == 1 or not problem.data.num_classes:
        return False
    stacked = {name: np.stack([own[name] for own in candidates]) for name in problem.program.sites}
    return len(distinct(predictions(problem, stacked))) > 1


def left_out(
    problem: Problem, at_modes: Floats, shares: Sequence[float], draws: dict[str, Any]
) -> tuple[str, ...]:
    """A concern if the draws all but miss a mode that would change the predictions."""
    total = next(iter(draws.values())).shape[:2]
    picked = np.unravel_index(np.linspace(0, np.prod(total) - 1, 200).astype(int), total)
    drawn = predictions(problem, {name: draws[name][picked] for name in problem.program.sites})
    visits = np.bincount(distances(drawn, at_modes).argmin(1), minlength=len(shares)) / len(drawn)
    gaps = distances(at_modes, drawn.mean(0, keepdims=True))[:, 0]
    for share, visited, gap in zip(shares, visits, gaps, strict=True):
        if visited < share / 4 and share * gap > _NOTICEABLE:
            return (
                f"The posterior has several modes. One that predicts differently holds about "
                f"{share:.0%} of its mass, but {visited:.0%} of the draws. More labels, or a "
                "stronger prior, would settle which is right.",
            )
    return ()
