"""The No-U-Turn sampler, in coordinates whitened by the curvature at the posterior mode."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import WIDE_VECTORS
from ssl_ppl.inference.curvature import Whitening
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.gaussian.modes import DENSE_MASS_LIMIT, Modes
from ssl_ppl.inference.problem import Problem, Result
from ssl_ppl.inference.sampling import diagnostics
from ssl_ppl.inference.sampling.chains import Chain, require_chains, run_chains, take_steps

_ADAPT_MASS_FROM = 400  # Fewer draws measure the posterior's scales worse than its curvature does.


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
    """Draws from the posterior. Chains run side by side, from the modes that restarts find.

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

    landscape = Modes.of(problem, restarts)
    energy, allotted = landscape.energy, landscape.allotted(num_chains)
    geometries = {i: landscape.geometry(landscape.modes[i]) for i in set(allotted)}
    settings = (num_warmup, target_accept_prob, max_tree_depth)
    chains = [
        _chain(energy, geometries[index], settings, rng)
        for index, rng in zip(allotted, problem.rng.spawn(num_chains), strict=True)
    ]
    stats = run_chains(problem, "NUTS", chains, num_warmup, num_samples)
    draws = energy.draws(stats.pop("vector"))
    concerns = diagnostics.sampler_concerns(problem, draws, stats) + landscape.concerns(draws)
    return Result(draws, concerns, sample_stats=stats, evidence=landscape.evidence)


def _chain(
    energy: Energy, geometry: Whitening, settings: tuple[int, float, int], rng: np.random.Generator
) -> Chain:
    geometry = jax.device_put(geometry)
    z, seed = _start(energy, geometry, rng), rng.integers(2**31)
    return Chain(partial(_advance, energy, geometry, settings), _initial_state(settings, z, seed))


def _start(energy: Energy, geometry: Whitening, rng: np.random.Generator) -> Any:
    """A draw from the Gaussian at the mode, pulled in where that is far from the posterior."""
    geometry = jax.device_get(geometry)
    z, floor = rng.normal(size=len(geometry.centre)), energy.value_and_grad(geometry.centre)[0]
    for _ in range(20):
        value, gradient = energy.value_and_grad(geometry(z))
        if value - floor < 10 + len(z) and np.isfinite(gradient).all():
            break
        z /= 2
    return ParamInfo(z, np.float64(value), geometry.pull_back(gradient))


def _kernels(potential: Any, settings: tuple[int, float, int], start: Any, seed: Any) -> Any:
    """NumPyro's first state and its transition, which can only be had together."""
    num_warmup, target_accept_prob, max_tree_depth = settings
    initialise, transition = hmc(potential, algo="NUTS")
    state = initialise(
        start,
        num_warmup,
        step_size=len(start.z) ** -0.25,
        adapt_mass_matrix=num_warmup >= _ADAPT_MASS_FROM,
        target_accept_prob=target_accept_prob,
        max_tree_depth=max_tree_depth,
        trajectory_length=None,
        rng_key=random.key(seed),
    )
    return state, transition


@partial(jit, static_argnums=0)
def _initial_state(settings: tuple[int, float, int], start: Any, seed: int) -> Any:
    return _kernels(jnp.sum, settings, start, seed)[0]


@partial(jit, static_argnums=2, compiler_options=WIDE_VECTORS)
def _advance(
    energy: Energy, geometry: Whitening, settings: tuple[int, float, int], state: Any, steps: int
) -> tuple[Any, dict[str, Array]]:
    start = ParamInfo(state.z, state.potential_energy, state.z_grad)
    _, transition = _kernels(jax.jit(lambda z: energy(geometry(z))), settings, start, 0)

    def step(state: Any) -> tuple[Any, dict[str, Array]]:
        state = transition(state)
        return state, {
            "vector": state.z,
            "lp": -state.potential_energy,
            "energy": state.energy,
            "diverging": state.diverging,
            "n_steps": state.num_steps,
            "tree_depth": jnp.ceil(jnp.log2(state.num_steps + 1)).astype(int),
            "reached_max_treedepth": state.num_steps >= 2 ** settings[2] - 1,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }

    state, log = take_steps(step, state, steps)
    return state, log | {"vector": geometry(log["vector"])}
