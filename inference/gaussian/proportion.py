"""Put draws from several modes together, each in proportion to its mass.

No sampler can be trusted to cross between modes, and a Gaussian never does. So a back end draws
from each by itself. If its chains do cross, the result is right all the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np

from ssl_ppl.core.arrays import HostArray
from ssl_ppl.inference.problem import Problem, Result

#: Makes chains at the mode with the given number, of the given length.
type DrawAtMode = Callable[[Problem, int, int], Result]

_LEAST_DRAWS = 400  # A mode gets enough draws to judge them by, though it keeps only its share.
_SLIGHT = 0.05  # Doubts about a mode with less of the mass are not worth a concern.


def in_proportion(
    problem: Problem, masses: Sequence[float], num_samples: int, draw: DrawAtMode
) -> Result:
    """Make chains of `num_samples` draws."""
    counts = np.diff(np.round(num_samples * np.cumsum([0, *masses])).astype(int))
    if len(modes := np.flatnonzero(counts)) == 1:
        return draw(problem, int(modes[0]), num_samples)
    counts, least = counts[modes], min(num_samples, _LEAST_DRAWS)
    results = [
        draw(replace(problem, stage=f"mode {mode} "), int(mode), max(count, least))
        for mode, count in zip(modes, counts, strict=True)
    ]
    source = problem.rng.permutation(np.repeat(np.arange(len(modes)), counts))
    order = np.argsort(np.argsort(source, kind="stable"))  # Each mode's draws keep their order.

    def joined(*parts: HostArray) -> HostArray:
        return np.concatenate([x[:, :n] for x, n in zip(parts, counts, strict=True)], 1)[:, order]

    def by_draw(result: Result, share: float) -> tuple[object, ...]:
        ratios = None if result.log_ratios is None else result.log_ratios - np.log(share)
        return result.draws, result.sample_stats, ratios

    shares = counts / num_samples
    draws, stats, ratios = jax.tree.map(joined, *map(by_draw, results, shares, strict=True))
    doubts = (r.concerns for r, share in zip(results, shares, strict=True) if share > _SLIGHT)
    return replace(
        results[0],
        draws={name: draws[name] for name in results[0].draws},
        sample_stats=stats,
        log_ratios=ratios,
        concerns=max(doubts, key=len, default=()),
    )
