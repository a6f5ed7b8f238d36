"""The contract between a family of component densities and the kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.rows.blocks import Block, Collect, Features
from ssl_ppl.core.runtime.numerics import rounded


class RowFormat(NamedTuple):
    """What a family may know about the rows before it sees any."""

    centre: Float[Array, " column"]
    dtype: Any
    is_sparse: bool
    has_missing: bool
    own_centres: bool


class Scorer(NamedTuple):
    """A family at fixed parameters, ready to visit blocks of rows.

    `log p(x | k) = bias[k] + score(block)[0][k] + log h(x)`.
    """

    bias: Float[Array, " component"]
    score: Callable[[Block], tuple[Float[Array, "component row"], Collect]]
    #: From the collected sums and the weight in each component to the statistics. Linear.
    finish: Callable[[Any, Array], Any]
    width: int  #: numbers of working memory a row


class Family(ABC):
    """The densities `p(x | k)` of a mixture. Subclasses are pytrees of their parameters."""

    @abstractmethod
    def scorer(self, layout: RowFormat) -> Scorer: ...

    @abstractmethod
    def expected(self, statistics: Any, anchor: Self) -> Array:
        """`sum_ik r_ik log p(x_i | k)`, up to a constant, from statistics taken at `anchor`."""

    @property
    def is_exponential(self) -> bool:
        """Whether `expected` holds at all parameters, and not only to first order."""
        return True

    def log_base(self, block: Block) -> Array:
        """`log h(x)` for each row: the part of the density that no parameter touches."""
        return jnp.zeros(())

    def needs_own_centres(self, layout: RowFormat) -> Array:
        """Whether one centre for all components would lose accuracy to cancellation."""
        return jnp.zeros((), bool)

    def strains_float32(self, mean: Any) -> bool:
        """Whether columns with these means give terms too large for float32 to compare."""
        return False

    def validate(self, X: Matrix) -> None:  # noqa: B027
        """Refuse rows that lie outside the support."""


class Sums(NamedTuple):
    mass: Float[Array, "component #column"]  #: the weight of the observed cells
    features: Float[Array, "component feature column"]


def columnwise_scorer(
    eta: Float[Array, "component feature column"],
    log_normaliser: Callable[[Array], Float[Array, "component column"]],
    features: Features,
    layout: RowFormat,
) -> Scorer:
    """Independent columns with `log p(x_j | k) = eta_kj . T(x_j) - A(eta_kj)`; gives `Sums`."""
    # Normalising the rounded coefficients makes rounding a nudge of the parameters, where it
    # would otherwise be an error in every row's density.
    normaliser = log_normaliser(rounded(eta, layout.dtype))
    width = eta.shape[1] * (1 if layout.is_sparse else eta.shape[2])
    if not layout.has_missing:
        coefficients = eta.astype(layout.dtype)
        return Scorer(
            -normaliser.sum(1),
            lambda block: block.linear(coefficients, features),
            lambda sums, count: Sums(count[:, None], sums),
            width,
        )
    coefficients = jnp.concatenate([-normaliser[:, None], eta], 1).astype(layout.dtype)
    return Scorer(
        jnp.zeros(len(eta)),
        lambda block: block.linear(coefficients, lambda x: [jnp.ones_like(x), *features(x)]),
        lambda sums, count: Sums(sums[:, 0], sums[:, 1:]),
        width,
    )


def on_dense_blocks(build: Callable[[RowFormat], Scorer], layout: RowFormat) -> Scorer:
    """A scorer for a family that needs every cell: sparse rows are filled in a block at a time."""
    scorer = build(layout._replace(is_sparse=False))
    return scorer._replace(score=lambda block: scorer.score(block.dense()))
