"""Co-EM, in which the views teach each other (Seeger 2002, section 3.3; Nigam and Ghani)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from scipy import sparse

from ssl_ppl.core.arrays import ColumnsLike, Floats, Indices, Matrix
from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Static, saved
from ssl_ppl.models.parts.bases.basis import view_columns
from ssl_ppl.models.parts.bases.words import (
    equally_long_documents,
    idf_of,
    is_text,
    word_counts,
)
from ssl_ppl.models.parts.classifiers.balanced import label_matrix
from ssl_ppl.models.parts.densities.gaussians import Gaussian
from ssl_ppl.models.parts.densities.mixed_columns import MixedColumns
from ssl_ppl.models.parts.fields import (
    Prior,
    parameter,
    proportions,
    require_positive,
    word_concentration,
)

#: The columns and any word weights of each view; then the views' priors, and the class sizes.
type _State = tuple[
    Static[tuple[tuple[int, ...], ...]], list[Floats | None], tuple[list[Any], Floats]
]


@saved("model.co-em")
@dataclass(frozen=True)
class CoEM(Model):
    """Views are independent given the class, and each is enough to tell it.

    The program is a mixture whose components are products over the views. EM teaches each view
    with the responsibilities of the others, so that no view confirms its own mistakes. The other
    back ends fit the same mixture in the ordinary way. The sites of the first view are named
    `view0.probs` and so on.

    Args:
        views: the columns of each view, as slices or as lists of numbers or names.
        weights: the prior of the class proportions, or their known values. The default pulls
            them a third of the way towards the shares of the labels.
        gaussian: the components of a view that is not word counts.
        length: if given, word counts become tf-idf weights with this sum, as in `TextMixture`.
        smoothing: for word counts, the prior's mean pseudo-count, as a share of the documents'
            mean length.
    """

    views: Sequence[ColumnsLike] = ()
    weights: Prior = None
    gaussian: Gaussian = Gaussian()
    length: float | None = None
    smoothing: float = 0.1

    back_ends = (*Model.back_ends, "gibbs")
    accepts = Accepts(missing_cells=True)

    def options(self, method: str) -> Mapping[str, object]:
        return {"co_teach": True} if method == "em" else {}

    def prepare(self, dataset: Dataset) -> _State:
        require_positive(length=self.length, smoothing=self.smoothing)
        columns = view_columns(self, self.views, dataset)
        views = [dataset.select(own) for own in columns]
        rarities = [np.sqrt(idf_of(v)) if is_text(v) else None for v in views]
        priors = [
            MixedColumns(self.gaussian).prepare(view) if rarity is None else None
            for view, rarity in zip(views, rarities, strict=True)
        ]
        labels = dataset.labelled.weight @ label_matrix(dataset.labelled) + 0.1
        return Static(columns), rarities, (priors, dataset.weight.sum() * labels / labels.sum())

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        """Put the views side by side, each as its components read it."""
        columns, rarities, for_priors = state
        blocks = [
            self._cells(dataset.select(own), rarity, prior)
            for own, rarity, prior in zip(columns.value, rarities, for_priors[0], strict=True)
        ]
        widths = Static(tuple(block.shape[1] for block in blocks))
        return replace(dataset, X=_side_by_side(blocks), columns=None), (widths, *for_priors)

    def program(self, data: Data) -> None:
        widths, priors, sizes = data.state  # `sizes` are the classes' expected numbers of rows.
        weights = proportions("weights", self.weights, 2 + sizes / 2, data, class_=len(sizes))
        groups, views = np.split(np.arange(data.num_features), np.cumsum(widths.value)[:-1]), []
        for index, (columns, prior) in enumerate(zip(groups, priors, strict=True)):
            with handlers.scope(prefix=f"view{index}", divider="."):
                views.append((columns, self._components(data, index, columns, prior, sizes)))
        observe_mixture(data, weights, views)

    def _cells(self, view: Dataset, rarity: Floats | None, prior: Any) -> Matrix:
        if rarity is None:
            return MixedColumns(self.gaussian).encode(view, prior).X
        if self.length is None:
            return word_counts(view).astype(float)
        return equally_long_documents(view, rarity, self.length)

    def _components(
        self, data: Data, index: int, columns: Indices, prior: Any, sizes: Floats
    ) -> dist.Distribution:
        each = {"class": data.num_classes}
        if prior is not None:
            return MixedColumns(self.gaussian)(data, prior, **each)
        # With equal pseudo-counts a rare class would be the smoothest, and win every unseen word.
        usage = data.summary.mean[columns]
        length = usage.sum() if self.length is None else self.length
        pseudo_count = self.smoothing * length * sizes[:, None] / sizes.mean()
        default = dist.Dirichlet(word_concentration(usage, pseudo_count))
        each[f"word{index}"] = len(columns)
        return dist.Multinomial(probs=parameter("probs", None, default, data, **each))


def _side_by_side(blocks: list[Matrix]) -> Matrix:
    """Join blocks of columns sparsely if any is sparse, unless a cell is missing."""
    arrays = [block for block in blocks if not sparse.issparse(block)]
    if len(arrays) < len(blocks) and not any(np.isnan(block).any() for block in arrays):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack([dense(block) for block in blocks])
