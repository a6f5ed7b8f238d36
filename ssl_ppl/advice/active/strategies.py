"""Each strategy ranks the shortlist lazily, the best first."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from ssl_ppl.advice.active import opinions
from ssl_ppl.advice.active.graph_process import GraphProcess, VarianceReduction
from ssl_ppl.advice.active.shortlist import Shortlist
from ssl_ppl.core.arrays import Floats, Indices

type Ranking = Iterator[int]


def variance(shortlist: Shortlist) -> Ranking:
    """Expected variance reduction (Cohn et al. 1996), summed over the rows that are in doubt.

    Models take the labels for a fair sample, so a class that is ahead of its share has to wait.
    """
    process, forecast = GraphProcess.of(shortlist), opinions.Forecast.of(shortlist)
    reduction = VarianceReduction(process.features, forecast.doubt * process.typicality)
    for row in _diverse(shortlist, process, lambda: reduction.gain * forecast.balance**4):
        yield row
        reduction.observe(row)
        forecast.observe(row)


def committee(shortlist: Shortlist) -> Ranking:
    """Query by committee (Seung et al. 1992). Information breaks the ties between votes."""
    process = GraphProcess.of(shortlist)
    votes, nats = opinions.disagreement(shortlist, process)
    return _diverse(shortlist, process, lambda: votes + 1e-3 * nats)


def information(shortlist: Shortlist) -> Ranking:
    """Information gain (MacKay 1992): what a label is expected to tell of the parameters."""
    process = GraphProcess.of(shortlist)
    nats = opinions.disagreement(shortlist, process).information
    return _diverse(shortlist, process, lambda: nats)


def density(shortlist: Shortlist) -> Ranking:
    """The members' mean divergence from their mean, times density (McCallum and Nigam 1998)."""
    process = GraphProcess.of(shortlist)
    score = opinions.disagreement(shortlist, process).information * process.crowding(0.25)
    return _diverse(shortlist, process, lambda: score)


def margin(shortlist: Shortlist) -> Ranking:
    """Take the rows nearest to a boundary, even if they are all alike or are outliers."""
    order = np.argsort(-opinions.closeness(shortlist), kind="stable")
    return iter(order[shortlist.is_open[order]])


def random(shortlist: Shortlist) -> Ranking:
    return iter(np.flatnonzero(shortlist.is_open))


STRATEGIES = {s.__name__: s for s in (variance, committee, information, density, margin, random)}


def require_strategy(strategy: str) -> None:
    if strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {list(STRATEGIES)}, not {strategy!r}.")


def choose(shortlist: Shortlist, k: int, strategy: str = "variance") -> Indices:
    """Give the positions in the table of `k` rows, or of all that are open if those are fewer."""
    rank = STRATEGIES[strategy]
    if shortlist.fitted is None:  # There is nothing to disagree about yet.
        rank = random if rank in (margin, random) else variance
    if not shortlist.is_open.any():
        return shortlist.positions[:0]
    return shortlist.positions[list(islice(rank(shortlist), k))]


def _diverse(shortlist: Shortlist, process: GraphProcess, score: Callable[[], Floats]) -> Ranking:
    """Take the best row, then discount every other by how much that one would tell of it."""
    log_discount = np.where(shortlist.is_open, np.log(process.typicality + 1e-300), -np.inf)
    for _ in range(shortlist.is_open.sum()):
        row = int(np.argmax(np.log(score() + 1e-30) + log_discount))
        yield row
        log_discount += np.log(process.novelty(row))
        log_discount[row] = -np.inf
