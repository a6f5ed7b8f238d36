"""The strategies. Each ranks the candidates lazily, the best first."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np

from ssl_ppl.advice.active import opinions
from ssl_ppl.advice.active.candidates import Candidates
from ssl_ppl.advice.active.surrogate import Reduction, Surrogate
from ssl_ppl.core.arrays import Floats, Indices

Ranking: TypeAlias = Iterator[int]


def variance(candidates: Candidates) -> Ranking:
    """Expected variance reduction (Cohn et al. 1996), summed over the rows that are in doubt.

    Models take the labels for a fair sample, so a class that is ahead of its share has to wait.
    """
    surrogate, forecast = Surrogate.of(candidates), opinions.Forecast.of(candidates)
    reduction = Reduction(surrogate.features, forecast.doubt * surrogate.typicality)
    for row in _diverse(candidates, surrogate, lambda: reduction.gain * forecast.room**4):
        yield row
        reduction.observe(row)
        forecast.observe(row)


def committee(candidates: Candidates) -> Ranking:
    """Query by committee (Seung et al. 1992). Information breaks the ties between votes."""
    surrogate = Surrogate.of(candidates)
    votes, nats = opinions.disagreement(candidates, surrogate)
    return _diverse(candidates, surrogate, lambda: votes + 1e-3 * nats)


def information(candidates: Candidates) -> Ranking:
    """Information gain (MacKay 1992): what a label is expected to tell of the parameters."""
    surrogate = Surrogate.of(candidates)
    nats = opinions.disagreement(candidates, surrogate).information
    return _diverse(candidates, surrogate, lambda: nats)


def density(candidates: Candidates) -> Ranking:
    """The members' mean divergence from their mean, times density (McCallum and Nigam 1998)."""
    surrogate = Surrogate.of(candidates)
    score = opinions.disagreement(candidates, surrogate).information * surrogate.crowding(0.25)
    return _diverse(candidates, surrogate, lambda: score)


def margin(candidates: Candidates) -> Ranking:
    """The closest calls, however alike or stray they are."""
    order = np.argsort(-opinions.closeness(candidates), kind="stable")
    return iter(order[candidates.is_open[order]])


def random(candidates: Candidates) -> Ranking:
    return iter(np.flatnonzero(candidates.is_open))


STRATEGIES = {s.__name__: s for s in (variance, committee, information, density, margin, random)}


def require_strategy(strategy: str) -> None:
    if strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {list(STRATEGIES)}, not {strategy!r}.")


def choose(candidates: Candidates, k: int, strategy: str = "variance") -> Indices:
    """The positions in the table of `k` rows, or of all that are open if those are fewer."""
    rank = STRATEGIES[strategy]
    if candidates.fitted is None:  # There is nothing to disagree about yet.
        rank = random if rank in (margin, random) else variance
    if not candidates.is_open.any():
        return candidates.positions[:0]
    return candidates.positions[list(islice(rank(candidates), k))]


def _diverse(candidates: Candidates, surrogate: Surrogate, score: Callable[[], Floats]) -> Ranking:
    """Take the best row, then discount every other by how much that one would tell of it."""
    log_discount = np.where(candidates.is_open, np.log(surrogate.typicality + 1e-300), -np.inf)
    for _ in range(candidates.is_open.sum()):
        row = int(np.argmax(np.log(score() + 1e-30) + log_discount))
        yield row
        log_discount += np.log(surrogate.novelty(row))
        log_discount[row] = -np.inf
