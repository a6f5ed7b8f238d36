"""The posterior mode in the model's own parameters, by L-BFGS or any optax optimiser."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ssl_ppl.core.tracing import Values
from ssl_ppl.inference.curvature import natural_scale
from ssl_ppl.inference.descent import descend, require_bounded
from ssl_ppl.inference.energy import Energy, as_draws, needs_care
from ssl_ppl.inference.evidence import solve
from ssl_ppl.inference.modes import starting_values
from ssl_ppl.inference.problem import Problem, Result, require_counts

_CHUNK = 100


def maximum_a_posteriori(
    problem: Problem,
    *,
    num_steps: int = 2000,
    max_iter: int | None = None,
    tol: float = 0.01,
    optimizer: Any = None,
    restarts: int | None = None,
) -> Result:
    """The mode that EM seeks, for any program. Mixtures start where a short run of EM ends.

    The strengths of a diagnostic program are chosen by the evidence, not by the joint mode.

    Args:
        num_steps: the most steps. `max_iter` is the same limit under EM's name.
        tol: stop when the gradient puts the mode within this many posterior standard deviations.
            Zero runs every step.
        optimizer: an optax optimiser, which works in unconstrained coordinates. The default is
            L-BFGS in coordinates scaled by the curvature.
        restarts: how many starts a mixture chooses from, as in EM.
    """
    limit = num_steps if max_iter is None else max_iter
    require_counts(num_steps=limit)
    problem.require_memory(40, "Use method='em', or a smaller model.")
    program = problem.program
    solution = solve(problem) if program.strengths or program.is_latent_gaussian else None
    if solution is not None and program.is_latent_gaussian and optimizer is None:
        result = Result(as_draws(program, problem.data, solution.values), solution.concerns)
        return replace(result, evidence=solution.evidence, left_out=solution.left_out)

    start = solution.values if solution else starting_values(problem, restarts, em_steps=20)[0]
    strengths = {name: start[name] for name in program.strengths}
    energy = Energy.of(program, problem.data, jacobian=False, fixed=strengths)
    energy = energy.careful(needs_care(program, problem.sample, [start]))
    if program.is_diagnostic and optimizer is None and tol > 0:
        result = _descend(problem, energy, start, limit, tol)
    else:
        result = _optimise(problem, energy, start, optimizer, limit, tol)
    if solution is None and program.is_diagnostic and not program.is_generalised:
        found = {name: result.draws[name][0, 0] for name in program.sites}
        solution = solve(replace(problem, init=[found]))
    return replace(result, evidence=solution.evidence if solution else None)


def _descend(problem: Problem, energy: Energy, start: Values, limit: int, tol: float) -> Result:
    """L-BFGS on the compiled gradient, which spares compiling an optimiser.

    At a kink the slope never vanishes, so a fresh round that gains next to nothing also ends it.
    """
    vector, units, settled = energy.vector(start), None, False
    energies = [energy.value_and_grad(vector)[0]]
    with problem.progress_bar("MAP", limit) as bar:
        while not settled and len(energies) <= limit:
            steps, before = min(_CHUNK, limit + 1 - len(energies)), energies[-1]
            vector, value, units, slope = descend(
                energy, vector, steps, units, tol / 10, energies.append
            )
            energies[-1] = value
            bar.update(len(energies) - 1 - bar.n)
            require_bounded(problem.program, problem.data, energy.values(vector), value)
            settled = slope < tol or before - value < tol * steps / (10 * _CHUNK)
    concerns = () if settled or slope < 10 * tol else (_unfinished(limit, slope),)
    return Result(energy.draws(vector[None, None]), concerns, -np.array(energies))


def _optimise(
    problem: Problem, energy: Energy, start: Values, optimizer: Any, limit: int, tol: float
) -> Result:
    program = problem.program
    vector, units, state = energy.vector(start), None, None
    history: list[float] = []
    with problem.progress_bar("MAP", limit) as bar:
        while len(history) < limit:
            units = natural_scale(energy, vector, units)
            steps = min(_CHUNK, limit - len(history))
            before = vector
            vector, state, values, slope = _advance(
                energy, optimizer, vector, units, state, steps, tol
            )
            vector, values = np.asarray(vector), np.asarray(values)
            history.extend(-values[~np.isposinf(values)])
            bar.update(len(history) - bar.n)
            found = energy.values(vector)
            if not energy.data.careful and needs_care(program, problem.sample, [found]):
                energy, vector = energy.careful(True), before
                continue
            require_bounded(program, problem.data, found, energy.value_and_grad(vector)[0])
            if slope < tol or (tol > 0 and np.array_equal(vector, before)):
                break
    concerns = () if slope < 10 * tol or tol == 0 else (_unfinished(len(history), float(slope)),)
    return Result(energy.draws(vector[None, None]), concerns, np.array(history))


def _unfinished(steps: int, slope: float) -> str:
    return (
        f"After {steps} steps the gradient still puts the mode {slope:.2g} posterior standard "
        "deviations away. Raise num_steps; a prior with a sharp peak can also cause this."
    )


@partial(jax.jit, static_argnums=1)
def _advance(
    energy: Energy, optimizer: Any, start: Any, units: Any, state: Any, steps: int, tol: float
) -> tuple[Any, Any, Any, Any]:
    """Up to `steps` steps: the vector, the state to go on from, each energy, and the slope left."""
    import optax

    is_default = optimizer is None
    origin, scale = (start, units) if is_default else (0.0, 1.0)
    solver = optax.lbfgs() if is_default else optax.with_extra_args_support(optimizer)

    @jax.jit
    def objective(z: Array) -> Array:
        return energy(origin + scale * z)

    def step(carry: Any) -> Any:
        count, z, state, values, _ = carry
        if is_default:
            value, grad = optax.value_and_grad_from_state(objective)(z, state=state)
        else:
            value, grad = jax.value_and_grad(objective)(z)
        move, state = solver.update(grad, state, z, value=value, grad=grad, value_fn=objective)
        slope = jnp.abs(grad * units / scale).max()
        z = jnp.where(jnp.isfinite(move).all() & (slope >= tol), z + move, z)
        return count + 1, z, state, values.at[count].set(value), slope

    z = (jnp.asarray(start) - origin) / scale
    carry = (0, z, solver.init(z) if state is None else state, jnp.full(_CHUNK, jnp.inf), jnp.inf)
    _, z, state, values, slope = lax.while_loop(
        lambda c: (c[0] < steps) & (c[4] >= tol), step, carry
    )
    # L-BFGS starts afresh in each chunk's new units.
    return origin + scale * z, None if is_default else state, values, slope
