"""Other modes of the posterior: where to look for them, and whether some draws leave one out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.data import Data
from ssl_ppl.core.prediction import at_each_draw
from ssl_ppl.core.tracing import Values
from ssl_ppl.inference import starts
from ssl_ppl.inference.climb import Climb
from ssl_ppl.inference.problem import Problem

#: A change in the mean probability of a row's class that would matter to a user.
_NOTICEABLE = 0.02
_PLAUSIBLE = 6.0  # nats by which the labels may prefer the best matching of classes to a rival


def relabelled(problem: Problem, best: Climb, max_iter: int) -> Iterator[Climb]:
    """Runs of EM in which classes exchange their components, if the labels allow that.

    The pool cannot tell which cluster is which class, and restarts all follow the labels' best
    guess. So a second guess that is nearly as good must be tried on purpose.
    """
    rows, mixture = problem.sample_rows, problem.program.mixture
    if mixture is None or mixture.table is not None or len(rows.classes) < 2:
        return
    log_p = best.class_log_probs()[:, : len(rows)]
    labelled = np.flatnonzero(rows.y >= 0)
    agreement = np.zeros((len(rows.classes),) * 2)  # [class, component]
    np.add.at(agreement, rows.y[labelled], (log_p.clip(-50) * rows.weight).T[labelled])
    for order in _close_matchings(agreement)[:2]:
        clusters = np.where(rows.y < 0, np.argsort(order)[log_p.argmax(0)], -1)
        climb = Climb(problem.program, best.sample, starts.prior_centre(problem)[0])
        yield climb.run(starts.with_clamp(problem.sample, clusters), 3, 0).run(
            best.sample, max_iter, 1e-5
        )


def _close_matchings(agreement: Floats) -> list[Indices]:
    """Each class's component, in the best matchings that give some class another; best first."""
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
    padded = at_each_draw(problem.program, question, draws, replace(data, careful=False))
    answers = np.asarray(padded)[..., : len(rows)].mT
    if sample.target_summary is None:
        return np.exp(answers)
    return answers[..., :1] / float(sample.target_summary.scale)


def distances(some: Floats, others: Floats) -> Floats:
    """Between two sets of `predictions`: the probability that moves, in the mean row."""
    return np.abs(some[:, None] - others).sum(3).mean(2) / 2


def distinct(p: Floats) -> Indices:
    """Which of some `predictions` differ noticeably from all those before them."""
    return np.flatnonzero(~np.tril(distances(p, p) < _NOTICEABLE, -1).any(1))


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
