"""Expectation-maximisation of the posterior density (Seeger 2002, section 2.2)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core import kernel
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Floats
from ssl_ppl.core.numerics import in_threads, num_cores, on_cpu
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Values, run_at
from ssl_ppl.inference import conjugate, starts
from ssl_ppl.inference.descent import descend, require_bounded
from ssl_ppl.inference.energy import Energy, mixture_of
from ssl_ppl.inference.problem import Problem, Result, require_counts

_M_STEPS = 15  # L-BFGS iterations in an M-step with no closed form


def em(
    problem: Problem, *, max_iter: int = 500, tol: float = 1e-5, restarts: int | None = None
) -> Result:
    """The posterior mode of a generative program.

    Args:
        max_iter: the most iterations of each run.
        tol: stop when the objective changes by less than this a row. Zero runs `max_iter`.
        restarts: how many starts to try, keeping the highest mode; on large data they compete on
            a sample. The default is 1 when labels pin every component, and otherwise 3: under
            a rough model a higher mode far from the labels is usually a worse classifier.
    """
    require_counts(max_iter=max_iter)
    program = problem.program
    if program.mixture is None:
        raise ValueError(
            "EM needs a program that ends in observe_mixture. "
            "Fit this one with method='map', 'laplace', 'svi' or 'nuts'."
        )
    problem.require_memory(12, "Use fewer components, or a diagonal or tied covariance.")
    best = climbs(problem, restarts, max_iter, tol)[0]
    if problem.data is not problem.sample:
        with problem.progress_bar("EM", max_iter) as bar:
            best.run(problem.data, max_iter, tol, bar.update)

    values = jax.device_get(best.values)
    require_bounded(program, problem.data, values, best.history[-1])
    draws = {name: values[name][None, None] for name in program.sites}
    if program.reported:
        energy = Energy.of(program, problem.sample, jacobian=False)
        draws = energy.draws(energy.vector(values)[None, None]) | draws
    concern = f"EM was still climbing after max_iter={max_iter} iterations."
    return Result(draws, () if best.converged else (concern,), np.array(best.history))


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
        if program.mixture.family.is_exponential and not program.has_pool_terms:
            data = self.sample
        energy = Energy(program, replace(data, careful=self.careful), rest, fixed=self.values)
        if program.mixture.family.is_exponential:
            energy = replace(energy, bound=(anchor, statistics))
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
