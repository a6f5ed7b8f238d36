"""The null category noise model (Lawrence and Jordan 2005)."""

from dataclasses import dataclass
from numbers import Real

import jax.numpy as jnp
from jax.nn import log_sigmoid
from jax.scipy.special import logsumexp

from ssl_ppl.core.contract.sites import add_row_terms, observe_labels
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.classifiers.balanced import BALANCE, LOG_ODDS, KernelMachine, margins
from ssl_ppl.models.parts.fields import Prior, parameter


@saved("model.null-category")
@dataclass(frozen=True, kw_only=True)
class NullCategory(KernelMachine):
    """A band around the boundary belongs to a further class, of which no row is ever seen.

    So every row, labelled or not, is evidence that the boundary is elsewhere.

    Args:
        gap: half the width of the band, in log odds, or a prior for it. At zero this is softmax
            regression. Every row narrows the band, so a prior must vanish at zero.
        pool_weight: how much the unlabelled rows count together, relative to the labelled ones.
            With None each counts in full, and a large pool then puts the boundary in its widest
            gap, whatever the labels say.
    """

    gap: Prior = 1.0
    pool_weight: float | None = 1.0

    def program(self, data: Data) -> None:
        if isinstance(self.gap, Real):
            require_at_least(0, gap=float(self.gap))
        pool = data.state
        mass = pool.size if self.pool_weight is None else pool.mass(self.pool_weight)
        logits = LOG_ODDS * self.outputs(data, 1.0, BALANCE * mass)
        # p(t | x) = sigmoid(margin_t - gap), and what is left belongs to the null category.
        log_p = log_sigmoid(margins(logits) - parameter("gap", self.gap, 1.0, data))
        weight = data.weight * jnp.where(data.y < 0, pool.per_row(mass), 1)
        # This counts as a penalty, since it has too many modes for Laplace's method to normalise.
        add_row_terms("not_null", logsumexp(log_p, 1) @ weight, "penalty")
        observe_labels(data, log_p)
