"""Fit a program that has `numpyro.param` sites: estimate those first, and then hold them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from ssl_ppl.core.programs.parameters import Held
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.gaussian.map import maximum_a_posteriori
from ssl_ppl.inference.problem import Problem, Result
from ssl_ppl.inference.starts import near_the_prior


def with_estimates(
    problem: Problem, back_end: Callable[[Problem], Result], finds_mode: bool
) -> Result:
    """Run `back_end` so that the parameters are point estimates, even if it draws other sites."""
    program = problem.program
    if not program.parameters or (finds_mode and not _blocks_strengths(program)):
        return back_end(problem)
    first, estimates = _estimate(problem, back_end if finds_mode else maximum_a_posteriori)
    if estimates.keys() == program.sites.keys():
        return first
    others = _holding(problem, estimates, first)
    others = replace(others, init=others.known_modes) if finds_mode else others
    rest = with_estimates(others, back_end, finds_mode)
    held = {name: np.broadcast_to(x, (*rest.shape, *x.shape)) for name, x in estimates.items()}
    draws = {name: (held | rest.draws)[name] for name in (*program.sites, *program.reported)}
    return replace(rest, draws=draws, concerns=first.concerns + rest.concerns, evidence=None)


def with_parameters_held(problem: Problem) -> Problem:
    """Give the problem of the sampled sites, with every parameter at its estimate."""
    while problem.program.parameters:
        mode, estimates = _estimate(problem, maximum_a_posteriori)
        problem = _holding(problem, estimates, mode)
    return problem


def _estimate(problem: Problem, back_end: Callable[[Problem], Result]) -> tuple[Result, Values]:
    """Find the mode, and give it with the values of the parameters that it settles."""
    program, problem = problem.program, replace(problem, stage=problem.stage + "estimates ")
    if _blocks_strengths(program):
        start = near_the_prior(problem, jitter=0)[0]
        problem = _without(problem, {name: start[name] for name in program.strengths})
    found = back_end(problem)
    return found, {name: found.draws[name][0, 0] for name in problem.program.parameters}


def _holding(problem: Problem, estimates: Values, mode: Result) -> Problem:
    """Give the problem of the other sites. It knows the `mode` that suits the estimates."""
    program = problem.program
    found = {name: x[0, 0] for name, x in mode.draws.items() if name in program.sites}
    values = {**near_the_prior(problem, jitter=0)[0], **found}
    trees = jax.device_get(_parameters(program, values, problem.sample))
    undecided = set(program.parameters) - estimates.keys()
    held = {name: tree for name, tree in trees.items() if name not in undecided}
    return _without(replace(problem, known_modes=[values], stage=problem.stage + "held "), held)


def _blocks_strengths(program: Program) -> bool:
    """Whether the evidence, in choosing strengths, would integrate over sites without a prior."""
    return bool(program.strengths and set(program.parameters) - set(program.strengths))


def _without(problem: Problem, values: Values) -> Problem:
    program = Program.of(Held(problem.program.model, values), problem.sample)

    def of_the_rest(starts: Sequence[Values]) -> list[Values]:
        rest = ({name: x for name, x in own.items() if name in program.sites} for own in starts)
        return [own for own in rest if own]

    init, known = of_the_rest(problem.init), of_the_rest(problem.known_modes)
    return replace(problem, program=program, init=init, known_modes=known)


@partial(jax.jit, static_argnums=0)
def _parameters(program: Program, values: Values, data: Data) -> Values:
    return run_at(program.model, data, values).parameters or {}
