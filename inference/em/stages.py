"""The variants of EM as a schedule of stages (Seeger 2002, section 2.2.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.tiles import static


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """How an E-step shares each row out. The default is its posterior."""

    temperature: Any = None  #: responsibilities are raised to the power of one over this
    keep: int | None = static(default=None)  #: how many components a row may have
    latent_labels: bool = static(default=False)  #: fill in a label as well as a component
    #: the probability that a row's component, or a component's class, is chosen at random
    chance: Any = None
    assign: Any = None
    exponents: Any = None  #: for a product, how much each of its views has a say

    def __call__(self, logits: Array, labels: Data, index: Any = None) -> tuple[Array, Array]:
        """A `kernel.Assign`: the most of `E_Q[log p] + temperature H(Q)`, and the Q that has it."""
        if self.assign is not None:
            return self.assign(logits, labels, index)
        if self.keep is not None and self.keep < len(logits):
            best = lax.top_k(logits.T, self.keep)[1].T
            kept = (best[:, None] == jnp.arange(len(logits))[:, None]).any(0)
            logits = jnp.where(kept, logits, -jnp.inf)
        if self.temperature is None:
            return kernel.posterior_shares(logits, labels)
        cooled = (logits / self.temperature).astype(logits.dtype)
        rows, shares = kernel.posterior_shares(cooled, labels)
        return self.temperature * rows, shares

    def sweep(
        self, mixture: kernel.Mixture, data: Data, share: Any = (0, 1)
    ) -> tuple[Array, kernel.Statistics]:
        """`kernel.sweep` under this rule."""
        seen = self._as_seen(mixture)
        value, statistics = kernel.sweep(seen, data, share, self)
        if (table := statistics.table) is None:
            return value, statistics
        assert seen.table is not None and mixture.table is not None
        if self.latent_labels:
            table += (statistics.counts - table.sum(1))[:, None] * seen.table
        if self.chance is not None:  # Only chance explains a label that the table rules out.
            table = jnp.where(mixture.table > 0, table, 0)
        return value, statistics._replace(table=table)

    def _as_seen(self, mixture: kernel.Mixture) -> kernel.Mixture:
        if self.exponents is not None:
            assert isinstance(mixture.family, ProductFamily)
            mixture = replace(mixture, family=replace(mixture.family, exponents=self.exponents))
        if self.chance is None:
            return mixture
        weights, table = jax.tree.map(
            lambda p: (1 - self.chance) * p + self.chance / p.shape[-1],
            (mixture.weights, mixture.table),
        )
        return replace(mixture, weights=weights, table=table)


@dataclass(frozen=True)
class Stage:
    """One EM algorithm in the sequence. The default is plain EM."""

    rule: Rule = Rule()
    shares: int = 1  #: an M-step follows each of this many shares of the rows
    co_teach: bool = False  #: an M-step follows each view's lesson from the others
    conditional: bool = False  #: labelled rows count by `p(t | x)`, not by `p(x, t)`
    m_steps: int | None = None  #: L-BFGS iterations in an M-step
    covariance: str | None = None  #: a narrower form than the model's
    unlabeled_weight: float = 1.0
    admitted: float = 1.0  #: the share of the pool that takes part


def lead_up(
    final: Stage,
    count: int,
    e_anneal: float | None,
    m_anneal: float | None,
    admit: float | None,
    broaden: Sequence[str],
) -> list[Stage]:
    """The stages before `final`. Their settings move towards it side by side."""

    def stage(index: int) -> Stage:
        left = 1 - index / count
        rule = final.rule
        if e_anneal:
            rule = replace(rule, temperature=np.float64(e_anneal**left), keep=None)
        if m_anneal:
            rule = replace(rule, chance=np.float64(m_anneal * left))
        return replace(
            final,
            rule=rule,
            admitted=admit**left if admit else 1.0,
            covariance=broaden[index * len(broaden) // count] if broaden else None,
        )

    count = max(count if e_anneal or m_anneal or admit else 0, len(broaden))
    return [stage(index) for index in range(count)]
