"""Run another program, and change what its observation site says of the labels."""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpyro.primitives import Message, Messenger

from ssl_ppl.core.contract.kernel import SelectedMixture
from ssl_ppl.core.contract.observations import LabelObservation, MixtureObservation, Observation
from ssl_ppl.core.contract.row_terms import ByRow, RowTerms
from ssl_ppl.core.contract.sites import as_log_label


class Amended(Messenger):
    """Within it, a program observes `amend(observation)` in place of its own observation."""

    def __init__(self, amend: Callable[[Observation], Observation]) -> None:
        super().__init__()
        self.amend = amend

    def process_message(self, msg: Message) -> None:
        if (msg.get("infer") or {}).get("pool") == "loss":
            raise ValueError(
                "This model minimises a loss, so it has no likelihood of a label to build on. "
                "Use one that has, such as Logistic, GP, GraphPrior or JointMixture."
            )
        if isinstance(msg.get("fn"), Observation):
            msg["fn"] = self.amend(msg["fn"])


def with_evidence(observed: Observation, log_evidence: Float[Array, "row class"]) -> Observation:
    """Add the log likelihood of something more that is known of each row's class."""
    data = observed.data
    before = data.log_label if observed.log_label is None else observed.log_label
    log_label = as_log_label(data, before + log_evidence)
    assert log_label is not None
    if isinstance(observed, LabelObservation):
        # The fast evidence that a design allows would read the given labels alone.
        return replace(observed, log_label=log_label, design=None)
    if type(observed) is not MixtureObservation or isinstance(observed.mixture, SelectedMixture):
        raise ValueError(
            "This model must predict classes, and must not model which rows have a label. "
            "Use one such as Logistic, GP, GraphPrior or JointMixture."
        )
    none = RowTerms(jnp.zeros((len(observed.mixture.weights), data.num_rows)), None)
    terms = (observed.row_terms or none)._replace(log_label=log_label.T)
    return replace(observed, log_label=log_label, row_terms=terms).with_terms(ByRow(terms))
