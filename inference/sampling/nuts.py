"""The No-U-Turn sampler, in coordinates whitened by the curvature at the posterior mode."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import WIDE_VECTORS
from ssl_ppl.inference.chains import Chain, Record, require_chains, run_chains, take_steps
from ssl_ppl.inference.curvature import Whitening
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.gaussian.modes import DENSE_MASS_LIMIT, Modes
from ssl_ppl.inference.problem import Problem, Result
from ssl_ppl.inference.sampling import diagnostics

_ADAPT_MASS_FROM = 400  # Fewer draws measure the posterior's scales worse than its curvature does.


class _Settings(NamedTuple):
    num_warmup: int
    target_accept_prob: float
    max_tree_depth: int


def nuts(
    problem: Problem,
    *,
    num_samples: int = 1000,
    num_warmup: int | None = None,
    num_chains: int = 2,
    target_accept_prob: float | None = None,
    max_tree_depth: int = 10,
    restarts: int | None = None,
) -> Result:
    """Draw from the posterior. Chains run side by side, from the modes that restarts find.

    Args:
        num_samples: draws to keep from each chain.
        num_warmup: steps that tune the step size and, if 400 or more, a diagonal mass matrix.
            The default is 200 for a mixture of up to 1,000 parameters, and otherwise 500.
        num_chains: how many chains.
        target_accept_prob: higher takes smaller steps, and diverges less. The default is 0.8,
            or 0.9 for a program with strengths, whose curvature changes as they do.
        max_tree_depth: a draw takes at most two to this power steps.
        restarts: how many starts to try; by default one a chain, and at least 3.
    """
    program = problem.program
    if num_warmup is None:
        is_small_mixture = program.mixture is not None and program.size <= DENSE_MASS_LIMIT
        num_warmup = 200 if is_small_mixture else 500
    if target_accept_prob is None:
        target_accept_prob = 0.9 if program.strengths else 0.8
    require_chains(problem, num_samples, num_warmup, num_chains)
    require_counts(max_tree_depth=max_tree_depth)
    restarts = max(num_chains, 3) if restarts is None else restarts

    modes = Modes.of(problem, restarts)
    energy, allotted = modes.energy, modes.allotted(num_chains)
    whitenings = {i: modes.whitening(modes.found[i]) for i in set(allotted)}
    settings = _Settings(num_warmup, target_accept_prob, max_tree_depth)
    chains = [
        _chain(energy, whitenings[index], settings, rng)
        for index, rng in zip(allotted, problem.rng.spawn(num_chains), strict=True)
    ]
    _, stats = run_chains(problem, "NUTS", chains, num_warmup, num_samples)
    draws = energy.draws(stats.pop("vector"))
    concerns = diagnostics.sampler_concerns(problem, draws, stats) + modes.concerns(draws)
    return Result(draws, concerns, sample_stats=stats, evidence=modes.evidence)


def _chain(
    energy: Energy, whitening: Whitening, settings: _Settings, rng: np.random.Generator
) -> Chain[HMCState]:
    whitening = jax.device_put(whitening)
    z, seed = _start(energy, whitening, rng), rng.integers(2**31)
    return Chain(partial(_advance, energy, whitening, settings), _initial_state(settings, z, seed))


def _start(energy: Energy, whitening: Whitening, rng: np.random.Generator) -> ParamInfo:
    """Draw from the Gaussian at the mode, and pull the draw in if its energy is too high."""
    whitening = jax.device_get(whitening)
    z, floor = rng.normal(size=len(whitening.centre)), energy.value_and_grad(whitening.centre)[0]
    for _ in range(20):
        value, gradient = energy.value_and_grad(whitening(z))
        if value - floor < 10 + len(z) and np.isfinite(gradient).all():
            break
        z /= 2
    return ParamInfo(z, np.float64(value), whitening.pull_back(gradient))


def _kernels(
    potential: Callable[[Array], Array], settings: _Settings, start: ParamInfo, seed: int | Array
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    """Build NumPyro's first state and its transition, which can only be had together."""
    initialise, transition = hmc(potential, algo="NUTS")
    state = initialise(
        start,
        settings.num_warmup,
        step_size=len(start.z) ** -0.25,
        adapt_mass_matrix=settings.num_warmup >= _ADAPT_MASS_FROM,
        target_accept_prob=settings.target_accept_prob,
        max_tree_depth=settings.max_tree_depth,
        trajectory_length=None,
        rng_key=random.key(seed),
    )
    return state, transition


@partial(jit, static_argnums=0)
def _initial_state(settings: _Settings, start: ParamInfo, seed: Array) -> HMCState:
    return _kernels(jnp.sum, settings, start, seed)[0]


@partial(jit, static_argnums=2, compiler_options=WIDE_VECTORS)
def _advance(
    energy: Energy, whitening: Whitening, settings: _Settings, state: HMCState, steps: Array
) -> tuple[HMCState, Record]:
    start = ParamInfo(state.z, state.potential_energy, state.z_grad)
    _, transition = _kernels(jax.jit(lambda z: energy(whitening(z))), settings, start, 0)

    def step(state: HMCState) -> tuple[HMCState, Record]:
        state = transition(state)
        return state, {
            "vector": state.z,
            "lp": -state.potential_energy,
            "energy": state.energy,
            "diverging": state.diverging,
            "n_steps": state.num_steps,
            "tree_depth": jnp.ceil(jnp.log2(state.num_steps + 1)).astype(int),
            "reached_max_treedepth": state.num_steps >= 2**settings.max_tree_depth - 1,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }

    state, log = take_steps(step, state, steps)
    return state, log | {"vector": whitening(log["vector"])}
