"""Renumber a mixture's components in the values of its sites, and undo swaps between draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice, product

import jax
import numpy as np
from jax import Array, lax
from scipy.optimize import linear_sum_assignment

from ssl_ppl.core.arrays import Floats, HostArray, Indices
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data

_MOST_TRIED = 64  # choices of axes


@dataclass(frozen=True)
class Relabelling:
    """Which axis of each site runs over the components. Draws have their own axis first."""

    axes: dict[str, int]
    count: int  #: of the components
    #: `[component, other]`: whether the two can change places without changing a prediction
    are_alike: HostArray

    @classmethod
    def find(cls, program: Program, data: Data, values: Values) -> Relabelling | None:
        """Try the axes of the right length, for a choice that renumbers `log p(x, k)`.

        There is none if the program ties its components to their numbers, as it does by giving
        them fixed and unequal weights, or a site each.
        """
        if program.mixture is None or (count := program.mixture.weights.size) < 2:
            return None
        choices = list(islice(_choices(program, count), _MOST_TRIED))
        one, turn = stacked(program, [values]), np.roll(np.arange(count), 1)
        trials = [one, *(_reordered(one, axes, turn[None]) for axes in choices)]
        trials += [one] * (1 + _MOST_TRIED - len(trials))  # All programs then try equally many.
        together = {name: np.concatenate([trial[name] for trial in trials]) for name in one}
        log_joint, table, density = jax.device_get(_outcomes(program, together, data))
        renumbers = np.isclose(log_joint[1:], log_joint[0, turn], 1e-5, 1e-5).all((1, 2))
        if not len(passed := np.flatnonzero(renumbers[: len(choices)])):
            return None
        # The inputs say nothing of a table or of a hyperparameter, but the labels and priors do.
        best = passed[np.nan_to_num(density[1 + passed], nan=-np.inf).argmax()]
        are_alike = np.eye(count, dtype=bool)
        if table is not None:
            follows = np.allclose(table[1 + best], table[0, turn])
            are_alike = np.isclose(table[0, :, None], table[0]).all(2) | follows
        return cls(choices[best], count, are_alike)

    def reordered(self, draws: Values, orders: Indices) -> dict[str, HostArray]:
        """Make component `orders[draw, k]` of each draw its component k."""
        return _reordered(draws, self.axes, orders)

    def matched(self, draws: Values, reference: Values, scales: Values) -> Indices:
        """Find the orders that bring each draw nearest to the values `reference`.

        Only components that `are_alike` change places.
        """
        cost = np.zeros((len(next(iter(draws.values()))), self.count, self.count))
        for name, axis in self.axes.items():
            own = np.moveaxis(draws[name] / scales[name], axis + 1, 1).reshape(*cost.shape[:2], -1)
            target = np.moveaxis(reference[name] / scales[name], axis, 0).reshape(self.count, -1)
            centre = target.mean(0)
            cost -= (target - centre) @ (own - centre).mT
        cost = np.where(self.are_alike, np.nan_to_num(cost), np.inf)
        return np.array([linear_sum_assignment(each)[1] for each in cost])

    def pooled(self, variances: Values) -> dict[str, Floats]:
        """Turn variances into scales that are the same for every component."""
        pooled = {n: np.mean(x, self.axes.get(n, ()), keepdims=True) for n, x in variances.items()}
        return {name: np.sqrt(x + 1e-300) for name, x in pooled.items()}

    def aligned(self, draws: Values, reference: Values | None = None) -> dict[str, HostArray]:
        """Number the components of all draws as `reference` does, or else as the first draw."""
        reference = reference or {name: x[0] for name, x in draws.items()}
        spread = {n: np.var(reference[n], axis, keepdims=True) for n, axis in self.axes.items()}
        scales = self.pooled({n: np.var(draws[n], 0) + x for n, x in spread.items()})
        return self.reordered(draws, self.matched(draws, reference, scales))


def stacked(program: Program, candidates: list[Values]) -> dict[str, HostArray]:
    """Put the values of the sites together as draws."""
    return {name: np.stack([own[name] for own in candidates]) for name in program.sites}


def _reordered(draws: Values, axes: dict[str, int], orders: Indices) -> dict[str, HostArray]:
    def reorder(x: HostArray, axis: int) -> HostArray:
        taken = np.moveaxis(x, axis + 1, 1)[np.arange(len(x))[:, None], orders]
        return np.moveaxis(taken, 1, axis + 1)

    return {name: reorder(x, axes[name]) if name in axes else x for name, x in draws.items()}


def _choices(program: Program, count: int) -> Iterator[dict[str, int]]:
    """Yield each site's first axis of length `count`, and then ever more departures from that."""
    fitting = {n: np.flatnonzero(np.equal(s.shape, count)) for n, s in program.sites.items()}
    usual = {name: int(axes[0]) for name, axes in fitting.items() if len(axes)}
    for departures in range(len(usual) + 1):
        for names in combinations(usual, departures):
            for axes in product(*([*fitting[name][1:].tolist(), None] for name in names)):
                chosen = usual | dict(zip(names, axes, strict=True))
                yield {name: axis for name, axis in chosen.items() if axis is not None}


@partial(jax.jit, static_argnums=0)
def _outcomes(program: Program, draws: Values, data: Data) -> tuple[Array, Array | None, Array]:
    def one(values: Values) -> tuple[Array, Array | None, Array]:
        run = run_at(program.model, data, values)
        observed = run.generative
        of_labels = observed.label_log_probs() @ data.weight
        return observed.log_joint(), observed.population.table, run.log_prior() + of_labels

    return lax.map(one, draws)
