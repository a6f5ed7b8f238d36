"""Notice that a mixture's unlabelled rows have outvoted its labels (Seeger 2002, section 2.2)."""

import numpy as np
from scipy.special import bdtrc

from ssl_ppl.core.arrays import Floats, Indices, Mask
from ssl_ppl.core.contract.kernel import Mixture
from ssl_ppl.inference.em.restarts import Restarts
from ssl_ppl.inference.problem import Problem, Result

_FOLDS = 5
_FALSE_ALARMS = 0.005  # This is their chance even if the pool does no good at all.
_FEWEST_ERRORS = int(np.ceil(-np.log2(_FALSE_ALARMS)))  # Fewer could never be that unlikely.
_FAR_MORE, _LEAST_SHARE = 1.5, 0.05


def outvoted(problem: Problem, result: Result) -> tuple[str, ...]:
    """Give a concern if the mixture errs on its labels far more than it would without the pool.

    Without the pool each label is held out, while the fit has seen them all. That favours the fit,
    so classes that only overlap raise no alarm.
    """
    program, y = problem.program, problem.sample_rows.y
    labelled = np.flatnonzero((y >= 0) & (problem.sample_rows.weight > 0))
    has_plain_labels = type(program.mixture) is Mixture and not program.has_own_labels
    if not (has_plain_labels and len(labelled) >= _FEWEST_ERRORS and (y < 0).any()):
        return ()
    restarts = Restarts(problem)
    values = {name: np.asarray(draws[0], float) for name, draws in result.flat(program).items()}
    fit, y = restarts.loop_at(values), restarts.rows.y
    # An error costs at least log 2, so most good fits end here, with nothing more to compile.
    if restarts.label_loss(fit) < _FEWEST_ERRORS * np.log(2):
        return ()
    scored = _scorable(restarts)
    is_wrong = _likeliest(fit.class_probs(), restarts, scored) != y[scored]
    if is_wrong.sum() < max(_FEWEST_ERRORS, _LEAST_SHARE * len(scored)):
        return ()
    is_wrong_alone = np.zeros_like(is_wrong)
    for fold in range(_FOLDS):  # Each can only add errors, so the first may settle the matter.
        held = scored[fold::_FOLDS]
        p = restarts.on_labels_alone(without=held).class_probs()[held]
        is_wrong_alone[fold::_FOLDS] = p.argmax(1) != y[held]
        if not _is_far_worse(is_wrong, is_wrong_alone):
            return ()
    return (
        f"The unlabelled rows have outvoted the labels: the fit contradicts {is_wrong.sum()} of "
        f"{len(scored)} labels, where the same model without those rows errs on "
        f"{is_wrong_alone.sum()} when they are held out. Its components are not shaped like the "
        "classes. Use the model 'auto'; or give the mixture more components ('separator-mixture'), "
        "another covariance, or an unlabeled_weight below one.",
    )


def _scorable(restarts: Restarts) -> Indices:
    """List the labelled rows class by class. A class's only label cannot be held out."""
    rows = restarts.rows
    labelled = np.flatnonzero((rows.y >= 0) & (rows.weight > 0))
    y = rows.y[labelled]
    order = np.argsort(y, kind="stable")
    return labelled[order[np.bincount(y)[y[order]] > 1]]


def _likeliest(p: Floats, restarts: Restarts, scored: Indices) -> Indices:
    """Classify these rows, at the labels' own class shares if that errs less.

    Equally many labels for each class would otherwise count against a fit that found a rare one.
    """
    rows, y = restarts.rows, restarts.rows.y[scored]
    odds = np.bincount(y, minlength=p.shape[1]) / np.maximum(rows.weight @ p, 1e-300)
    return min(p[scored].argmax(1), (p[scored] * odds).argmax(1), key=lambda t: np.sum(t != y))


def _is_far_worse(is_wrong: Mask, is_wrong_alone: Mask) -> bool:
    """Whether the excess of errors is large, and more than chance gives by McNemar's exact test."""
    lost, gained = np.sum(is_wrong & ~is_wrong_alone), np.sum(~is_wrong & is_wrong_alone)
    is_large = is_wrong.sum() >= _FAR_MORE * is_wrong_alone.sum()
    is_large &= lost - gained >= _LEAST_SHARE * len(is_wrong)
    return bool(is_large and bdtrc(lost - 1, lost + gained, 0.5) < _FALSE_ALARMS)
