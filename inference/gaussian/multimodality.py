"""Tell the posterior's modes apart by their predictions, and see whether draws leave one out."""

from collections.abc import Sequence

import numpy as np

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.programs.prediction import at_each_draw
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference.energy import Draws
from ssl_ppl.inference.problem import FEW_ROWS, Problem
from ssl_ppl.inference.relabelling import stacked

#: A change in the mean probability of a row's class that would matter to a user.
_NOTICEABLE = 0.02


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
