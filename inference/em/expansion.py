"""Parameter expansion for factor analysers.

Where the noise is faint, plain EM takes hundreds of steps to move a mean along its loadings, or
to lengthen them. So the M-step also fits a mean `m` and a covariance `A A^T` to the factors, and
then folds them into the parameters: `loc + W m` and `W A`, rotated to suit the prior.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ssl_ppl.core.families.multivariate import invert_lower, log_diagonal


def standardise_factors(
    coefficients: Float[Array, "component column term"],
    prior_loc: Float[Array, "component column term"],
    prior_scale: Float[Array, "component column term"],
    factors: Float[Array, "component term term"],
) -> Float[Array, "component column term"]:
    """Renew `(loc, W)` in each component that gains by it. `factors` sums `(1, z) (1, z)^T`."""
    count, first, second = factors[:, :1, :1], factors[:, 1:, :1], factors[:, 1:, 1:]
    identity = jnp.eye(second.shape[-1])

    def scatter(m: Array) -> Array:
        return second - first @ m.mT - m @ first.mT + count * m @ m.mT

    def objective(coefficients: Array, m: Array, A: Array) -> Array:
        whiten = invert_lower(A)
        squares = (whiten @ scatter(m) * whiten).sum((1, 2))
        squares += jnp.square((coefficients - prior_loc) / prior_scale).sum((1, 2))
        return -squares / 2 - count[:, 0, 0] * log_diagonal(A)

    # The prior's pull enters to first order, so that nothing moves at the mode.
    loc, W = coefficients[..., :1], coefficients[..., 1:]
    pull = W.mT @ ((coefficients - prior_loc) / prior_scale**2)
    m = (first - pull[..., :1]) / count
    resistance = count * identity + (pull[..., 1:] + pull[..., 1:].mT) / 2
    A = jnp.linalg.cholesky(scatter(m)) @ invert_lower(jnp.linalg.cholesky(resistance))
    # Only the prior cares how the factors are rotated.
    overlap = (W @ A).mT @ (prior_loc / prior_scale**2)[..., 1:]
    left, _, right = jnp.linalg.svd(jnp.where(jnp.isfinite(overlap), overlap, 0))
    proposal = jnp.concatenate([loc + W @ m, W @ A @ left @ right], -1)
    before = objective(coefficients, jnp.zeros_like(m), jnp.broadcast_to(identity, A.shape))
    return jnp.where((objective(proposal, m, A) > before)[:, None, None], proposal, coefficients)
