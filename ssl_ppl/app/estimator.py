"""The scikit-learn estimators."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from ssl_ppl.advice import active
from ssl_ppl.app import settings
from ssl_ppl.app.api import fit
from ssl_ppl.auto.candidates import Auto
from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.auto.summary import Summary
from ssl_ppl.core.arrays import Extras, Floats, Indices
from ssl_ppl.core.labels.reading import codes_among, read_labels, read_targets
from ssl_ppl.core.rows.data import ModelLike
from ssl_ppl.storage.files import PathLike
from ssl_ppl.storage.forms import Form, saved
from ssl_ppl.storage.saving import save
from ssl_ppl.tables.alignment import aligned, split_labels
from ssl_ppl.tables.disk import is_on_disk
from ssl_ppl.tables.drift import DriftWarning
from ssl_ppl.tables.frames import as_frame, is_frame


class _Estimator(BaseEstimator):
    """What the classifier and the regressor share."""

    def suggest(self, X: Any, k: int = 10, **options: Any) -> Indices:
        """The positions of the `k` rows most worth labelling next; before `fit`, the first ones.

        The options are those of `ssl_ppl.suggest`. The seed follows `random_state`.
        """
        options = {"seed": self._seed(), **options}
        if not hasattr(self, "posterior_"):
            return active.suggest(None, X, k, **{"column_types": self.column_types, **options})
        return active.suggest(self.posterior_, self._validated(X, reset=False), k, **options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also the fields of a zoo entry, such as `model__strength`."""
        params = super().get_params(deep)
        return params | settings.of(self.model, "model__") if deep else params

    def set_params(self, **params: Any) -> Self:
        """A field such as `model__strength` goes into a copy of the model, which is frozen."""
        own = {name: value for name, value in params.items() if not name.startswith("model__")}
        super().set_params(**own)
        if fields := {name.removeprefix("model__"): params[name] for name in params.keys() - own}:
            self.model: Any = settings.changed(self.model, fields)
        return self

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to one file, which `ssl_ppl.load` reads."""
        check_is_fitted(self)
        save(self, path)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, extras: Extras, **labelling: Any
    ) -> tuple[Any, Any]:
        """Set `posterior_`, and give X and y as they were read."""
        X = self._validated(X, reset=True)
        if y is None:
            raise ValueError("The estimator requires y to be passed, but the target y is None.")
        X, y = split_labels(X, y)
        if _is_one_column(y):
            y = column_or_1d(y, warn=True)
        self.posterior_ = fit(
            self.model,
            X,
            y,
            method=self.method,
            seed=self._seed(),
            sample_weight=sample_weight,
            column_types=self.column_types,
            **labelling,
            **{"extras": extras, **(self.options or {})},
        )
        if (columns := self.posterior_.columns) is not None:
            self.n_features_in_ = len(columns.entries)
            self.feature_names_in_ = np.array(list(columns.types), object)
        return X, y

    def _seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31 - 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _validated(self, X: Any, reset: bool) -> Any:
        """Arrays are checked as scikit-learn does. Whatever has names is left to the fit."""
        X = as_frame(X)
        if reset:
            for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
                delattr(self, name)
        elif self.posterior_.columns is not None:
            return X
        if is_on_disk(X):  # Each block is checked as it is read.
            is_array = isinstance(X, np.ndarray)
            return validate_data(self, X, reset=reset, skip_check_array=True) if is_array else X
        if is_frame(X):
            return X
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )


def _is_one_column(y: Any) -> bool:
    """A list of lists is left for the labels' own reader, which can say what is wrong with it."""
    if isinstance(y, list | tuple):
        return all(isinstance(label, list | tuple) and len(label) == 1 for label in y)
    return np.shape(y if hasattr(y, "shape") else np.asarray(y))[1:] == (1,)


