"""Naive Bayes with EM for word counts (Seeger 2002, section 3.2, after Nigam et al.)."""

from dataclasses import dataclass, replace

import numpy as np
import numpyro.distributions as dist

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, saved
from ssl_ppl.models.parts.bases.words import (
    equally_long_documents,
    idf_of,
)
from ssl_ppl.models.parts.densities.mixture import with_unlabeled_weight
from ssl_ppl.models.parts.fields import Prior, proportions, require_positive, word_concentration


@saved("model.text-mixture")
@dataclass(frozen=True, kw_only=True)
class TextMixture(Model):
    """Each class is one distribution over words.

    Raw counts make such a model far too sure of itself. So counts are damped and weighted by
    rarity (tf-idf), and every document is scaled to the same length. For raw counts, use
    `JointMixture(family="multinomial")`.

    Args:
        weights: the prior of the class proportions, or their known values. The default pulls
            them a third of the way towards equal shares.
        probs: the prior of each class's word probabilities.
        length: how many words a weighted document is worth. Longer is more confident.
        smoothing: the default prior's mean pseudo-count, as a share of `length`. It is spread
            over the words as they are in the pool.
        unlabeled_weight: how much an unlabelled document counts, where a labelled one counts 1.
    """

    weights: Prior = None
    probs: Prior = None
    length: float = 10.0
    smoothing: float = 0.003
    unlabeled_weight: float = 1.0

    back_ends = (*Model.back_ends, "gibbs")
    needs_classes = True
    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        require_positive(length=self.length)

    def prepare(self, dataset: Dataset) -> tuple[Floats, float]:
        return np.sqrt(idf_of(dataset)), float(dataset.weight.sum())

    def encode(self, dataset: Dataset, state: tuple[Floats, float]) -> tuple[Dataset, object]:
        rarity, num_documents = state
        X = equally_long_documents(dataset, rarity, self.length)
        return with_unlabeled_weight(replace(dataset, X=X), self.unlabeled_weight), num_documents

    def program(self, data: Data) -> None:
        c, d = data.num_classes, data.num_features
        prior = word_concentration(data.summary.mean, self.smoothing * self.length)
        # The prior grows with the pool, or else a large class would absorb ever more documents.
        concentration = 2 + self.unlabeled_weight * data.state / (2 * c)
        weights = proportions("weights", self.weights, concentration, data, class_=c)
        probs = proportions("probs", self.probs, prior, data, class_=c, feature=d)
        observe_mixture(data, weights, dist.Multinomial(probs=probs))
