"""Markov chains that run side by side, in compiled chunks between which they can be stopped."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.threads import in_threads
from ssl_ppl.inference.problem import Problem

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
    total = num_warmup + num_samples

    def run(index: int) -> Any:
        slot, advance = problem.checkpoint.slot(f"chain {index}"), chains[index].advance
        empty = jax.tree.map(lambda x: np.zeros((num_samples, *x.shape[1:]), x.dtype), like)
        done, state, records = slot.resume((0, chains[index].first, empty))
        bar.update(done)
        for steps in problem.paced(total - done, _CHUNK):
            state, log = advance(state, steps)
            kept = np.arange(max(num_warmup - done, 0), steps)
            for whole, part in zip(*map(jax.tree.leaves, (records, log)), strict=True):
                whole[kept + done - num_warmup] = np.asarray(part)[kept]
            done += steps
            slot.keep((done, state, records))
            bar.update(steps)
        return records

    with problem.progress_bar(title, len(chains) * total) as bar:
        for chain in chains:  # Compile before the threads set out.
            _, like = chain.advance(chain.first, 0)
        finished = in_threads(run, range(len(chains)), in_turn=problem.data.mesh is not None)
    return jax.tree.map(lambda *logs: np.stack(logs), *finished)
