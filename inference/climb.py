"""The EM loop of a mixture, and runs of it from several starts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core import kernel
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Floats
from ssl_ppl.core.numerics import in_threads, num_cores, on_cpu
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Run, Values, run_at
from ssl_ppl.inference import conjugate, starts
from ssl_ppl.inference.descent import descend
from ssl_ppl.inference.energy import Energy, mixture_of
from ssl_ppl.inference.problem import Problem, require_counts

_M_STEPS = 15  # L-BFGS iterations in an M-step with no closed form


class _Bound(NamedTuple):
    """The expected complete log likelihood, from statistics taken at `values`."""

    values: Values
    statistics: kernel.Statistics

    def __call__(self, program: Program, run: Run) -> Array:
        anchor = run_at(program.model, run.observation.data, self.values)
        return mixture_of(run).expected(self.statistics, mixture_of(anchor))


@dataclass
class Climb:
    """One run of EM."""

    program: Program
    sample: Data  #: enough to run the program for its priors
    values: Values
    careful: bool = False
    history: list[float] = field(default_factory=list)
    converged: bool = False
    units: Floats | None = None  #: of the sites that have no closed form

    def run(self, data: Data, max_iter: int, tol: float, tick: Callable[[], Any] = int) -> "Climb":
        threshold = tol * np.asarray(data.weight).sum(dtype=float)
        objective, statistics = self._expect(data)
        self.history, self.converged = [objective], False
        for _ in range(max_iter):
            self._maximise(data, statistics)
            objective, statistics = self._expect(data)
            change = abs(objective - self.history[-1])
            self.history.append(objective)
            tick()
            if change < threshold or not np.isfinite(objective):
                break
        # With no tolerance the caller asked for a number of steps, not for convergence.
        self.converged = bool(change < threshold or tol == 0)
        return self

    def _expect(self, data: Data) -> tuple[float, kernel.Statistics]:
        data = replace(data, careful=self.careful)
        lanes = _lanes(self.program, data)
        shares = in_threads(
            lambda lane: _e_step(self.program, self.values, data, lane, lanes), range(lanes)
        )
        scalars = np.array([np.asarray(scalars) for scalars, _ in shares])
        likelihood, (_, log_prior, needs_care) = scalars[:, 0].sum(), scalars[0]
        if needs_care and not self.careful:
            self.careful = True
            return self._expect(data)
        statistics = [statistics for _, statistics in shares]
        if lanes > 1:
            statistics = [jax.tree.map(lambda *parts: sum(map(np.asarray, parts)), *statistics)]
        return float(likelihood + log_prior), statistics[0]

    def _maximise(self, data: Data, statistics: kernel.Statistics) -> None:
        program, anchor = self.program, self.values
        closed = conjugate.conjugate_sites(program)
        if closed:
            self.values = _closed_form(program, anchor, statistics, self.sample)
        if not (rest := tuple(name for name in program.sites if name not in closed)):
            return
        assert program.mixture is not None
        if program.mixture.family.is_exponential and not program.pool_terms:
            data = self.sample
        energy = Energy(program, replace(data, careful=self.careful), rest, fixed=self.values)
        if program.mixture.family.is_exponential:
            energy = replace(energy, bound=_Bound(anchor, statistics))
        step = descend(energy, energy.vector(self.values), _M_STEPS, self.units)
        self.values, self.units = energy.values(step.vector), step.scale


def climbs(problem: Problem, restarts: int | None, max_iter: int, tol: float) -> list[Climb]:
    """Runs on the sample from the user's values, or else from label-informed starts; best first."""
    free = starts.with_clamp(problem.sample)
    runs = _beginnings(problem, restarts, free)
    if problem.data is not problem.sample:
        if len(runs) == 1:
            return runs
        tol = max(tol, 1e-4)
    with problem.progress_bar("EM", len(runs) * max_iter) as bar:
        for index, climb in enumerate(runs):
            climb.run(free, max_iter, tol, bar.update)
            bar.update((index + 1) * max_iter - bar.n)
    return sorted(runs, key=lambda climb: np.nan_to_num(-climb.history[-1], nan=np.inf))


def _beginnings(problem: Problem, restarts: int | None, free: Data) -> list[Climb]:
    program = problem.program
    if restarts is not None:
        require_counts(restarts=restarts)
    if problem.init_is_complete:
        return [Climb(program, free, given) for given in problem.init]
    centre, table = starts.prior_centre(problem)
    if problem.init or (table is None and (problem.sample_rows.y >= 0).all()):
        restarts = 1
    restarts = restarts or (1 if starts.labels_pin_components(problem, table) else 3)
    guesses = islice(starts.guesses(problem, table), restarts)
    runs = [Climb(program, free, centre).run(guess, 3, 0) for guess in guesses]
    return [replace(runs[0], values={**runs[0].values, **given}) for given in problem.init] or runs


def _lanes(program: Program, data: Data) -> int:
    """How many threads share the rows: as many as have a millisecond of work."""
    assert program.mixture is not None
    cells = jax.tree.leaves(data.rows)[0].size * program.mixture.weights.size
    return max(1, min(num_cores(), cells // 2**22, data.num_rows // 4096)) if on_cpu() else 1


@partial(jax.jit, static_argnums=(0, 4))
def _e_step(
    program: Program, values: Values, data: Data, lane: int, lanes: int
) -> tuple[Array, kernel.Statistics]:
    run = run_at(program.model, data, values)
    mixture = mixture_of(run)
    likelihood, statistics = kernel.sweep(mixture, data, (lane, lanes) if lanes > 1 else (0, 1))
    needs_care = mixture.family.needs_care(kernel.layout_of(data))
    return jnp.stack([likelihood, run.log_prior(), needs_care]), statistics


_closed_form = jax.jit(conjugate.update, static_argnums=0)
