"""What the two scikit-learn estimators share: parameters, checks of input, and saving."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from ssl_ppl.advice import active
from ssl_ppl.app.api import fit
from ssl_ppl.app.settings import nested_fields, with_fields
from ssl_ppl.auto.candidates import Auto
from ssl_ppl.auto.dispatch import Fitted
from ssl_ppl.core.arrays import (
    Extras,
    Indices,
    LabelsLike,
    TableLike,
)
from ssl_ppl.core.rows.data import ModelLike
from ssl_ppl.storage.files import PathLike
from ssl_ppl.storage.forms import Form
from ssl_ppl.storage.saving import save
from ssl_ppl.tables.alignment import split_labels
from ssl_ppl.tables.disk import is_on_disk
from ssl_ppl.tables.frames import as_frame, is_frame


class Estimator(BaseEstimator):
    model: ModelLike | Auto | str
    posterior_: Fitted

    def suggest(self, X: TableLike, k: int = 10, **options: Any) -> Indices:
        """Return the positions of the `k` rows most worth labelling next, or first before `fit`.

        The options are those of `ssl_ppl.suggest`. The seed follows `random_state`.
        """
        options = {"seed": self._seed(), **options}
        if not hasattr(self, "posterior_"):
            return active.suggest(None, X, k, **{"column_types": self.column_types, **options})
        return active.suggest(self.posterior_, self._new_rows(X), k, **options)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """List the parameters, and with `deep` a zoo entry's fields, such as `model__strength`."""
        params = super().get_params(deep)
        return params | nested_fields(self.model, "model__") if deep else params

    def set_params(self, **params: object) -> Self:
        """Set parameters. A field such as `model__strength` goes into a copy of the model."""
        own = {name: value for name, value in params.items() if not name.startswith("model__")}
        super().set_params(**own)
        if fields := {name.removeprefix("model__"): params[name] for name in params.keys() - own}:
            self.model = with_fields(self.model, fields)
        return self

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to one file, which `ssl_ppl.load` reads."""
        check_is_fitted(self)
        save(self, path)

    def _fit(
        self,
        X: TableLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None,
        extras: Extras,
        **labelling: Any,
    ) -> tuple[TableLike, LabelsLike]:
        """Set `posterior_`, and give X and y as they were read."""
        for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
            delattr(self, name)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _new_rows(self, X: TableLike) -> TableLike:
        """Check rows to predict, unless the fit's own columns will."""
        check_is_fitted(self)
        return self._validated(X, reset=False) if self.posterior_.columns is None else as_frame(X)

    def _validated(self, X: TableLike, reset: bool) -> TableLike:
        """Check an array as scikit-learn does. Whatever has names is left to the fit."""
        X = as_frame(X)
        if is_on_disk(X):  # Each block is checked as it is read.
            is_array = isinstance(X, np.ndarray)
            return validate_data(self, X, reset=reset, skip_check_array=True) if is_array else X
        if is_frame(X):
            return X
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )


def _is_one_column(y: Any) -> bool:
    """Whether `y` is a column vector. The labels' reader explains any other list of lists."""
    if isinstance(y, list | tuple):
        return all(isinstance(label, list | tuple) and len(label) == 1 for label in y)
    return np.shape(y if hasattr(y, "shape") else np.asarray(y))[1:] == (1,)


def saved_form(cls: type[Estimator]) -> Form:
    """An estimator is saved as its parameters, and a dictionary of its fitted attributes."""
    parameters = tuple(cls().get_params(deep=False))

    def split(estimator: Estimator) -> list[object]:
        learned = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
        return [*(getattr(estimator, name) for name in parameters), learned]

    def join(*parts: Any) -> Estimator:
        estimator = cls(**dict(zip(parameters, parts[:-1], strict=True)))
        estimator.__dict__.update(parts[-1])
        return estimator

    return Form(cls, (*parameters, "learned"), split, join, settings=parameters)
