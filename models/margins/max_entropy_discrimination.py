"""Maximum entropy discrimination (Seeger 2002, section 3.7; Jaakkola, Meila and Jebara)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import softmax
from jax.scipy.special import logsumexp
from jaxtyping import Float

from ssl_ppl.core.contract.sites import observe_loss, pool_factor
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.classifiers.balanced import BALANCE, KernelMachine, margins


@saved("model.max-entropy-discrimination")
@dataclass(frozen=True, kw_only=True)
class MaxEntropyDiscrimination(KernelMachine):
    """The distribution nearest to the prior under which every row clears its margin on average.

    It is a product over the weights, each row's required margin and each unknown label. The
    program's energy is its relative entropy to the prior, as a function of the weights' mean, with
    the other factors at their best. So the mode of the program is that mean.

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
        margin = margins(outputs, 1 / self.rate)
        cost = _cost_without_label(margin.T, self.rate)
        pool_factor("latent_labels", data, -data.state.per_row(mass) * cost)
        # With a label, the maximum over the multiplier has a closed form.
        s = jnp.maximum(self.rate * (1 - margin), 1)
        observe_loss(data, self.sharpness * outputs, s - 1 - jnp.log(s))


def _cost_without_label(margin: Float[Array, "class row"], rate: float) -> Float[Array, " row"]:
    """Find the least relative entropy of a row's label and required margin.

    It is the maximum, over the multiplier `0 <= a < rate` of the row's constraint, of
    `a + log(1 - a / rate) - log mean_t exp(a margin_t)`.
    """
    a = _near_the_multiplier(lax.stop_gradient(margin), rate)
    # One Newton step makes it exact, and gives the Hessian its dependence on the margins.
    mean, variance = _moments(margin, a)
    slack = 1 / (rate - a)
    a = jnp.maximum(a + (1 - slack - mean) / lax.stop_gradient(slack**2 + variance), 0)
    return a + jnp.log1p(-a / rate) - logsumexp(a * margin, 0) + np.log(len(margin))


def _near_the_multiplier(margin: Float[Array, "class row"], rate: float) -> Float[Array, " row"]:
    """Solve `s = rate (1 - expected margin)` for `s = rate / (rate - a)`, by bisecting `log s`."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        s = jnp.sqrt(low * high)
        is_low = s < rate * (1 - _moments(margin, rate - rate / s)[0])
        return jnp.where(is_low, s, low), jnp.where(is_low, high, s)

    # The expected margin rises with the multiplier, from the mean of the margins to their maximum.
    ends = (jnp.maximum(rate * (1 - m), 1) for m in (margin.max(0), margin.mean(0)))
    low, high = lax.fori_loop(0, 7 + int(np.log2(1 + rate)), halve, tuple(ends))
    return rate - rate / jnp.sqrt(low * high)


def _moments(margin: Float[Array, "class row"], a: Array) -> tuple[Array, Array]:
    """Give the margin's mean and variance, when label t has the odds `exp(a margin_t)`."""
    q = softmax(a * margin, 0)
    mean = (q * margin).sum(0)
    return mean, (q * (margin - mean) ** 2).sum(0)
