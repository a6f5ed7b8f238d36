"""Variants that change how every E-step divides a row among components or labels."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.em.e_step import Sweep
from ssl_ppl.inference.em.loop import Stage
from ssl_ppl.inference.em.variants.base import Switch, Variant


@jax.tree_util.register_static
@dataclass(frozen=True)
class _AmongBest:
    """A `kernel.Assign` that gives each row's posterior over its `count` best components."""

    count: int

    def __call__(self, logits: Array, labels: Data, index: Array) -> tuple[Array, Array]:
        if self.count < len(logits):
            best = lax.top_k(logits.T, self.count)[1].T
            kept = (best[:, None] == jnp.arange(len(logits))[:, None]).any(0)
            logits = jnp.where(kept, logits, -jnp.inf)
        return kernel.exact_e_step(logits, labels)


class Variational(Variant):
    """Each row keeps only this many of its best components, so EM raises a lower bound."""

    def check(self) -> None:
        require_counts(keep=self.value)

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage.assigning(_AmongBest(self.value))


class HardAssignment(Switch):
    """Each row goes wholly to its best component or label."""

    def check(self) -> None:
        self.require_without("keep", why="hard=True is keep=1")

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage.assigning(_AmongBest(1))


class LatentLabels(Switch):
    """In a mixture with a table, the E-step fills in the pool's labels as well as components."""

    def check(self) -> None:
        self.require_labels_missing_at_random()
        reason = "needs a table P(t | k); without one, the component is the label"
        self.require(self.require_mixture().table is not None, reason)

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage._replace(assignment=stage.assignment.inside(Partial(self._sweep)))

    @staticmethod
    def _sweep(sweep: Sweep, mixture: kernel.Mixture) -> tuple[Array, kernel.Statistics]:
        value, statistics = sweep(mixture)
        assert statistics.table is not None and mixture.table is not None
        unlabelled = statistics.counts - statistics.table.sum(1)
        table = statistics.table + unlabelled[:, None] * mixture.table
        return value, statistics._replace(table=table)
