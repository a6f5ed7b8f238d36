"""The one loop of EM, for mixtures and diagnostic programs alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.devices import on_host
from ssl_ppl.inference.checkpoint import Slot
from ssl_ppl.inference.em.stages import Stage

STILL_CLIMBING = "EM was still climbing after max_iter={} iterations."
_EARLY_STEPS = 30  # the most iterations of a stage before the last


@dataclass
class Loop(ABC):
    """One run of EM."""

    program: Program
    sample: Data  #: enough to run the program for its priors
    values: Values
    stage: Stage = field(default_factory=Stage)
    history: list[float] = field(default_factory=list)
    converged: bool = False
    statistics: Any = None  #: of the latest E-step
    units: Floats = field(default_factory=lambda: np.zeros(0))  #: of the latest numerical M-step
    own_centres: bool = False

    @abstractmethod
    def e_steps(self, data: Data) -> Iterator[tuple[float, Any]]:
        """Without end: the objective at the latest values, and the statistics for an M-step."""

    @abstractmethod
    def maximise(self, data: Data, statistics: Any) -> None:
        """Move to better values."""

    @property
    def turns(self) -> int:
        """How many M-steps an iteration has."""
        return 1

    def run(
        self,
        data: Data,
        max_iter: int,
        tol: float,
        tick: Callable[[], Any] = int,
        slot: Slot | None = None,
    ) -> Self:
        """Iterate in the present stage, until the objective changes by less than `tol` a row."""
        if self.stage.unlabeled_weight != 1:
            data = _with_pool_times(data, self.stage.unlabeled_weight)
        threshold = tol * on_host(data.weight).sum(dtype=float)
        slot = slot or Slot()
        state, earlier = slot.resume((self._state(), np.zeros(0)))
        vars(self).update(state)
        e_steps = self.e_steps(data)
        objective, self.statistics = next(e_steps)
        self.history = history = [*earlier[:-1], objective]

        def has_settled() -> bool:
            return len(history) > 1 and abs(history[-1] - history[-2]) < threshold

        while len(history) <= max_iter and not has_settled():
            for _ in range(self.turns):
                self.maximise(data, self.statistics)
                objective, self.statistics = next(e_steps)
            history.append(objective)
            slot.keep((self._state(), np.array(history)))
            tick()
            if not np.isfinite(objective):
                break
        # With no tolerance the caller asked for a number of steps, not for convergence.
        self.converged = has_settled() or tol == 0
        return self

    def units_for(self, vector: Floats) -> Floats | None:
        return self.units if len(self.units) == len(vector) else None

    def _state(self) -> dict[str, Any]:
        return {"values": self.values, "units": self.units, "own_centres": self.own_centres}

    def approach(self, schedule: Sequence[Stage], data: Data, tol: float) -> Self:
        """Run every stage but the last, and stand ready in that one."""
        for self.stage in schedule[:-1]:
            self.run(self._admitted(data), _EARLY_STEPS, tol / 100)
        self.stage = schedule[-1]
        return self

    def _admitted(self, data: Data) -> Data:
        """`data` with the stage's share of the pool: each class's surest rows.

        The classes get places as they have labels, or the one that leads would take them all.
        """
        if self.stage.admitted == 1:
            return data
        log_p = np.asarray(_class_log_probs(self.program, self.values, data))
        margin, predicted = np.ptp(np.sort(log_p, 0)[-2:], 0), log_p.argmax(0)
        y, weight = on_host(data.y), on_host(data.weight)
        pool = (y < 0) & (weight > 0)
        labels = 1 + np.bincount(y + 1, weight, len(log_p) + 1)[1:]
        places = np.ceil(self.stage.admitted * pool.sum() * labels / labels.sum()).astype(int)
        chosen = np.zeros(data.num_rows)
        for label, count in enumerate(places):
            rows = np.flatnonzero(pool & (predicted == label))
            chosen[rows[np.argsort(-margin[rows])[:count]]] = 1
        return _with_pool_times(data, chosen)


def _with_pool_times(data: Data, factor: float | Floats) -> Data:
    weight = on_host(data.weight) * np.where(on_host(data.y) < 0, factor, 1)
    placed = None if data.mesh is None else data.weight.sharding
    return replace(data, weight=jax.device_put(weight.astype(data.weight.dtype), placed))


@partial(jit, static_argnums=0)
def _class_log_probs(program: Program, values: Values, data: Data) -> Array:
    return run_at(program.model, data, values).observation.class_log_probs()
