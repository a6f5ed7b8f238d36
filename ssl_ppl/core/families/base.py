"""The contract between a family of component densities and the kernel.

A family scores rows under each component, and sums the sufficient statistics of those rows. From
the statistics alone, it then gives the expected log likelihood at any other parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Bool, Float, PyTree, Scalar

from ssl_ppl.core.arrays import ColumnsLike, Floats, Matrix
from ssl_ppl.core.rows.blocks import Block, Features, Scored
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.numerics import rounded

#: A mixture's components: one distribution over rows, or one for each group of columns.
type ComponentsLike = dist.Distribution | Sequence[tuple[ColumnsLike, dist.Distribution]]
#: The type of a family's sufficient statistics.


def unwrap(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution inside any `.expand()` and `.to_event()`."""
    while type(distribution) in (dist.Independent, dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def with_axes(value: ArrayLike, ndim: int) -> Array:
    """`value` in the working precision, with leading axes of length one up to `ndim` axes."""
    array = jnp.asarray(value, jnp.result_type(float))
    return array.reshape((1,) * (ndim - array.ndim) + array.shape)


class RowFormat(NamedTuple):
    """What a family may know about the rows before it sees any."""

    centre: Float[Array, " column"]  #: the columns' means, rounded to `dtype`
    dtype: DTypeLike
    is_sparse: bool
    has_missing: bool
    own_centres: bool  #: whether to subtract each component's own mean, which is slow but exact

    def centred(self, x: Float[Array, "column row"]) -> Float[Array, "column row"]:
        return x - self.centre.astype(x.dtype)[:, None]


class Scorer[S = PyTree](NamedTuple):
    """A family at fixed parameters, ready to visit blocks of rows.

    `log p(x | k) = bias[k] + score(block)[0][k] + log h(x)`.
    """

    bias: Float[Array, " component"]
    score: Callable[[Block], Scored]
    width: int  #: how many numbers of working memory a row needs, which sets the size of a block
    #: Turns the sums over all blocks, and the weight in each component, into the statistics.
    finish: Callable[[PyTree, Array], S] = lambda sums, _: sums


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
@dataclass(frozen=True)
class Family[S = PyTree](ABC):
    """The densities `p(x | k)` of a mixture. Each subclass is a frozen dataclass and a pytree."""

    _: KW_ONLY
    shape: tuple[int, int] = static()  #: the numbers of components and of columns

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))

    @abstractmethod
    def scorer(self, layout: RowFormat) -> Scorer[S]:
        """Do all the work that needs no rows, such as inverting a covariance."""

    @abstractmethod
    def expected(self, statistics: S, anchor: Self) -> Scalar:
        """`sum_ik r_ik log p(x_i | k)`, up to a constant, from statistics taken at `anchor`."""

    @property
    def is_exponential(self) -> bool:
        """Whether `expected` holds at all parameters, and not only to first order."""
        return True

    def log_base(self, block: Block) -> Array:
        """`log h(x)` for each row: the part of the density that no parameter touches."""
        return jnp.zeros(())

    def needs_own_centres(self, layout: RowFormat) -> Bool[Array, ""]:
        """Whether one centre for all components would lose accuracy to cancellation."""
        return jnp.zeros((), bool)

    def strains_float32(self, mean: Floats) -> bool:
        """Whether columns with these means give terms too large for float32 to compare."""
        return False

    def validate(self, X: Matrix) -> None:  # noqa: B027  Most families take any row.
        """Refuse rows that lie outside the support."""


class FeatureSums(NamedTuple):
    """The statistics of independent columns, summed with the responsibilities as weights."""

    mass: Float[Array, "component #column"]  #: the weight of the observed cells
    features: Float[Array, "component feature column"]  #: the sums of `T(x)`


def columnwise_scorer(
    eta: Float[Array, "component feature column"],
    log_normaliser: Callable[[Array], Float[Array, "component column"]],
    features: Features,
    layout: RowFormat,
) -> Scorer[FeatureSums]:
    """Score independent columns, where `log p(x_j | k) = eta_kj . T(x_j) - A(eta_kj)`."""
    # Normalising the rounded coefficients makes rounding a nudge of the parameters, where it
    # would otherwise be an error in every row's density.
    normaliser = log_normaliser(rounded(eta, layout.dtype))
    width = eta.shape[1] * (1 if layout.is_sparse else eta.shape[2])
    if not layout.has_missing:
        coefficients = eta.astype(layout.dtype)
        return Scorer(
            -normaliser.sum(1),
            lambda block: block.linear(coefficients, features),
            width,
            lambda sums, count: FeatureSums(count[:, None], sums),
        )
    # Only observed cells pay the normaliser, so it becomes the coefficient of a constant feature.
    coefficients = jnp.concatenate([-normaliser[:, None], eta], 1).astype(layout.dtype)
    return Scorer(
        jnp.zeros(len(eta)),
        lambda block: block.linear(coefficients, lambda x: [jnp.ones_like(x), *features(x)]),
        width,
        lambda sums, count: FeatureSums(sums[:, 0], sums[:, 1:]),
    )
