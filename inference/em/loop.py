"""The one loop of EM, for mixtures and diagnostic programs alike, and the parts that it is given.

A `Plan` says how a fit searches, and through which stages. A `Stage` says how one iteration goes.
Their defaults are plain EM, and each variant replaces a part or two.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.kernel import Assign, Statistics
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.devices import on_host
from ssl_ppl.inference.checkpoint import Slot
from ssl_ppl.inference.descent import descend, minimise
from ssl_ppl.inference.em.e_step import Assignment, with_pool_times
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.problem import Problem, Result

_EARLY_STEPS = 30  # the most iterations of a stage before the last


class _HasObjective(Protocol):
    @property
    def objective(self) -> float: ...


#: What an E-step finds: the objective at the latest values, and what the next M-step needs.
#: A loop over a mixture's components, or over a diagnostic program's labels.
type EitherLoop = Loop[Any]


def _full_e_steps[Found: _HasObjective](loop: Loop[Found], data: Data) -> Iterator[Found]:
    while True:
        yield loop.expect(data, loop.stage.assignment)


class Stage(NamedTuple):
    """The parts of one EM algorithm."""

    #: chooses the rows that take part in an early stage, by setting their weights
    select: Callable[[EitherLoop, Data], Data] = lambda _, data: data
    unlabeled_weight: float = 1.0
    assignment: Assignment = Assignment()
    #: yields E-steps without end, each at the values that the loop has by then
    e_steps: Callable[[EitherLoop, Data], Iterator[Any]] = _full_e_steps
    turns: int = 1  #: how many pairs of an M-step and an E-step make one iteration
    m_steps: int | None = None  #: how many L-BFGS iterations a numerical M-step gets
    #: maps a mixture's values after an M-step to the nearest that are allowed
    constrain: Callable[[Values, Statistics], Values] = lambda values, _: values

    def assigning(self, assign: Assign) -> Stage:
        return self._replace(assignment=self.assignment._replace(assign=assign))


class Plan(NamedTuple):
    """The course of a whole fit."""

    stages: Sequence[Stage] = (Stage(),)  #: the early ones lead up to the last
    max_iter: int = 500
    tol: float = 1e-5
    restarts: int | None = None
    #: makes the runs and returns the best, in place of the search that suits the program
    search: Callable[[Problem, Plan], EitherLoop] | None = None


@dataclass
class Loop[Found: _HasObjective](ABC):
    """One run of EM. A subclass supplies the two steps for its kind of latent variable."""

    problem: Problem
    sample: Data  #: enough rows to run the program for its priors
    values: Values
    stage: Stage = Stage()
    history: list[float] = field(default_factory=list)
    converged: bool = False
    latest: Found | None = None
    #: the scale of each coordinate in the latest numerical M-step
    units: Floats = field(default_factory=lambda: np.zeros(0))
    own_centres: bool = False  #: whether the kernel has needed `Data.own_centres` so far

    @abstractmethod
    def expect(self, data: Data, assignment: Assignment) -> Found:
        """Take one E-step over `data`, at the latest values."""

    @abstractmethod
    def maximise(self, data: Data, found: Found) -> None:
        """Take one M-step, which replaces the values."""

    @abstractmethod
    def finish(self, plan: Plan) -> Result:
        """Make the result of the fit from this run, which was the best."""

    def e_steps(self, data: Data) -> Iterator[Found]:
        return self.stage.e_steps(self, data)

    def approach(self, plan: Plan, data: Data) -> Self:
        """Run every stage but the last, and stand ready in that one."""
        for self.stage in plan.stages[:-1]:
            self.run(self.stage.select(self, data), _EARLY_STEPS, plan.tol / 100)
        self.stage = plan.stages[-1]
        return self

    def run(
        self,
        data: Data,
        max_iter: int,
        tol: float,
        tick: Callable[[], object] = lambda: None,
        slot: Slot = Slot(),  # noqa: B008
    ) -> Self:
        """Iterate in the present stage, until the objective changes by less than `tol` a row."""
        if self.stage.unlabeled_weight != 1:
            data = with_pool_times(data, self.stage.unlabeled_weight)
        threshold = tol * on_host(data.weight).sum(dtype=float)
        state = self.values, self.units, self.own_centres, np.zeros(0)
        self.values, self.units, self.own_centres, resumed = slot.resume(state)
        e_steps = self.e_steps(data)
        self.latest = next(e_steps)
        self.history = history = [*resumed[:-1], self.latest.objective]

        def has_settled() -> bool:
            return len(history) > 1 and abs(history[-1] - history[-2]) < threshold

        while len(history) <= max_iter and not has_settled():
            for _ in range(self.stage.turns):
                self.maximise(data, self.latest)
                self.latest = next(e_steps)
            history.append(self.latest.objective)
            slot.keep((self.values, self.units, self.own_centres, np.array(history)))
            tick()
            if not np.isfinite(history[-1]):
                break
        # With no tolerance the caller asked for a number of steps, not for convergence.
        self.converged = has_settled() or tol == 0
        return self

    def lower(self, energy: Energy, steps: int | None) -> None:
        """Take a numerical M-step: `steps` iterations down `energy`, or else to its minimum."""
        start = energy.vector(self.values)
        units = self.units if len(self.units) == len(start) else None
        end = descend(energy, start, steps, units) if steps else minimise(energy, start, 1e-4)
        self.values, self.units = energy.values(end.vector), end.scale

    def concerns(self, plan: Plan) -> tuple[str, ...]:
        if self.converged:
            return ()
        return (f"EM was still climbing after max_iter={plan.max_iter} iterations.",)
