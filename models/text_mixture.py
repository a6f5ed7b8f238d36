"""Naive Bayes with EM for word counts (Seeger 2002, section 3.2, after Nigam et al.)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Dataset, Matrix
from ssl_ppl.core.families.discrete import require_range
from ssl_ppl.core.model import Model
from ssl_ppl.core.sites import observe_mixture
from ssl_ppl.models.priors import Prior, proportions


@dataclass(frozen=True, kw_only=True)
class TextMixture(Model):
    """Each class is one distribution over words.

    Raw counts make such a model far too sure of itself. So counts are damped and weighted by
    rarity (tf-idf), and every document is scaled to the same length. For raw counts, use
    `JointMixture(family="multinomial")`.

    Args:
        weights: the prior of the class proportions, or their known values.
        probs: the prior of each class's word probabilities.
        length: the weighted words that a document is worth.
        smoothing: the default prior's pseudo-count, in documents a class.
        unlabeled_weight: how much an unlabelled document counts, where a labelled one counts 1.
    """

    weights: Prior = None
    probs: Prior = None
    length: float = 20.0
    smoothing: float = 0.02
    unlabeled_weight: float = 1.0

    def prepare(self, dataset: Dataset) -> Any:
        containing = dataset.weight @ (_counts(dataset) > 0)
        return {"idf": np.log((1 + dataset.weight.sum()) / (1 + containing)) + 1}

    def encode(self, dataset: Dataset, state: Any) -> tuple[Dataset, Any]:
        X = _counts(dataset).astype(float)
        X.data = np.log1p(X.data) * state["idf"][X.indices]
        X.data *= np.repeat(self.length / np.maximum(X.sum(1), 1e-300), np.diff(X.indptr))
        weight = dataset.weight * np.where(dataset.y < 0, self.unlabeled_weight, 1)
        return replace(dataset, X=X, weight=weight), {}

    def program(self, data: Data) -> None:
        c, d = data.num_classes, data.num_features
        weights = proportions("weights", self.weights, 2.0, data, class_=c)
        probs = proportions("probs", self.probs, 1 + self.smoothing, data, class_=c, feature=d)
        observe_mixture(data, weights, dist.Multinomial(probs=probs))


def _counts(dataset: Dataset) -> Matrix:
    """The counts in sparse form. A missing cell is a word that was not seen."""
    require_range(dataset.X, "counts")
    return sparse.csr_array(np.nan_to_num(dataset.X) if dataset.has_missing else dataset.X)
