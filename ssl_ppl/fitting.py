"""`fit`: any model, under any back end."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.model import Encoder, Model, ModelLike
from ssl_ppl.core.numerics import full_precision
from ssl_ppl.core.program import Program
from ssl_ppl.core.tracing import Values
from ssl_ppl.inference import BACK_ENDS, Problem
from ssl_ppl.models import ZOO
from ssl_ppl.posterior import Posterior

SAMPLE_ROWS = 16_384


class ConvergenceWarning(UserWarning):
    """A fit ended with a reason to distrust it. `Posterior.concerns` keeps the reasons."""


def fit(
    model: ModelLike | str,
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    seed: int | None = 0,
    sample_weight: Any = None,
    classes: Any = None,
    unlabeled: Any = "auto",
    extras: Mapping[str, Any] | None = None,
    init: Values | Posterior | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Posterior:
    """Fit a model to partly labelled rows.

    Args:
        model: a model of the zoo, its name, or a NumPyro function of `Data`.
        X: the rows: an array, a data frame or a SciPy sparse matrix. NaN marks a missing cell.
        y: one label a row, with -1, None or NaN where it is unknown; or a matrix of soft labels.
        method: "em", "map", "laplace", "svi" or "nuts". "auto" is EM for a mixture, and
            Laplace for any other program.
        seed: of everything random; None for a fresh one.
        sample_weight: how many times each row counts.
        classes: the classes in order, if some have no label.
        unlabeled: the value besides blanks that marks an unlabelled row, or None for no other.
        extras: more arrays with one entry a row, which the program finds in `data.extras`.
        init: starting values by site name, or another posterior.
        progress: whether to show a bar. By default long fits do, in a terminal or a notebook.
        **options: those of the back end, such as `max_iter` or `num_samples`.
    """
    dataset = Dataset.from_arrays(
        X, y, sample_weight=sample_weight, classes=classes, unlabeled=unlabeled, extras=extras
    )
    require_classes(dataset)
    posterior = fit_dataset(resolve(model), dataset, method, seed, init, progress, **options)
    if posterior.concerns:
        warnings.warn(" ".join(posterior.concerns), ConvergenceWarning, stacklevel=2)
    return posterior


def fit_dataset(
    model: ModelLike,
    dataset: Dataset,
    method: str = "auto",
    seed: int | None = 0,
    init: Values | Posterior | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Posterior:
    if method != "auto" and method not in BACK_ENDS:
        raise ValueError(f"method must be 'auto' or one of {list(BACK_ENDS)}, not {method!r}.")
    positions = None if dataset.weight.all() else np.flatnonzero(dataset.weight)
    dataset = dataset if positions is None else dataset[positions]
    wide = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    with full_precision():
        encoder, encoded = Encoder.fit(model, dataset)
        dtype = np.float64 if wide else _row_dtype(encoded)
        rows, index = encoded.sample(SAMPLE_ROWS)
        sample = encoder.pack(rows, dtype)
        program = Program.of(model, sample)
        if program.mixture is not None:
            program.mixture.family.validate(encoded.X)
            if program.mixture.family.strains_float32(encoded.summary.mean):
                sample = encoder.pack(rows, dtype := np.float64)
        if method == "auto":
            method = "laplace" if program.mixture is None else "em"
        _require_options(method, options)

        if program.mixture is None and not program.has_pool_terms and (encoded.y >= 0).any():
            data = own = encoder.pack(encoded[np.flatnonzero(encoded.y >= 0)], dtype)
            program = Program.of(model, data)
        else:
            data, own = sample if rows is encoded else encoder.pack(encoded, dtype), sample
        starts = _starts(init, program, dataset.classes)
        problem = Problem(program, data, own, rows, np.random.default_rng(seed), starts, progress)
        with _threads.limit(limits=1, user_api="blas"):  # Idle BLAS threads spin on XLA's cores.
            result = BACK_ENDS[method](problem, **options)
    kept = replace(rows, X=rows.X.copy(), weight=np.array(rows.weight))
    index = index if positions is None else positions[index]
    return Posterior(method, result, program, encoder, dataset[np.zeros(0, int)], kept, index)


_threads = ThreadpoolController()


def resolve(model: Any) -> ModelLike:
    if isinstance(model, str):
        if model not in ZOO:
            raise ValueError(f"No model is named {model!r}. The zoo has {list(ZOO)}.")
        model = ZOO[model]
    if isinstance(model, type) and issubclass(model, Model):
        return model()
    if not callable(model):
        raise TypeError(f"model must be a zoo model, its name or a function, not {model!r}.")
    return model


def require_classes(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        found = f"only one class, {dataset.classes[0]}" if len(dataset.classes) else "no labels"
        raise ValueError(
            f"y holds {found}. Label rows of at least two classes, or declare them with classes=."
        )


def _row_dtype(dataset: Dataset) -> Any:
    """float32, unless a column needs more digits or range, or the table is too small to matter."""
    mean, scale = dataset.summary
    strained = (np.abs(mean) > 1e5 * scale) | (scale > 1e12) | (scale < 1e-12)
    return np.float64 if strained.any() or len(dataset) * len(mean) <= 4096 else np.float32


def _require_options(method: str, options: Mapping[str, Any]) -> None:
    _, *known = inspect.signature(BACK_ENDS[method]).parameters
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"method={method!r} has no option {unknown[0]!r}. It takes {known}.")


def _starts(init: Values | Posterior | None, program: Program, classes: Any) -> list[Values]:
    """The user's starting values: from a posterior, the last draw of each chain."""
    if init is None:
        return []
    if not isinstance(init, Posterior):
        if unknown := [name for name in init if name not in program.sites]:
            raise ValueError(f"init names {unknown}, but the sites are {list(program.sites)}.")
        return [{name: _fitted_to(program, name, value) for name, value in init.items()}]
    if not np.array_equal(init.classes, classes):
        raise ValueError(f"init has the classes {init.classes}, but y has {classes}.")
    shared = [name for name in program.sites if name in init.draws]
    if not shared:
        raise ValueError(f"init has the sites {list(init.draws)}, none of which this model has.")
    chains = range(len(init.draws[shared[0]]))
    return [
        {n: _fitted_to(program, n, init.draws[n][chain, -1]) for n in shared} for chain in chains
    ]


def _fitted_to(program: Program, name: str, value: Any) -> Any:
    shape = program.sites[name].shape
    if np.shape(value) not in (shape, ()):
        raise ValueError(f"Site '{name}' has shape {shape}, but init gives {np.shape(value)}.")
    return np.broadcast_to(value, shape).astype(float)
