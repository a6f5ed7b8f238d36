"""The Laplace approximation for logits `design @ w`, with standard normal `w` and a softmax.

It follows Rasmussen and Williams, *Gaussian Processes for Machine Learning* (2006), sections 3.5
and 5.5.1, so its cost is classes times labels cubed whatever the number of features. Arrays have
classes on the first axis and rows on the last. `K` is the prior covariance of one class's logits,
and `W` the curvature of the log likelihood in the logits.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.sparse.linalg import cg
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.families.multivariate import invert_lower, log_diagonal
from ssl_ppl.core.runtime.compiling import jit

#: The coefficients, their objective, the gain of the last step, and the number of steps.
_Newton: TypeAlias = tuple[Array, Array | float, Array | float, Array | int]


class Likelihood(NamedTuple):
    """The likelihood of the labels, hard or soft, as a function of the logits."""

    of_class: Float[Array | np.ndarray, "class row"]  #: the log likelihood of each row's label
    weight: Float[Array | np.ndarray, " row"]  #: zero for padding

    def log_prob(self, logits: Array) -> Array:
        return jax.nn.logsumexp(jax.nn.log_softmax(logits, 0) + self.of_class, 0) @ self.weight

    def slope(self, logits: Array) -> Array:
        given_label = jax.nn.softmax(logits + self.of_class, 0)
        return (given_label - jax.nn.softmax(logits, 0)) * self.weight


class Evaluation(NamedTuple):
    """What the labels say of one prior covariance `K`."""

    log_evidence: Array
    gradient: Float[Array, "row row"]  #: of the log evidence, in K
    dual: Float[Array, "class row"]  #: the logits at the mode are `dual @ K`
    left_out: Float[Array, "row class"]  #: each row's log probabilities without its own label


@jit
def find_mode(
    design: Float[Array, "row basis"], labels: Likelihood, start: Float[Array, "class basis"]
) -> tuple[Array, Array]:
    """Find the most probable `w` by Newton-CG, and the log likelihood less `|w|^2 / 2` there."""
    strides = 0.5 ** jnp.arange(12)

    def objective(w: Array, logits: Array) -> Array:
        return labels.log_prob(logits) - jnp.sum(w * w) / 2

    def newton(carry: _Newton) -> _Newton:
        w, value, _, count = carry
        logits = w @ design.T
        p = jax.nn.softmax(logits, 0)

        def curvature(v: Array) -> Array:
            change = v @ design.T
            return v + (labels.weight * p * (change - (p * change).sum(0))) @ design

        gradient = labels.slope(logits) @ design - w
        step, _ = cg(
            curvature, gradient, tol=0.01, maxiter=200, M=_preconditioner(design, labels, p)
        )
        change = step @ design.T
        trials = lax.map(lambda t: objective(w + t * step, logits + t * change), strides)
        return w + strides[trials.argmax()] * step, trials.max(), trials.max() - value, count + 1

    first: _Newton = start, -jnp.inf, jnp.inf, 0
    w, value, _, _ = lax.while_loop(lambda c: (c[2] > 1e-7) & (c[3] < 100), newton, first)
    return w, jnp.asarray(value)


def _preconditioner(design: Array, labels: Likelihood, p: Array) -> Callable[[Array], Array] | None:
    """Invert the curvature of an average class. That pays once rows outnumber features."""
    if len(design) <= design.shape[1]:
        return None
    average = labels.weight * (p * (1 - p)).mean(0)
    whiten = invert_lower(
        jnp.linalg.cholesky(jnp.eye(design.shape[1]) + design.T * average @ design)
    )
    return lambda v: v @ whiten.T @ whiten


class _Curvature(NamedTuple):
    """`(K + W^-1)^-1` is block diagonal `own`, less `shared^T shared` between the classes."""

    own: Float[Array, "class row row"]
    shared: Float[Array, "class row row"]
    half_log_det: Array  #: of `I + K W`

    @classmethod
    def of(cls, K: Array, p: Array, weight: Array | Floats) -> "_Curvature":
        root = jnp.sqrt(p * weight)
        factor = jnp.linalg.cholesky(jnp.eye(len(K)) + root[:, :, None] * K * root[:, None])
        half = invert_lower(factor) * jnp.sqrt(p)[:, None]
        E = half.mT @ half
        coupling = jnp.linalg.cholesky(E.sum(0))
        half_log_det = log_diagonal(factor).sum() + log_diagonal(coupling)
        E *= jnp.sqrt(weight)
        return cls(jnp.sqrt(weight)[:, None] * E, invert_lower(coupling) @ E, half_log_det)

    def times(self, v: Float[Array, "... class row"]) -> Array:
        between = jnp.einsum("cij,...cj->...i", self.shared, v)
        within = jnp.einsum("cij,...cj->...ci", self.own, v)
        return within - jnp.einsum("cij,...i->...cj", self.shared, between)


@jit
def evaluate(
    K: Float[Array, "row row"], labels: Likelihood, dual: Float[Array, "class row"]
) -> Evaluation:
    """Evaluate the prior covariance `K`, starting from the `dual` of a similar one."""
    K += 1e-9 * jnp.diag(K).max() * jnp.eye(len(K))
    root = jnp.linalg.cholesky(K)
    w, peak = find_mode(root, labels, dual @ root)
    dual, logits = w @ invert_lower(root), w @ root.T
    p = jax.nn.softmax(logits, 0)
    curvature = _Curvature.of(K, p, labels.weight)

    # The posterior covariance of each row's logits, and the likelihood's curvature there.
    identity, V = jnp.eye(len(p)), curvature.shared @ K
    variance = jnp.diag(K) - (curvature.own @ K * K).sum(1)
    S = jnp.einsum("cji,dji->icd", V, V) + identity * variance.T[:, None]
    W = (labels.weight * p).T[:, :, None] * (identity - p.T[:, None])

    # The determinant also depends on K through the mode.
    t = jnp.diagonal(S, 0, 1, 2).T - 2 * jnp.einsum("icd,di->ci", S, p)
    pull = -labels.weight * p * (t - (p * t).sum(0)) / 2
    pull -= curvature.times(pull @ K)
    inverse = curvature.own.sum(0) - jnp.einsum("cij,cik->jk", curvature.shared, curvature.shared)
    slope = labels.slope(logits)  # It equals `dual`, but is accurate where K is nearly singular.
    gradient = (slope.T @ slope - inverse) / 2 + pull.T @ slope

    # One Newton step away from the mode takes out a row's label, or one count of a weighted row.
    S *= (1 / jnp.maximum(labels.weight, 1))[:, None, None]
    retreat = jnp.linalg.solve(identity - S @ W, S @ slope.T[..., None])[..., 0]
    left_out = jax.nn.log_softmax(logits.T - retreat)
    return Evaluation(peak - curvature.half_log_det, gradient, dual, left_out)


@jit
def spread(
    design: Float[Array, "row basis"],
    p: Float[Array, "class row"],
    weight: Float[Array, " row"],
    prior_noise: Float[Array, "draw class basis"],
    label_noise: Float[Array, "draw class row"],
) -> tuple[Float[Array, "draw class basis"], Array]:
    """Turn standard normal noise into draws of `w` less its mode, where `p` is predicted.

    Also give half the log determinant of their precision.
    """
    curvature = _Curvature.of(design @ design.T, p, weight)
    jitter = jnp.sqrt(p * weight) * label_noise
    forces = prior_noise + (jitter - p * jitter.sum(1, keepdims=True)) @ design
    return forces - curvature.times(forces @ design.T) @ design, curvature.half_log_det
