"""The base of the classifiers whose log density has terms for the unlabelled rows.

A constant classifier puts every row far from its boundary, and agrees with any copy of itself.
So these models hold their mean output on the pool near the shares of the classes.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.contract.sites import COEFFICIENTS, observe_loss, pool_factor
from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts import POOL_SAMPLE, Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import Basis, BasisModel, padded, state_of
from ssl_ppl.models.parts.bases.kernels import Kernel, Rescaled, kernel_basis
from ssl_ppl.models.parts.bases.scaling import Scaler, Scaling
from ssl_ppl.models.parts.fields import Prior, parameter

#: The precision with which each row of the pool holds the mean outputs at the shares.
BALANCE = 100.0
#: The log odds at a margin of one, in models whose outputs become the logits of a likelihood.
LOG_ODDS = 4.0
_ROUNDING = 0.01  # The corner of the 1-norm is rounded over this width.
_FREE_INTERCEPT = 10.0  # An intercept has this standard deviation if no pool holds it.


@saved("state.pool")
class PoolSummary(NamedTuple):
    """What a program knows of the training rows as a whole."""

    counts: Floats  #: the weight of each class's labels
    size: Floats  #: the weight of the unlabelled rows
    basis_state: object
    sample: Floats | None  #: the features of a fixed sample of the rows, if the model asks for one
    sample_share: Floats | None  #: each one's share of the weight; zero for padding
    sample_y: Indices | None  #: each one's class number, or -1

    @property
    def shares(self) -> Floats:
        """The classes' shares of the labels, after adding one label to each."""
        return (self.counts + 1) / (self.counts + 1).sum()

    def mass(self, pool_weight: float) -> Array:
        """Count the pool as this many rows: `pool_weight * min(labelled, unlabelled)`."""
        require_at_least(0, pool_weight=pool_weight)
        return pool_weight * jnp.minimum(jnp.maximum(self.counts.sum(), 1), self.size)

    def per_row(self, mass: Array) -> Array:
        """Find how much an unlabelled row counts, if the pool counts as `mass` rows."""
        return mass / jnp.where(self.size > 0, self.size, 1)


@dataclass(frozen=True, kw_only=True)
class PoolModel(BasisModel):
    """A classifier that unlabelled rows can move. Its `data.state` is a `PoolSummary`."""

    pool_rows = POOL_SAMPLE
    needs_classes = True
    #: How many rows `PoolSummary.sample` holds at most.
    sample_rows = 0

    @abstractmethod
    def basis(self, dataset: Dataset) -> Basis:
        """Learn the map from rows to the features that the program sees."""

    def prepare(self, dataset: Dataset) -> tuple[Basis, PoolSummary]:
        basis, labelled = self.basis(dataset), dataset.labelled
        counts = labelled.weight @ label_matrix(labelled)
        size = np.array(dataset.weight[dataset.y < 0].sum())
        sample = share = y = None
        if self.sample_rows:
            rows, _ = dataset.sample(self.sample_rows)
            sample = padded(basis(rows), mode="edge")
            share, y = padded(rows.weight / rows.weight.sum()), padded(rows.y, constant_values=-1)
        return basis, PoolSummary(counts, size, state_of(basis), sample, share, y)

    def encode(self, dataset: Dataset, state: tuple[Basis, PoolSummary]) -> tuple[Dataset, object]:
        basis, pool = state
        return dataset.with_features(basis(dataset)), pool


def label_matrix(labelled: Dataset) -> Floats:
    """Give the labels as `[row, class]`: soft ones as they are, and hard ones as one-hot rows."""
    one_hot = np.eye(max(len(labelled.classes), 1))[labelled.y]
    return one_hot if labelled.soft is None else labelled.soft


