"""`fit`: any model, under any back end."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ssl_ppl.auto import Auto
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.model import ModelLike
from ssl_ppl.core.shares import read_proportions
from ssl_ppl.core.tracing import Values
from ssl_ppl.fitting import ConvergenceWarning, fit_dataset, require_classes, resolve
from ssl_ppl.posterior import Posterior
from ssl_ppl.regression import FOR_REAL_TARGETS
from ssl_ppl.tables import read_dataset


def fit(
    model: ModelLike | Auto | str,
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    task: str = "classification",
    seed: int | None = 0,
    sample_weight: Any = None,
    classes: Any = None,
    unlabeled: Any = "auto",
    extras: Mapping[str, Any] | None = None,
    column_types: Mapping[str, str] | None = None,
    class_proportions: Any = None,
    inputs: str | None = None,
    init: Values | Posterior | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Fit a model to partly labelled rows, and return its `Posterior`.

    Args:
        model: a model of the zoo, its name, or a NumPyro function of `Data`. Or "auto" or an
            `Auto`, which weighs several models and returns an `Ensemble`.
        X: the rows: an array, a data frame or a SciPy sparse matrix. NaN marks a missing cell.
            A pandas or Polars frame may also hold categories, dates, text and identifiers.
        y: one label a row, with -1, None or NaN where it is unknown; or a matrix of soft labels.
        method: "em", "map", "laplace", "svi", "nuts" or "gibbs". "auto" is EM for a mixture, and
            MAP for any other program.
        task: "regression" reads `y` as real targets, with NaN where they are unknown.
        seed: of everything random; None for a fresh one.
        sample_weight: how many times each row counts.
        classes: the classes in order, if some have no label.
        unlabeled: the value besides blanks that marks an unlabelled row, or None for no other.
        extras: more arrays with one entry a row, which the program finds in `data.extras`.
        column_types: by column name, where the choices in the fit's `columns` are wrong: "real",
            "count", "category", "date", "text", "identifier" or "ignored".
        class_proportions: the known share of each class, in order or by name. Predictions are
            shifted until they have these shares on the pool.
        inputs: how to treat a declared input model: "plugin", "averaged" or "joint".
        init: starting values by site name, or another posterior.
        progress: whether to show a bar. By default long fits do, in a terminal or a notebook.
        **options: those of the back end, such as `max_iter` or `num_samples`.
    """
    labelling = {"sample_weight": sample_weight, "classes": classes, "unlabeled": unlabeled}
    dataset = read_dataset(X, y, column_types, extras=extras, task=task, **labelling)
    require_classes(dataset)
    if class_proportions is not None:
        class_proportions = read_proportions(class_proportions, dataset.classes)
    posterior = fit_any(
        model, dataset, method, seed, inputs, init=init, progress=progress, **options
    )
    if class_proportions is not None:
        posterior = posterior.with_class_proportions(class_proportions)
    if posterior.concerns:
        warnings.warn(" ".join(posterior.concerns), ConvergenceWarning, stacklevel=2)
    return posterior


def _with_inputs(model: Any, inputs: str | None) -> Any:
    if inputs is None or (inputs == "plugin" and not hasattr(model, "inputs")):
        return model
    if not hasattr(model, "inputs"):
        raise ValueError(f"inputs={inputs!r} needs InputDependent; other models are plug-in only.")
    return replace(model, inputs=inputs)


def fit_any(
    model: Any,
    dataset: Dataset,
    method: str,
    seed: int | None,
    inputs: str | None = None,
    **options: Any,
) -> Any:
    if isinstance(model, str) and model == "auto":
        model = Auto() if dataset.target is None else FOR_REAL_TARGETS
    if isinstance(model, Auto):
        if dataset.target is not None:
            raise ValueError("Auto weighs classifiers. For real targets, add parts up by Combined.")
        return _with_inputs(model, inputs).fit(dataset, method, seed, **options)
    return fit_dataset(_with_inputs(resolve(model), inputs), dataset, method, seed, **options)
