"""The base of the families of component densities, and the families for counts and codes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.families.base import ComponentsLike
from ssl_ppl.core.rows.moments import ColumnSummary
from ssl_ppl.models.parts import Data, Dataset, Static, saved
from ssl_ppl.models.parts.fields import Prior, parameter, proportions


class Components(ABC):
    """A family of densities `p(x | k)`, with priors on their parameters."""

    def prepare(self, dataset: Dataset) -> object:
        """Learn what the default priors need to know of the columns. It becomes `state`."""
        return dataset.summary

    @abstractmethod
    def __call__(self, data: Data, state: Any, **each: int) -> ComponentsLike:
        """Sample the parameters and return the densities. `each` is like `component=8`."""


@saved("family.multinomial")
@dataclass(frozen=True)
class Multinomial(Components):
    """Counts given their row's total. The default prior adds `smoothing` to every count."""

    probs: Prior = None
    smoothing: float = 1.0

    def __call__(self, data: Data, state: ColumnSummary, **each: int) -> ComponentsLike:
        d = len(state.mean)
        probs = proportions("probs", self.probs, 1 + self.smoothing, data, **each, feature=d)
        return dist.Multinomial(probs=probs)


@saved("family.bernoulli")
@dataclass(frozen=True)
class Bernoulli(Components):
    """Flags of 0 and 1. The default prior adds two rows at the column's own rate."""

    probs: Prior = None

    def __call__(self, data: Data, state: ColumnSummary, **each: int) -> ComponentsLike:
        rate = jnp.clip(state.mean, 1e-3, 1 - 1e-3)
        default = dist.Beta(1 + 2 * rate, 3 - 2 * rate)
        probs = parameter("probs", self.probs, default, data, **each, feature=len(rate))
        return dist.Bernoulli(probs=probs).to_event(1)


@saved("family.poisson")
@dataclass(frozen=True)
class Poisson(Components):
    """Independent counts. The default prior is a gamma with its mode at the column's mean."""

    rate: Prior = None

    def __call__(self, data: Data, state: ColumnSummary, **each: int) -> ComponentsLike:
        default = dist.Gamma(1.5, 0.5 / jnp.maximum(state.mean, 1e-3))
        rate = parameter("rate", self.rate, default, data, **each, feature=len(state.mean))
        return dist.Poisson(rate).to_event(1)


@saved("family.categorical")
@dataclass(frozen=True)
class Categorical(Components):
    """Columns of codes 0, 1, 2, ... A code above those seen in training counts as missing.

    Columns with equally many levels share a site: `probs`, or `probs_<levels>` if they differ.
    """

    probs: Prior = None

    def prepare(self, dataset: Dataset) -> Static[tuple[int, ...]]:
        """Count the levels of each column."""
        X = dataset.X
        top = X.max(0).toarray() if dataset.is_sparse else np.nan_to_num(np.fmax.reduce(X, 0))
        if top.max() >= 10_000:
            raise ValueError(f"Categories need codes 0, 1, ... below 10,000; X holds {top.max()}.")
        return Static(tuple(max(2, int(code) + 1) for code in top.ravel()))

    def __call__(self, data: Data, state: Static[tuple[int, ...]], **each: int) -> ComponentsLike:
        pairs = self.groups(data, state.value, **each)
        return pairs if len(pairs) > 1 else pairs[0][1]

    def groups(
        self, data: Data, levels: Sequence[int], **each: int
    ) -> list[tuple[list[int], dist.Distribution]]:
        """Group the columns that have equally many `levels`, and sample each group's density."""
        sizes, pairs = sorted(set(levels)), []
        for size in sizes:
            columns = [j for j, count in enumerate(levels) if count == size]
            tag = f"_{size}" if len(sizes) > 1 else ""
            dims = each | {f"feature{tag}": len(columns), f"level{tag}": size}
            probs = proportions(f"probs{tag}", self.probs, 1 + 2 / size, data, **dims)
            pairs.append((columns, dist.Categorical(probs=probs).to_event(1)))
        return pairs
