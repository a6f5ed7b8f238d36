"""The observation of a mixture whose components may be of a class that no label shows."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_softmax
from jax.scipy.special import logsumexp
from jaxtyping import Float

from ssl_ppl.core.contract.kernel import SelectedMixture
from ssl_ppl.core.contract.observations import MixtureObservation, Observation
from ssl_ppl.core.runtime.numerics import safe_log

#: A novel component's rows get labels this much as often as others, as those that stray in do.
STRAY = 0.01


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NovelMixture(SelectedMixture):
    """What a `NovelObservation` fits to the rows. A traced program shows by it that it has one."""


@dataclass(eq=False)
class NovelObservation(MixtureObservation):
    """Rows of a known class get labels at its rate, and rows of a novel component hardly ever.

    Whether a component is novel is uncertain, so each row's term is its expected logarithm.
    """

    novel: Float[Array, " component"]  #: the probability that each is of no known class

    @classmethod
    def of(
        cls, plain: Observation, rates: Float[Array, " class"], novel: Array
    ) -> NovelObservation:
        """Extend the observation of a mixture that has a table `P(t | k)`."""
        assert isinstance(plain, MixtureObservation) and plain.population.table is not None
        whole, labelled = plain.population, plain.population.table * rates
        if_known, if_novel = (safe_log(1 - times * labelled.sum(1)) for times in (1, STRAY))
        missed = jnp.exp((1 - novel) * if_known + novel * if_novel).clip(1e-30)
        table = labelled * (STRAY**novel / missed)[:, None]
        fitted = NovelMixture(whole.weights * missed, table, whole.family, whole.by_row)
        return cls(plain.data, fitted, whole, plain.given, plain.row_terms, novel)

    def novel_log_probs(self) -> Float[Array, " row"]:
        """`log P(a novel component | x)` for every row."""
        return logsumexp(log_softmax(self.log_joint(), 0) + safe_log(self.novel)[:, None], 0)
