"""The observation of a mixture whose rows may be of a class that no label shows."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float, Scalar

from ssl_ppl.core.contract.kernel import SelectedMixture
from ssl_ppl.core.contract.observations import MixtureObservation, Observation
from ssl_ppl.core.runtime.numerics import safe_log


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NovelMixture(SelectedMixture):
    """What a `NovelObservation` fits to the rows. By this type, a traced program shows it has one."""


@dataclass(eq=False)
class NovelObservation(MixtureObservation):
    """Rows of a known class get labels at its rate, and rows of no known class get none."""

    novel: Float[Array, " component"]  #: the share of each one's rows that are of no known class
    floor: Scalar  #: the log density under which a row is more likely in no component at all

    @classmethod
    def of(
        cls, plain: Observation, novel: Array, rates: Float[Array, " class"], floor: Array
    ) -> NovelObservation:
        """Extend the observation of a mixture that has a table `P(t | k)`."""
        assert isinstance(plain, MixtureObservation) and plain.population.table is not None
        # The novel rows are one more class, whose rate is zero.
        table = jnp.column_stack([plain.population.table * (1 - novel[:, None]), novel])
        wider = NovelMixture.of(replace(plain.population, table=table), jnp.append(rates, 0))
        assert wider.table is not None
        fitted = replace(wider, table=wider.table[:, :-1])
        return cls(plain.data, fitted, plain.population, plain.given, plain.row_terms, novel, floor)

    def novelty_log_probs(self) -> Float[Array, " row"]:
        """`log P(no known class | x)` for every row."""
        log_joint = self.log_joint() + self.log_base()
        floor = jnp.broadcast_to(self.floor, self.data.num_rows)
        if self.data.rows.has_missing:  # The density of fewer cells is in other units.
            floor = jnp.where(jnp.isnan(self.data.X).any(1), -jnp.inf, floor)
        of_novel = logsumexp(log_joint + safe_log(self.novel)[:, None], 0)
        return jnp.logaddexp(of_novel, floor) - jnp.logaddexp(logsumexp(log_joint, 0), floor)
