"""Maximum entropy discrimination (Seeger 2002, section 3.7; Jaakkola, Meila and Jebara)."""

from dataclasses import dataclass

import jax.numpy as jnp

from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.classifiers.balanced import (
    BALANCE,
    KernelMachine,
    margins,
    observe_latent_labels,
)


@saved("model.max-entropy-discrimination")
@dataclass(frozen=True, kw_only=True)
class MaxEntropyDiscrimination(KernelMachine):
    """Every row keeps an uncertain margin from the boundary. Unknown labels are summed out.

    The distribution nearest to the prior that meets these constraints on average is a Gaussian.
    With every label known, the mode of this program is its mean.

    Args:
        rate: `c` in the prior `c exp(-c (1 - margin))` of the margin that a row must clear.
        pool_weight: how much the unlabelled rows count together, relative to the labelled ones.
        sharpness: the log odds at a margin of one. It only serves to predict.
    """

    rate: float = 5.0
    pool_weight: float = 1.0
    sharpness: float = 3.0

    def program(self, data: Data) -> None:
        require_at_least(1e-6, rate=self.rate, sharpness=self.sharpness)
        mass = data.state.mass(self.pool_weight)
        outputs = self.outputs(data, 2.0, BALANCE * mass)
        # loss = max over 0 <= a < rate of a (1 - margin) + log(1 - a / rate) = s - 1 - log s
        s = jnp.maximum(self.rate * (1 - margins(outputs, 1 / self.rate)), 1)
        observe_latent_labels(data, self.sharpness * outputs, s - 1 - jnp.log(s), mass)