def _weights(X: Any, sample_weight: Any, rows: NDArray[np.bool_]) -> Floats | None:
    if sample_weight is None:
        return None
    return np.asarray(aligned(X, sample_weight, "sample_weight"))[rows]


def _has_one_model(estimator: Any) -> bool:
    if isinstance(estimator.model, Auto) or estimator.model == "auto":
        raise AttributeError("partial_fit needs a mixture, such as model='joint-mixture'.")
    return True


def _saved_form(cls: type[_Estimator]) -> Form:
    """An estimator is saved as its parameters, and a dictionary of its fitted attributes."""
    parameters = tuple(cls().get_params(deep=False))

    def split(estimator: _Estimator) -> list[object]:
        learned = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
        return [*(getattr(estimator, name) for name in parameters), learned]

    def join(*parts: Any) -> _Estimator:
        estimator = cls(**dict(zip(parameters, parts[:-1], strict=True)))
        estimator.__dict__.update(parts[-1])
        return estimator

    return Form(cls, (*parameters, "learned"), split, join, settings=parameters)


@saved("estimator", _saved_form)
class SemiSupervisedClassifier(ClassifierMixin, _Estimator):
    """A classifier that also learns from rows whose label is -1, None or NaN.

    Args:
        model: "auto" or an `Auto`, which weighs several assumptions by the labels; or a model of
            the zoo, its name, or a NumPyro function of `Data`.
        method: the back end, as in `ssl_ppl.fit`.
        random_state: the seed of everything random.
        classes: all the classes, if some have no label. Soft labels and a list of
            `class_proportions` follow their order.
        unlabeled: the value besides blanks that marks an unlabelled row, or None for no other.
        class_proportions: the known share of each class, in order or by name.
        min_confidence: `predict` abstains below this probability, giving -1, NaN or None.
        column_types: the types of a frame's columns by name, as in `ssl_ppl.fit`.
        options: further arguments of `ssl_ppl.fit`, such as `{"num_samples": 500}`.

    Attributes:
        posterior_: the `Posterior`, or under "auto" the `Ensemble`.
        classes_: the classes as they were written in `y`, sorted. Every result follows this order.
        transduction_: a label for each training row: its own, or else the predicted one.
        class_proportions_: the inferred share of each class.
    """

    def __init__(
        self,
        model: ModelLike | Auto | str = "auto",
        method: str = "auto",
        *,
        random_state: Any = 0,
        classes: Any = None,
        unlabeled: Any = "auto",
        class_proportions: Any = None,
        min_confidence: float = 0.0,
        column_types: Mapping[str, str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.method = method
        self.random_state = random_state
        self.classes = classes
        self.unlabeled = unlabeled
        self.class_proportions = class_proportions
        self.min_confidence = min_confidence
        self.column_types = column_types
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, extras: Extras = None) -> Self:
        return self._first_fit(X, y, sample_weight, self.classes, extras)

    @available_if(_has_one_model)
    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from one more batch, for a mixture under EM. `transduction_` is the batch's.

        The first batch sets the priors' scales, and must hold every class or name it in `classes`.
        """
        if not hasattr(self, "posterior_"):
            return self._first_fit(
                X, y, sample_weight, self.classes if classes is None else classes
            )
        if classes is not None and set(classes) != set(self.classes_):
            raise ValueError(f"classes= is {classes}, but the first batch had {self.classes_}.")
        X, y = split_labels(self._validated(X, reset=False), y)
        labelling = {"sample_weight": sample_weight, "unlabeled": self.unlabeled}
        fitted = self.posterior_.partial_fit(X, y, **labelling, **(self.options or {}))
        shares = self.class_proportions
        self.posterior_ = fitted if shares is None else fitted.with_class_proportions(shares)
        return self._transduce(X, y)

    @property
    def class_proportions_(self) -> Floats:
        return self.posterior_.class_proportions[self._class_order]

    def predict_proba(self, X: Any, extras: Extras = None) -> Floats:
        check_is_fitted(self)
        p = self.posterior_.predict_proba(self._validated(X, reset=False), extras=extras)
        return p[:, self._class_order]

    def predict(self, X: Any, extras: Extras = None) -> NDArray[Any]:
        check_is_fitted(self)
        return self.posterior_.predict(
            self._validated(X, reset=False), min_confidence=self.min_confidence, extras=extras
        )

    def summary(self) -> Summary:
        """What won, the error to expect, and whether the unlabelled rows helped."""
        check_is_fitted(self)
        if not isinstance(self.posterior_, Ensemble):
            raise ValueError(
                "A summary compares with labels-only fits. Use model='auto', or "
                "model=ssl_ppl.Auto([your_model], use_defaults=False)."
            )
        return self.posterior_.summary()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows, without abstention. An unseen class is an error."""
        X, y = split_labels(X, y)
        most_probable = self.predict_proba(X).argmax(1)
        check_consistent_length(most_probable, y, sample_weight)
        truth = codes_among(y, self.posterior_.classes, self.unlabeled)
        if not (labelled := truth >= 0).any():
            raise ValueError("y has no labelled row to score. Split with ssl_ppl.LabeledKFold.")
        correct = truth == self._class_order[most_probable]
        return float(np.average(correct[labelled], weights=_weights(X, sample_weight, labelled)))

    @property
    def _class_order(self) -> Indices:
        """The position of each of `classes_` among the classes of the posterior."""
        return (self.classes_[:, None] == self.posterior_.classes).argmax(1)

    def _first_fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, extras: Extras = None
    ) -> Self:
        labelling = {"unlabeled": self.unlabeled, "class_proportions": self.class_proportions}
        X, y = self._fit(X, y, sample_weight, extras, classes=classes, **labelling)
        self.classes_ = np.sort(self.posterior_.classes)
        return self._transduce(X, y, extras)

    def _transduce(self, X: Any, y: Any, extras: Extras = None) -> Self:
        classes = self.posterior_.classes
        codes = -1 if y is None else read_labels(y, classes, self.unlabeled).codes
        with warnings.catch_warnings(action="ignore", category=DriftWarning):  # Once is enough.
            predicted = self.posterior_.predict(X, extras=extras)
        self.transduction_ = np.where(codes >= 0, classes[codes], predicted)
        return self


