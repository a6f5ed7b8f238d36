"""Fit one model, given by name, by class or as a program, to a table that has been read."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ssl_ppl.core.model import Model, inner_model
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.fitting.posterior import Posterior
from ssl_ppl.fitting.regression import RegressionPosterior
from ssl_ppl.inference import MethodLike, kind_of, name_of
from ssl_ppl.inference.run import infer, require_method
from ssl_ppl.models import ZOO

#: How users name a model: an entry of the zoo, its class or its name, or a NumPyro function.
type ModelChoice = ModelLike | type[Model] | str

_NEEDS = {
    "em": ": it needs a likelihood with latent labels or components",
    "gibbs": ": it needs a mixture with conjugate priors",
}


def fit_dataset(
    model: ModelLike,
    dataset: Dataset,
    method: MethodLike = "auto",
    init: Values | Posterior | None = None,
    **options: Any,
) -> Posterior:
    """Fit `model`, with the options of `infer` and of the back end."""
    require_method(method, {})
    _require_applicable(model, dataset, method)
    if isinstance(init, Posterior) and not np.array_equal(init.classes, dataset.classes):
        raise ValueError(f"init has the classes {init.classes}, but y has {dataset.classes}.")
    start = init._result if isinstance(init, Posterior) else init
    kind = Posterior if dataset.target is None else RegressionPosterior
    return kind.of(infer(model, dataset, method, init=start, **options), dataset)


def resolve(model: ModelChoice) -> ModelLike:
    """Find the program that a name or a class stands for."""
    if isinstance(model, str):
        if model not in ZOO:
            raise ValueError(f"No model is named {model!r}. The zoo has {list(ZOO)}.")
        model = ZOO[model]
    if isinstance(model, type) and issubclass(model, Model):
        return model()
    if not callable(model):
        raise TypeError(f"model must be a zoo model, its name or a function, not {model!r}.")
    return cast(ModelLike, model)


def label_reader(model: object) -> Callable[[Dataset, bool], Dataset] | None:
    """Find the step in which a model reads labels from the extras. Anything else has none."""
    model = ZOO.get(model) if isinstance(model, str) else model
    inner = inner_model(resolve(model)) if callable(model) else None
    return inner.read_labels if inner else None


def require_classes(dataset: Dataset) -> None:
    """Refuse a table that has fewer than two classes or, in regression, no target."""
    if dataset.target is not None:
        if not dataset.weight[dataset.y >= 0].any():
            raise ValueError("y holds no target. Give a number for at least one row.")
    elif len(dataset.classes) < 2:
        found = f"only one class, {dataset.classes[0]}" if len(dataset.classes) else "no labels"
        raise ValueError(
            f"y holds {found}. Label rows of at least two classes, or declare them with classes=."
        )


def model_name(model: object) -> str:
    """Give a model's name in the zoo, or else the name of its function or class."""
    if isinstance(model, str):
        return model
    model = inner_model(model) or model
    in_zoo = (name for name, entry in ZOO.items() if type(model) is entry)
    return next(in_zoo, getattr(model, "__name__", type(model).__name__))


def _require_applicable(model: ModelLike, dataset: Dataset, method: MethodLike) -> None:
    kind, method = kind_of(method), name_of(method)
    reason = _NEEDS.get(kind, "")
    if (inner := inner_model(model)) is not None and kind not in ("auto", *inner.back_ends):
        raise ValueError(
            f"method={method!r} does not apply to {model_name(model)}{reason}. "
            f"Use one of {list(inner.back_ends)}."
        )
    if dataset.target is not None and reason:
        raise ValueError(f"method={method!r} does not apply to real targets{reason}.")
