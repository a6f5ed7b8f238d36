"""Cross-validation that holds out labelled rows only."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.random import RandomState
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold

from ssl_ppl.core.arrays import ClassesLike, Indices, LabelsLike
from ssl_ppl.core.labels.reading import read_labels


@dataclass(eq=False, repr=False)
class LabeledKFold(BaseCrossValidator):
    """Stratified folds of the labelled rows. Every training set keeps all the unlabelled rows.

    `classes` and `unlabeled` are as in `ssl_ppl.fit`; the other arguments are `StratifiedKFold`'s.
    """

    n_splits: int = 5
    _: KW_ONLY
    shuffle: bool = False
    random_state: int | RandomState | None = None
    classes: ClassesLike = None
    unlabeled: object = "auto"

    def get_n_splits(self, X: object = None, y: LabelsLike = None, groups: object = None) -> int:
        return self.n_splits

    def _iter_test_indices(
        self, X: object = None, y: LabelsLike = None, groups: object = None
    ) -> Iterator[Indices]:
        codes = read_labels(y, self.classes, self.unlabeled).codes
        labelled = np.flatnonzero(codes >= 0)
        folds = StratifiedKFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, test in folds.split(labelled, codes[labelled]):
            yield labelled[test]
