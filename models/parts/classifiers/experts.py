"""Logistic experts and the gates that choose among them (Seeger 2002, sections 2.1 and 5.2)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.sites import normal_target, observe_labels
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import Data
from ssl_ppl.models.parts.bases.basis import BasisModel
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.fields import Prior, scaled_normal


@dataclass(frozen=True, kw_only=True)
class ExpertModel(BasisModel):
    """The base of the entries in which a gate shares each row out among linear classifiers.

    `p(t | x) = sum_k P(k | x) softmax(x @ shared + (x - centre_k) @ own_k + bias_k)`.

    An expert that sees no label falls back on the shared slopes. Each scale below is a fixed
    value or a prior, for rows of total variance one.

    Args:
        strength: the scale of the slopes that the experts share.
        spread: the scale of each expert's own slopes.
        bias_scale: the scale of each expert's intercepts.
    """

    strength: Prior = None
    spread: Prior = None
    bias_scale: Prior = None
    scaling: Scaling = "standard"

    def experts(
        self, data: Data, features: Array, centres: Array | Floats, width: Array | float = 1.0
    ) -> Float[Array, "row expert class"]:
        """Sample the logits of experts whose rows lie about `width` from their `centres`."""
        (k, d), c = centres.shape, data.num_classes
        shared = scaled_normal("shared", "strength", self.strength, 5.0, data, basis=d, class_=c)
        own = scaled_normal("own", "spread", self.spread, 3.0, data, basis=d, expert=k, class_=c)
        bias = scaled_normal("bias", "bias_scale", self.bias_scale, 2.0, data, expert=k, class_=c)
        offset = bias - jnp.einsum("kd,dkc->kc", centres, own) / width
        return jnp.tensordot(features, shared[:, None] + own / width, 1) + offset

    def gate_and_experts(self, data: Data, count: int, scale: Prior) -> tuple[Array, Array]:
        """Sample a softmax regression for `log P(k | x)`, and the logits of `count` experts."""
        d = data.num_features
        gate = scaled_normal("gate", "gate_scale", scale, 5.0, data, gate_basis=d + 1, expert=count)
        log_gate = jax.nn.log_softmax(data.X @ gate[:-1] + gate[-1])
        return log_gate, self.experts(data, data.X, jnp.zeros((count, d)))


def observe_experts(
    data: Data, log_gate: Float[Array, "row expert"], logits: Float[Array, "row expert class"]
) -> Float[Array, "row expert"]:
    """End a program with the expert summed out. Returns `log p(label | x, k)`, or 0 if unknown."""
    if data.target is None:
        log_p = jax.nn.log_softmax(logits)
        observe_labels(data, logsumexp(log_gate[..., None] + log_p, 1))
        of_label = logsumexp(log_p + safe_log(data.label_likelihood()).T[:, None], 2)
    else:
        normal, _ = normal_target(data, logits[..., 0])
        observe_labels(data, dist.MixtureSameFamily(dist.Categorical(logits=log_gate), normal))
        of_label = normal.log_prob(data.target[:, None])
    return jnp.where(data.y[:, None] >= 0, of_label, 0)
