"""Fixed kernel densities with inferred class shares (Seeger 2002, section 3.1)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.geometry.distances import squared_distances
from ssl_ppl.models.parts import POOL_SAMPLE, Accepts, Data, Dataset, Model, Values, saved
from ssl_ppl.models.parts.bases.kernels import LANDMARKS
from ssl_ppl.models.parts.bases.scaling import PCA, Scaling
from ssl_ppl.models.parts.densities.idle_columns import without_idle_categories
from ssl_ppl.models.parts.fields import Prior, proportions, require_positive


@saved("state.windows")
class Windows(NamedTuple):
    """Equally many Gaussian windows for each class. Those that only pad have no share."""

    loc: Floats  #: [class, window, column]
    width: Floats  #: [class, window, 1]
    share: Floats  #: [class, window]


@saved("model.kernel-proportions")
@dataclass(frozen=True, kw_only=True)
class KernelProportions(Model):
    """The labelled rows show each class's shape, and the pool shows only the class shares.

    Each class density is fixed at Gaussian windows on its labelled rows. So the log density is
    concave in the shares, and has one optimum.

    Args:
        weights: the prior of the class proportions.
        width: the windows' standard deviation, in the scaled columns' units. The default is the
            one that best explains each row of the pool by its nearest window.
    """

    weights: Prior = None
    width: float | None = None
    scaling: Scaling = "standard"

    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        require_positive(width=self.width)

    def prepare(self, dataset: Dataset) -> tuple[PCA, Windows]:
        principal = PCA.of(without_idle_categories(dataset), self.scaling)
        count = max(len(dataset.classes), 1)
        most = max(LANDMARKS // count, 1)
        members = [dataset[np.flatnonzero(dataset.y == t)].sample(most)[0] for t in range(count)]
        size = min(most, 8 * -(-max(1, *map(len, members)) // 8))  # Few sizes compile less often.
        loc, share = np.zeros((count, size, len(principal.variance))), np.zeros((count, size))
        for t, rows in enumerate(members):
            if len(rows):
                loc[t, : len(rows)], share[t, : len(rows)] = principal(rows), rows.weight
        spread = np.sqrt(principal.variance.mean())
        pool = principal(dataset.sample(POOL_SAMPLE)[0])
        width = np.full((count, size, 1), self.width or _width(pool, loc[share > 0]) or spread)
        unseen = ~share.any(1)  # A class without labels is as broad as the pool.
        share[unseen, 0], width[unseen] = 1, spread
        return principal, Windows(loc, width, share / share.sum(1, keepdims=True))

    def encode(self, dataset: Dataset, state: tuple[PCA, Windows]) -> tuple[Dataset, object]:
        return replace(dataset, X=state[0](dataset), columns=None), state[1]

    def start(self, state: tuple[PCA, Windows], rng: np.random.Generator) -> Values:
        count = len(state[1].share)
        return {"weights": np.full(count, 1 / count)} if self.weights is None else {}

    def program(self, data: Data) -> None:
        loc, width, share = data.state
        weights = proportions("weights", self.weights, 2.0, data, class_=data.num_classes)
        windows = dist.Normal(jnp.vstack(loc), jnp.vstack(width)).to_event(1)
        table = np.repeat(np.eye(len(share)), share.shape[1], 0)
        observe_mixture(data, jnp.ravel(weights[:, None] * share), windows, table)


def _width(pool: Floats, centres: Floats) -> float:
    """Estimate a width from each row's nearest centre other than itself, or zero if none has."""
    squares = squared_distances(pool, centres)
    nearest = np.where(squares > 1e-9 * squares.max(initial=0), squares, np.inf)
    nearest = nearest.min(1, initial=np.inf)
    usable = nearest[np.isfinite(nearest)]
    return float(np.sqrt(usable.mean() / pool.shape[1])) if len(usable) else 0.0
