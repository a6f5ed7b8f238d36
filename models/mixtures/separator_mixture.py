"""Components that separate inputs from labels (Seeger 2002, sections 2.3 and 3.2, eq. 12)."""

from dataclasses import dataclass

import numpy as np

from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.mixed_columns import subspace_of
from ssl_ppl.models.parts.densities.mixture import MixtureModel
from ssl_ppl.models.parts.fields import Prior, proportions


@saved("model.separator-mixture")
@dataclass(frozen=True, kw_only=True)
class SeparatorMixture(MixtureModel):
    """A class may be several clusters: `p(x, t) = sum_k weights_k p(x | k) table_kt`.

    Args:
        num_components: how many components there are. The default is three for each class. In a
            subspace it is more if the labels allow: one for every six of them, up to 32.
        centers_per_class: instead, tie this many components to each class, with no table to learn.
        table: the prior of `P(t | k)`, or its known values.
    """

    family: Components | str = "auto"
    num_components: int | None = None
    centers_per_class: int | None = None
    table: Prior = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(n is not None and n < 1 for n in (self.num_components, self.centers_per_class)):
            raise ValueError("num_components and centers_per_class must be at least 1.")
        if self.centers_per_class and (self.num_components or self.table is not None):
            raise ValueError("centers_per_class fixes num_components and table; give it alone.")

    def program(self, data: Data) -> None:
        c, table = data.num_classes, self.table
        k = self._count(data)
        if self.centers_per_class:
            table = np.repeat(np.eye(c), self.centers_per_class, 0)
        weights = proportions("weights", self.weights, 2.0, data, component=k)
        table = proportions("table", table, 1 + 0.2 / c, data, component=k, class_=c)
        observe_mixture(data, weights, self.components(data, data.state, component=k), table)

    def _count(self, data: Data) -> int:
        usual, subspace = (self.centers_per_class or 3) * data.num_classes, subspace_of(data.state)
        if subspace is None or self.centers_per_class or self.table is not None:
            return self.num_components or usual
        return self.num_components or max(usual, subspace.num_clusters.value)
