"""The scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from ssl_ppl.core.dataset import Floats
from ssl_ppl.core.labels import read_labels
from ssl_ppl.core.model import ModelLike
from ssl_ppl.fitting import fit
from ssl_ppl.models import JointMixture, TextMixture


class SemiSupervisedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that also learns from rows whose label is -1, None or NaN.

    Args:
        model: a model of the zoo, its name, or a NumPyro function of `Data`. "auto" is
            `text-mixture` for sparse counts, and otherwise a Gaussian `joint-mixture`.
        method: the back end, as in `ssl_ppl.fit`.
        random_state: the seed of everything random.
        classes: the classes in order, if some have no label.
        unlabeled: the value besides blanks that marks an unlabelled row, or None for no other.
        options: further arguments of `ssl_ppl.fit`, such as `{"num_samples": 500}`.

    Attributes:
        posterior_: the `Posterior`.
        classes_: the classes, as they were written in `y`.
        transduction_: a label for each training row: its own, or else the predicted one.
        class_proportions_: the inferred share of each class.
    """

    def __init__(
        self,
        model: ModelLike | str = "auto",
        method: str = "auto",
        *,
        random_state: Any = 0,
        classes: Any = None,
        unlabeled: Any = "auto",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.method = method
        self.random_state = random_state
        self.classes = classes
        self.unlabeled = unlabeled
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = self._validated(X, reset=True)
        if y is None:
            raise ValueError("The classifier requires y to be passed, but the target y is None.")
        if np.asarray(y).shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        self.posterior_ = fit(
            _default_model(X) if self.model == "auto" else self.model,
            X,
            y,
            method=self.method,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            sample_weight=sample_weight,
            classes=self.classes,
            unlabeled=self.unlabeled,
            **(self.options or {}),
        )
        self.classes_ = self.posterior_.classes
        codes = self._codes(y)
        self.transduction_ = np.where(codes >= 0, self.classes_[codes], self.posterior_.predict(X))
        return self

    @property
    def class_proportions_(self) -> Floats:
        return self.posterior_.class_proportions

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.posterior_.predict_proba(self._validated(X, reset=False))

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self.posterior_.predict(self._validated(X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows. A class that the fit never saw counts as an error."""
        check_consistent_length(X, y, sample_weight)
        predicted = self.predict(X)
        marker = -1 if self.unlabeled == "auto" else self.unlabeled
        if marker == -1 and any(str(name) in ("-1", "-1.0") for name in self.classes_):
            marker = None
        truth = read_labels(y, unlabeled=marker)
        labelled = truth.codes >= 0
        if not labelled.any():
            raise ValueError("y has no labelled row to score. Split with ssl_ppl.LabeledKFold.")
        weight = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        correct = truth.classes[truth.codes[labelled]] == predicted[labelled]
        return float(np.average(correct, weights=weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _validated(self, X: Any, reset: bool) -> Any:
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )

    def _codes(self, y: Any) -> NDArray[np.int32]:
        return read_labels(y, self.classes_, self.unlabeled).codes


def _default_model(X: Any) -> ModelLike:
    if sparse.issparse(X):
        return TextMixture() if X.min() >= 0 else JointMixture(covariance="diag")
    return JointMixture(covariance="tied" if X.shape[1] <= 256 else "diag")
