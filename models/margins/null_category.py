"""The null category noise model (Lawrence and Jordan 2005)."""

from dataclasses import dataclass

from jax.nn import log_sigmoid
from jax.scipy.special import logsumexp

from ssl_ppl.core.contract.sites import add_row_terms, observe_labels
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.classifiers.balanced import BALANCE, LOG_ODDS, KernelMachine, margins


@saved("model.null-category")
@dataclass(frozen=True, kw_only=True)
class NullCategory(KernelMachine):
    """A band around the boundary belongs to a further class, of which no row is ever seen.

    So every row, labelled or not, is evidence that the boundary is elsewhere.

    Args:
        gap: half the width of the band, in log odds. At zero this is softmax regression.
    """

    gap: float = 1.0

    def program(self, data: Data) -> None:
        require_at_least(0, gap=self.gap)
        logits = LOG_ODDS * self.outputs(data, 1.0, BALANCE * data.state.size)
        # p(t | x) = sigmoid(margin_t - gap), and what is left belongs to the null category.
        log_p = log_sigmoid(margins(logits) - self.gap)
        # This counts as a penalty, since it has too many modes for Laplace's method to normalise.
        add_row_terms("not_null", logsumexp(log_p, 1) @ data.weight, "penalty")
        observe_labels(data, log_p)
