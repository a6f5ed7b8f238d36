"""The variants of EM as a schedule of stages (Seeger 2002, section 2.2.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ssl_ppl.core import kernel
from ssl_ppl.core.data import Data
from ssl_ppl.core.families.product import Product
from ssl_ppl.core.rows import static


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """How an E-step shares each row out. The default is its posterior."""

    temperature: Any = None  #: responsibilities are raised to the power of one over this
    keep: int | None = static(default=None)  #: how many components a row may have
    latent_labels: bool = static(default=False)  #: fill in a label as well as a component
    voices: Any = None  #: for a product, how much each of its views has a say

    def __call__(self, logits: Array, labels: Data, index: Any = None) -> tuple[Array, Array]:
        """A `kernel.Assign`: the most of `E_Q[log p] + temperature H(Q)`, and the Q that has it."""
        component = jnp.arange(len(logits))[:, None]
        if self.keep is not None and self.keep < len(logits):
            best = lax.top_k(logits.T, self.keep)[1].T
            logits = jnp.where((best[:, None] == component).any(0), logits, -jnp.inf)
        if self.temperature is None:
            return kernel.posterior_shares(logits, labels)
        # Heat draws components together, and without this ripple they could never part again.
        ripple = 0.1 * jnp.sin((component + 1) * jnp.arange(logits.shape[1]))
        cooled = (logits / self.temperature + ripple).astype(logits.dtype)
        rows, shares = kernel.posterior_shares(cooled, labels)
        return self.temperature * rows, shares

    def sweep(
        self, mixture: kernel.Mixture, data: Data, share: Any = (0, 1)
    ) -> tuple[Array, kernel.Statistics]:
        if self.voices is not None:
            assert isinstance(mixture.family, Product)
            mixture = replace(mixture, family=replace(mixture.family, voices=self.voices))
        value, statistics = kernel.sweep(mixture, data, share, self)
        if self.latent_labels:
            assert statistics.table is not None and mixture.table is not None
            pool = statistics.counts - statistics.table.sum(1)
            statistics = statistics._replace(table=statistics.table + pool[:, None] * mixture.table)
        return value, statistics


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
    noise: float = 0.0  #: the variance of a random factor on each unlabelled row's weight


def lead_up(
    final: Stage,
    count: int,
    e_anneal: float | None,
    m_anneal: float | None,
    admit: float | None,
    broaden: Sequence[str],
) -> list[Stage]:
    """The stages before `final`. Every setting moves towards it by equal ratios, side by side."""

    def stage(index: int) -> Stage:
        left = 1 - index / count
        heated = final.rule
        if e_anneal:
            heated = replace(heated, temperature=np.float64(e_anneal**left), keep=None)
        return replace(
            final,
            rule=heated,
            noise=m_anneal * min(1 / m_anneal, 0.1) ** (1 - left) if m_anneal else 0.0,
            admitted=admit**left if admit else 1.0,
            covariance=broaden[index * len(broaden) // count] if broaden else None,
        )

    count = max(count if e_anneal or m_anneal or admit else 0, len(broaden))
    return [stage(index) for index in range(count)]
