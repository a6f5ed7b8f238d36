"""Cluster the inputs, then learn each cluster's label (Seeger 2002, section 2.1)."""

from dataclasses import dataclass

import numpy as np

from ssl_ppl.core.contract.sites import observe_labels
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import Data, Dataset, Values, saved
from ssl_ppl.models.parts.densities.clusters import ClusterModel, Clusters
from ssl_ppl.models.parts.fields import Prior, proportions


@saved("model.cluster-then-label")
@dataclass(frozen=True, kw_only=True)
class ClusterThenLabel(ClusterModel):
    """A row's cluster, found without labels, is all that matters for its class.

    `p(t | x) = sum_k P(k | x) table_kt`. By default there are two components for each class.

    Args:
        table: the prior of `P(t | k)`.
    """

    table: Prior = None

    needs_classes = True

    def prepare(self, dataset: Dataset) -> Clusters:
        return self.clusters(dataset, 2 * len(dataset.classes))

    def start(self, state: Clusters, rng: np.random.Generator) -> Values:
        return state.start or {}

    def program(self, data: Data) -> None:
        memberships = self.memberships(data, data.X, data.state)
        k, c = memberships.shape[1], data.num_classes
        table = proportions("table", self.table, 1 + 0.5 / c, data, component=k, class_=c)
        observe_labels(data, safe_log(memberships @ table))
