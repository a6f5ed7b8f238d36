"""Other ways to match a mixture's classes to its clusters, which the labels may leave open.

The pool cannot tell which cluster is which class, and restarts all follow the labels' best guess.
So a second guess that is nearly as good must be tried on purpose.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, logsumexp, softmax

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.inference.em.restarts import Restarts

_PLAUSIBLE = 6.0  # nats by which the labels may prefer the best matching of classes to another
_MOST_TRIED = 5  # These are all the other ways to match three classes.
_MOST_LISTED = 6  # Among more classes in doubt, only the best move of each is found.
_UNTRIED = (
    "The posterior has more modes than the draws cover, because the labels leave open which "
    "clusters several classes have. Label a few rows of each class."
)


def relabelled(restarts: Restarts, log_joint: Floats) -> Iterator[Data]:
    """Yield guesses in which classes exchange the components of a fit, if the labels allow that."""
    owner = restarts.table.argmax(1)
    for order in list(_close_matchings(restarts, log_joint))[:_MOST_TRIED]:
        moved = np.zeros_like(owner)
        for new, old in enumerate(order):
            moved[owner == old] = np.resize(np.flatnonzero(owner == new), np.sum(owner == old))
        yield restarts.clamped(np.where(restarts.rows.y < 0, moved[log_joint.argmax(0)], -1))


def untried(restarts: Restarts, values: Values) -> tuple[str, ...]:
    """Give a concern if the matchings that `relabelled` leaves out would hold much of the mass."""
    found = _close_matchings(restarts, restarts.loop_at(values).log_joint())
    left = softmax([0, *(-loss for loss in found.values())])[1 + _MOST_TRIED :].sum()
    moving = {old for order in found for new, old in enumerate(order) if new != old}
    return (_UNTRIED,) if left > 0.1 or len(moving) > _MOST_LISTED else ()


def _close_matchings(restarts: Restarts, log_joint: Floats) -> dict[tuple[int, ...], float]:
    """Say whose components each class gets in the best other matchings, and what those cost."""
    rows, ties = restarts.rows, restarts.table > 0
    if len(rows.classes) < 2 or (ties.sum(1) != 1).any() or not ties.any(0).all():
        return {}  # A table that is learned can exchange the classes by itself.
    agreement = _agreement(rows, log_softmax([logsumexp(log_joint[own], 0) for own in ties.T], 0))
    classes, loss, orders = np.arange(len(agreement)), np.diag(agreement)[:, None] - agreement, []
    for moved in np.flatnonzero((loss + np.diag(np.full(len(loss), np.inf))).min(1) < _PLAUSIBLE):
        barred = loss.copy()
        barred[moved, moved] = np.inf
        if loss[classes, order := linear_sum_assignment(barred)[1]].sum() < _PLAUSIBLE:
            orders.append(order)
    moving = np.flatnonzero((np.array([classes, *orders]) != classes).any(0))
    for others in list(permutations(moving))[1:] if len(moving) <= _MOST_LISTED else ():
        orders.append(classes.copy())
        orders[-1][moving] = others
    costs = sorted((float(loss[classes, order].sum()), tuple(order.tolist())) for order in orders)
    return {order: cost for cost, order in costs if cost < _PLAUSIBLE}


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
