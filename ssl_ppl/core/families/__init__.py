"""Component families, and the choice of one for a NumPyro distribution."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.families.base import ComponentsLike, Family, unwrap, with_axes
from ssl_ppl.core.families.by_row import NEGATIVE_BINOMIALS, RowDependent, depends_on_rows
from ssl_ppl.core.families.discrete import Bernoulli, Categorical, Multinomial, Poisson
from ssl_ppl.core.families.factors import FactorNormal, LowRankNormal
from ssl_ppl.core.families.generic import GenericFamily
from ssl_ppl.core.families.multivariate import MultivariateNormal
from ssl_ppl.core.families.negative_binomial import NegativeBinomial
from ssl_ppl.core.families.normal import Normal
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.families.remainder import KnownDensity, Remainder
from ssl_ppl.core.rows.validation import column_numbers

__all__ = [
    "Bernoulli",
    "Categorical",
    "FactorNormal",
    "Family",
    "KnownDensity",
    "LowRankNormal",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Remainder",
    "as_family",
    "unwrap",
    "with_axes",
]

#: For each of NumPyro's classes, our family and the number of axes of each of its parameters.
_KNOWN: dict[type, tuple[Callable[..., Family], dict[str, int]]] = {
    dist.Normal: (Normal, {"loc": 2, "scale": 2}),
    dist.MultivariateNormal: (MultivariateNormal, {"loc": 2, "scale_tril": 3}),
    dist.LowRankMultivariateNormal: (LowRankNormal, {"loc": 2, "cov_factor": 3, "cov_diag": 2}),
    FactorNormal: (LowRankNormal, {"loc": 2, "cov_factor": 3, "noise": 2}),
    dist.Poisson: (Poisson, {"rate": 2}),
    **dict.fromkeys(NEGATIVE_BINOMIALS, (NegativeBinomial, {"concentration": 2, "rate": 2})),
    dist.BernoulliProbs: (Bernoulli, {"probs": 2}),
    dist.BernoulliLogits: (Bernoulli, {"probs": 2}),
    dist.CategoricalProbs: (Categorical, {"probs": 3}),
    dist.CategoricalLogits: (Categorical, {"probs": 3}),
    dist.MultinomialProbs: (Multinomial, {"probs": 2}),
    dist.MultinomialLogits: (Multinomial, {"probs": 2}),
}


def as_family(components: ComponentsLike, shape: tuple[int, int], num_rows: int = 1) -> Family:
    """Choose the family that scores these `shape[0]` components over `shape[1]` columns."""
    if isinstance(components, Sequence):
        return _product(components, shape, num_rows)
    if not isinstance(components, dist.Distribution):
        raise ValueError(
            f"The components must be a NumPyro distribution, not {type(components).__name__}. To "
            "give each row's log density under each component, use observe_joint."
        )
    batch, event = components.batch_shape, components.event_shape
    if batch not in (shape[:1], (num_rows, shape[0]), (num_rows, 1)) or event != shape[1:]:
        raise ValueError(
            f"The components must have batch shape {shape[:1]} (one a weight), or "
            f"{(num_rows, shape[0])} if they depend on the row, and event shape {shape[1:]} (the "
            f"columns), but they have {batch} and {event}. A distribution over single cells needs "
            ".to_event(1)."
        )
    base = unwrap(components)
    if depends_on_rows(components):
        return RowDependent.of(base, shape)
    if type(base) is KnownDensity:
        return Remainder(shape=shape)
    if type(base) not in _KNOWN:
        return GenericFamily.of(base, shape)
    family, axes = _KNOWN[type(base)]
    first, *rest = (with_axes(getattr(base, name), ndim) for name, ndim in axes.items())
    if family is MultivariateNormal:  # NumPyro lets one number stand for all of a mean.
        first = jnp.broadcast_to(first, (len(first), shape[1]))
    return family(first, *rest, shape=shape)


def _product(pairs: ComponentsLike, shape: tuple[int, int], num_rows: int) -> Family:
    groups = tuple(column_numbers(columns, shape[1]) for columns, _ in pairs)
    uses = np.bincount(np.concatenate(groups).astype(int), minlength=shape[1])
    if (uses != 1).any():
        raise ValueError(
            "Each column must be in exactly one group, but columns "
            f"{np.flatnonzero(uses != 1).tolist()} are in none or in several."
        )
    each = zip(pairs, groups, strict=True)
    parts = (as_family(part, (shape[0], len(group)), num_rows) for (_, part), group in each)
    return ProductFamily(tuple(parts), groups, shape=shape)