@saved("estimator.regression", _saved_form)
class SemiSupervisedRegressor(RegressorMixin, _Estimator):
    """A regressor that also learns from rows whose target is NaN or None.

    The arguments are the classifier's. The model is a diagnostic one; "auto" adds up a linear, a
    smooth and a graph-smooth function, each as strong as the evidence says.

    Attributes:
        posterior_: the `Posterior`.
        transduction_: a target for each training row: its own, or else the predicted one.
    """

    def __init__(
        self,
        model: ModelLike | str = "auto",
        method: str = "auto",
        *,
        random_state: Any = 0,
        column_types: Mapping[str, str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.method = method
        self.random_state = random_state
        self.column_types = column_types
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, extras: Extras = None) -> Self:
        X, y = self._fit(X, y, sample_weight, extras, task="regression")
        target, predicted = read_targets(y), self.posterior_.predict(X, extras=extras)
        self.transduction_ = np.where(np.isnan(target), predicted, target)
        return self

    def predict(self, X: Any, return_std: bool = False, extras: Extras = None) -> Any:
        """The mean target; with `return_std`, also its standard deviation, noise included."""
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        return self.posterior_.predict(X, return_std=return_std, extras=extras)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination on the rows that have a target."""
        X, y = split_labels(X, y)
        target, predicted = read_targets(y), self.predict(X)
        check_consistent_length(predicted, target, sample_weight)
        if not (known := ~np.isnan(target)).any():
            raise ValueError("y has no target to score.")
        weight = _weights(X, sample_weight, known)
        return float(r2_score(target[known], predicted[known], sample_weight=weight))
