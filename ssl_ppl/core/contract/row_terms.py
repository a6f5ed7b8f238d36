"""The terms of a mixture that differ from row to row, and how the kernel gets them by the block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, PyTree

from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.tiles import static


class RowTerms(NamedTuple):
    """What a program works out for each row by itself, where shared parameters cannot say it."""

    log_joint: Float[Array, "component row"]  #: added to that of the shared weights and components
    #: the log likelihood of what is known of each label, if it replaces that of the given labels
    log_label: Float[Array, "class row"] | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ByRow:
    """The `RowTerms` as a function of parameters, whose gradient the kernel sums over blocks.

    An observation site has only the terms of all the rows, so they are the parameters, and there
    is one block. Our back ends put the sites in their place, and run the program on each block.
    The arrays that a program makes are then only as long as a block, however large the table is.
    """

    parameters: PyTree
    rerun: Callable[[PyTree, Data], RowTerms] | None = static(default=None)
    reads_labels: bool = static(default=True)

    def __call__(self, block: Data) -> RowTerms:
        terms = self.parameters if self.rerun is None else self.rerun(self.parameters, block)
        return terms if self.reads_labels else terms._replace(log_label=None)

    def without_labels(self) -> Self:
        return replace(self, reads_labels=False)


def with_row_terms(
    logits: Float[Array, "component #row"], by_row: ByRow | None, table: Array | None, block: Data
) -> tuple[Float[Array, "component row"], Data, Callable[[Array], PyTree]]:
    """Add the `RowTerms`. Also give the labels, and a map from responsibilities to the gradient.

    A program's own likelihood of a label becomes a soft label, times a factor for the row.
    """
    if by_row is None:
        return logits, block, lambda r: None
    terms, pull_back = jax.vjp(lambda p: replace(by_row, parameters=p)(block), by_row.parameters)
    logits += terms.log_joint
    if terms.log_label is None:
        return logits, block, lambda r: pull_back(RowTerms(r, None))[0]
    top = lax.stop_gradient(terms.log_label.max(0))
    likelihood, says_something = jnp.exp(terms.log_label - top), terms.log_label.min(0) < top

    def collect(r: Array) -> PyTree:
        if table is None:
            return pull_back(RowTerms(r, r))[0]
        of_classes = likelihood * (table.T @ (r / jnp.maximum(table @ likelihood, 1e-30)))
        return pull_back(RowTerms(r, of_classes))[0]

    soft = (likelihood * says_something).T
    return logits + top, replace(block, y=says_something - jnp.int32(1), soft=soft), collect