def slopes(data: Data, width: int, norm: int = 2) -> Float[Array, "basis class"]:
    """Sample weights through the standard normal site "coefficients".

    With `norm=1`, a weight `w` solves `z^2 / 2 = sqrt(w^2 + e^2) - e`: a rounded 1-norm penalty.
    """
    z = parameter(COEFFICIENTS, None, dist.Normal(), data, basis=width, class_=data.num_classes)
    return z if norm == 2 else z * jnp.sqrt(z**2 / 4 + _ROUNDING)


def centred(data: Data, weights: Float[Array, "basis class"]) -> Float[Array, "row class"]:
    """Compute linear outputs whose mean on the training rows is zero."""
    return data.X @ weights - data.summary.mean @ weights


def balanced_intercept(data: Data, prior: Prior, precision: Array) -> Float[Array, " class"]:
    """Sample the mean outputs, whose default prior is normal about the classes' shares."""
    default = dist.Normal(data.state.shares, (precision + _FREE_INTERCEPT**-2) ** -0.5)
    return parameter("intercept", prior, default, data, class_=data.num_classes)


def margins(outputs: Float[Array, "row class"], softness: float = 1.0) -> Float[Array, "row class"]:
    """Find how far each class's output lies above the soft maximum of the others'."""
    if outputs.shape[1] == 2:
        return outputs - outputs[:, ::-1]
    f = outputs / softness
    is_top = jnp.arange(f.shape[1]) == f.argmax(1, keepdims=True)
    total, rest = logsumexp(f, 1, keepdims=True), jnp.where(is_top, -jnp.inf, f)
    but_own = total + jnp.log1p(-jnp.exp(rest - total))  # This would cancel for the top class.
    return softness * (f - jnp.where(is_top, logsumexp(rest, 1, keepdims=True), but_own))


def observe_latent_labels(
    data: Data, logits: Array, loss: Float[Array, "row class"], mass: Array, softness: float = 1.0
) -> None:
    """End a program in which an unlabelled row costs the soft minimum of `loss` over its labels.

    A `softness` of one sums the label out. The unlabelled rows together count as `mass` rows.
    """
    weight = data.state.per_row(mass)
    pool_factor("latent_labels", data, weight * softness * logsumexp(-loss / softness, 1))
    observe_loss(data, logits, loss)


@dataclass(frozen=True, kw_only=True)
class KernelMachine(PoolModel):
    """The base of the entries that keep a margin between the boundary and the rows.

    Args:
        kernel: "rbf" or "linear".
        length_scale: the RBF kernel's length scale, in units of the pool's root-mean-square radius.
        norm: 2, or 1 for sparse weights on the columns, which needs the linear kernel.
        strength: the typical size of an output under the prior, or a prior for it.
        intercept: the prior of each class's mean output, or its fixed value.
    """

    kernel: Kernel = "rbf"
    length_scale: float = 1.0
    norm: int = 2
    strength: Prior = None
    intercept: Prior = None
    scaling: Scaling = "capped"

    def basis(self, dataset: Dataset) -> Basis:
        if self.norm == 2:
            # If every labelled row were a landmark, a bump of its own would fit each label, and
            # the pool alone would place the boundary.
            rows = dataset.without_labels()
            return kernel_basis(rows, self.kernel, self.scaling, self.length_scale)
        if (self.norm, self.kernel) != (1, "linear"):
            raise ValueError(
                f"norm must be 2, or 1 with kernel='linear'. It is {self.norm!r}, "
                f"with kernel={self.kernel!r}."
            )
        return Rescaled.of(dataset, Scaler.of(dataset, self.scaling))

    def outputs(self, data: Data, strength: float, precision: Array) -> Float[Array, "row class"]:
        """Sample a function that should be about one for a row's own class, and zero for others.

        `strength` is that field's default. `precision` is how firmly the mean outputs are held.
        """
        scale = parameter("strength", self.strength, strength, data)
        weights = scale * slopes(data, data.num_features, self.norm)
        return centred(data, weights) + balanced_intercept(data, self.intercept, precision)
