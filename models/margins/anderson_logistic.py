"""Anderson's logistic compounds (Seeger 2002, section 3.1)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import logsumexp

from ssl_ppl.core.contract.sites import add_row_terms, observe_loss
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.kernels import kernel_basis
from ssl_ppl.models.parts.bases.scaling import Scaling
from ssl_ppl.models.parts.classifiers.balanced import PoolModel, centred, slopes
from ssl_ppl.models.parts.fields import Prior, parameter, proportions

_ABSENT = -30.0  # A class with no label gets this log ratio, or it would claim the whole pool.


@saved("model.anderson-logistic")
@dataclass(frozen=True, kw_only=True)
class AndersonLogistic(PoolModel):
    """The log ratios of the class densities are linear, and the pool has class shares of its own.

    With the base density maximised out, what remains is the likelihood of which sample each row
    came from: the labelled rows of one class, or the pool.

    Args:
        weights: the prior of the pool's class shares, or their fixed values. The default leans
            towards the labels' shares, by two rows for each slope. Otherwise many slopes could set
            a class's labelled rows apart from the whole pool, and so give it no share.
        strength: the typical size of a log ratio under the prior, or a prior for it.
        intercept: the prior of each class's mean log ratio.
    """

    weights: Prior = None
    strength: Prior = None
    intercept: Prior = None
    scaling: Scaling = "standard"

    def basis(self, dataset: Dataset) -> Basis:
        return kernel_basis(dataset, "linear", self.scaling)

    def program(self, data: Data) -> None:
        pool, classes = data.state, {"class_": data.num_classes}
        concentration = 1 + 2 * data.num_features * data.num_classes * pool.shares
        shares = proportions("weights", self.weights, concentration, data, **classes)
        strength = parameter("strength", self.strength, 5.0, data)
        intercept = parameter("intercept", self.intercept, dist.Normal(0.0, 3.0), data, **classes)
        eta = centred(data, strength * slopes(data, data.num_features)) + intercept
        eta = jnp.where(pool.counts > 0, eta, _ABSENT)

        # P(labelled as t | x) = n_t exp(eta_t) / Z, and P(pool | x) = m sum_t pi_t exp(eta_t) / Z
        log_z = logsumexp(eta + safe_log(pool.counts + pool.size * shares), 1, keepdims=True)
        in_pool = logsumexp(eta - log_z + safe_log(pool.size * shares), 1)
        # It is added as a loss, which is not annealed: without it one class would take all of pi.
        add_row_terms("in_pool", jnp.where(data.y < 0, in_pool, 0) @ data.weight, "loss")
        observe_loss(data, eta + safe_log(shares), log_z - eta - safe_log(pool.counts))
