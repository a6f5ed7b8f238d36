"""A mixture whose rows are labelled at a rate that depends on their class."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jaxtyping import Float
from numpyro import handlers

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.contract.observations import MixtureObservation
from ssl_ppl.core.contract.sites import SITE, observe_mixture
from ssl_ppl.core.rows.data import Data

_NEVER_MISSED = 1e-30  # It cancels for a labelled row, which zero would not.


def observe_selected(
    data: Data, weights: Any, components: Any, rates: Float[Array, " class"], table: Any = None
) -> None:
    """As `observe_mixture`, where a row of class t gets its label with probability `rates[t]`.

    Having no label is then evidence too (Seeger 2002, section 5.3). Predictions are for rows of
    the whole population.
    """
    if jnp.shape(rates) != (data.num_classes,):
        raise ValueError(
            f"The rates must have shape ({data.num_classes},), one a class, not {jnp.shape(rates)}."
        )
    with handlers.block(), handlers.trace() as trace:
        observe_mixture(data, weights, components, table)
    observation = SelectedObservation(trace[SITE]["fn"], jnp.asarray(rates))
    numpyro.sample(SITE, observation, obs=jnp.zeros(()))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SelectedMixture(kernel.Mixture):
    """The kernel weighs a component by its weight, and for a labelled row also by the table.

    So these weights are `P(k, no label)`, and this table is `P(k, label t) / P(k, no label)`.
    """


class SelectedObservation(MixtureObservation):
    """Its likelihood is that of a `SelectedMixture`. The population answers all else."""

    def __init__(self, population: MixtureObservation, rates: Array) -> None:
        self.population, whole = population, population.mixture
        table = jnp.eye(len(rates)) if whole.table is None else whole.table
        missed = jnp.maximum(table @ (1 - rates), _NEVER_MISSED)
        seen = SelectedMixture(
            whole.weights * missed, table * rates / missed[:, None], whole.family
        )
        super().__init__(population.data, seen, population.components)

    def class_log_probs(self) -> Array:
        return self.population.class_log_probs()

    def input_log_probs(self) -> Array:
        return self.population.input_log_probs()

    def class_proportions(self) -> Array:
        return self.population.class_proportions()
