"""Markov chains that run side by side, in compiled chunks between which they can be stopped."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ssl_ppl.core.numerics import in_threads
from ssl_ppl.inference.problem import Problem, require_counts

_CHUNK = 50


class Chain(NamedTuple):
    #: compiled: from a state and a number of steps, to what `take_steps` returns
    advance: Callable[[Any, int], tuple[Any, Any]]
    first: Any


def require_chains(problem: Problem, num_samples: int, num_warmup: int, num_chains: int) -> None:
    require_counts(num_samples=num_samples, num_chains=num_chains)
    require_counts(0, num_warmup=num_warmup)
    advice = "Lower num_samples or num_chains, or use method='svi' or 'em'."
    problem.require_memory(num_chains * (3 * num_samples + 200), advice)


def take_steps(step: Callable[[Any], tuple[Any, Any]], state: Any, steps: int) -> tuple[Any, Any]:
    """The state after up to a chunk of steps, and a log of the record that each step gives."""
    step = jax.jit(step)  # Traced once, for its shapes and for the loop.

    def logged(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, record = step(carry[0])
        return state, jax.tree.map(lambda log, x: log.at[index].set(x), carry[1], record)

    shapes = jax.eval_shape(step, state)[1]
    empty = jax.tree.map(lambda x: jnp.zeros((_CHUNK, *x.shape), x.dtype), shapes)
    return lax.fori_loop(0, steps, logged, (state, empty))


def run_chains(
    problem: Problem, title: str, chains: Sequence[Chain], num_warmup: int, num_samples: int
) -> Any:
    """The records after the warm-up, as arrays `[chain, draw, ...]`. Each chain has a thread."""
    total, stop = num_warmup + num_samples, Event()

    def run(chain: Chain) -> Any:
        state, logs = chain.first, []
        for done in range(0, total, _CHUNK):
            if stop.is_set():
                return None
            steps = min(_CHUNK, total - done)
            state, log = chain.advance(state, steps)
            logs.append(_part(log, slice(max(num_warmup - done, 0), steps)))
            bar.update(steps)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *logs)

    with problem.progress_bar(title, len(chains) * total) as bar:
        for chain in chains:  # Compile before the threads set out.
            chain.advance(chain.first, 0)
        try:
            finished = in_threads(run, chains)
        finally:
            stop.set()  # An interrupted fit leaves no chain running.
    return jax.tree.map(lambda *logs: np.stack(logs), *finished)


def _part(log: Any, kept: slice) -> Any:
    return jax.tree.map(lambda x: np.array(np.asarray(x)[kept]), log)
