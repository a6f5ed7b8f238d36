"""Fit one program to a validated table: lay out its rows, and call a back end."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.layout import lay_out
from ssl_ppl.core.model import Encoder, Model, ModelLike, inner_model
from ssl_ppl.core.numerics import full_precision
from ssl_ppl.core.program import Program
from ssl_ppl.core.row_rule import require_sound
from ssl_ppl.core.threads import interruptible, one_blas_thread
from ssl_ppl.core.tracing import Values
from ssl_ppl.files import PathLike
from ssl_ppl.inference import BACK_ENDS, Problem
from ssl_ppl.inference.checkpoint import Checkpoint
from ssl_ppl.inference.problem import Past
from ssl_ppl.inference.variants import split_pool
from ssl_ppl.models import ZOO
from ssl_ppl.posterior import Posterior
from ssl_ppl.regression import RegressionPosterior

SAMPLE_ROWS = 16_384
_NEEDS = {
    "em": "a likelihood with latent labels or components",
    "gibbs": "a mixture with conjugate priors",
}


class ConvergenceWarning(UserWarning):
    """A fit ended with a reason to distrust it. `Posterior.concerns` keeps the reasons."""


def fit_dataset(
    model: ModelLike,
    dataset: Dataset,
    method: str = "auto",
    seed: int | None = 0,
    init: Values | Posterior | None = None,
    progress: bool | None = None,
    exact_evidence: bool = True,
    *,
    whole: Dataset | None = None,
    devices: Sequence[Any] = (),
    previous: Posterior | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 30.0,
    **options: Any,
) -> Posterior:
    """`whole` is this process's part of the table, if `dataset` is only a sample of it.

    `previous` is a fit to earlier batches, whose priors and statistics carry over.
    """
    require_method(method, options)
    _require_applicable(model, dataset, method)
    if checkpoint is not None and seed is None:
        raise ValueError("checkpoint= needs a seed, so that a resumed fit can repeat its start.")
    inner, is_regression = inner_model(model), dataset.target is not None
    dataset, latent = split_pool(dataset, options.get("pool_split"))
    dataset, kept = dataset.without_weightless()
    is_wide = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    with full_precision():
        if previous is None:
            encoder, encoded, needed = Encoder.fit(model, dataset)
        else:
            encoder, needed = previous._encoder.bound, None
            encoded = previous._encode(encoder.tamed(dataset))
        rows, positions = encoded.sample(SAMPLE_ROWS)
        program, data, sample = lay_out(encoder, encoded, rows, is_wide, whole, devices)
        require_sound(program, encoder, dataset)
        if method == "auto":
            method = "map" if program.mixture is None else "em"
            if is_regression and program.is_latent_gaussian:  # It is exact, and gives error bars.
                method, options = "laplace", {"num_samples": 100, **options}
        if inner is not None:
            options = {**inner.options(method), **options}
        require_method(method, options)
        starts = _starts(init, program, dataset.classes)
        if inner is not None and (own := inner.start(encoder.state)):
            own = {name: value for name, value in own.items() if name in program.sites}
            starts = [{**own, **given} for given in starts or [{}]]
        rng = np.random.default_rng(seed)
        settings = program.fingerprint, method, seed, sorted(options.items())
        saved = Checkpoint(checkpoint, checkpoint_every, settings, (data, starts), devices)
        problem = Problem(program, data, sample, rows, rng, starts, progress, exact_evidence, saved)
        if previous is not None:
            problem = replace(problem, past=Past(starts[0], previous._result.statistics or []))
        if latent is not None:
            problem = replace(problem, sample_rows=encoder.encode(latent))
        with one_blas_thread:
            result = BACK_ENDS[method](problem, **options)
        saved.discard()
        encoder = encoder if previous is None else previous._encoder
        program = Program.of(encoder.bound.model, sample)
    for outer in (needed, kept):
        positions = positions if outer is None else outer[positions]
    copy = replace(rows, X=rows.X.copy(), weight=np.array(rows.weight))
    kind = RegressionPosterior if is_regression else Posterior
    return kind(method, result, program, encoder, dataset[np.zeros(0, int)], copy, positions)


@interruptible
def fit_more(previous: Posterior, batch: Dataset, **options: Any) -> Posterior:
    """Incremental EM: the batch joins the statistics of the rows so far."""
    if previous._result.statistics is None:
        raise ValueError(
            "partial_fit needs a mixture that was fitted by EM, and whose components have "
            "sufficient statistics. Student t and factor components have none."
        )
    batch = replace(batch[:], encoding=previous.columns, columns=previous._schema.columns)
    return fit_dataset(previous.model, batch, "em", init=previous, previous=previous, **options)


def fit_inputs(
    model: ModelLike, dataset: Dataset, method: str, count: int
) -> tuple[Encoder, Values]:
    """Fit a model's declared input model: its encoder, and up to `count` draws of each site."""
    options: dict[str, Any] = {"num_samples": count} if method in ("laplace", "svi") else {}
    if method == "nuts":
        options["num_chains"] = 1  # Two chains could number the components differently.
    posterior = fit_dataset(model, dataset, method, **options).thin(count)
    if posterior._program.is_diagnostic:
        raise ValueError("A model of the inputs must end in observe_mixture or observe_inputs.")
    if posterior.concerns:
        message = f"In the model of the inputs: {' '.join(posterior.concerns)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return replace(posterior._encoder), posterior._flat_draws()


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
    if dataset.target is not None:
        if not dataset.weight[dataset.y >= 0].any():
            raise ValueError("y holds no target. Give a number for at least one row.")
    elif len(dataset.classes) < 2:
        found = f"only one class, {dataset.classes[0]}" if len(dataset.classes) else "no labels"
        raise ValueError(
            f"y holds {found}. Label rows of at least two classes, or declare them with classes=."
        )


def model_name(model: Any) -> str:
    if isinstance(model, str):
        return model
    model = inner_model(model) or model
    in_zoo = (name for name, entry in ZOO.items() if type(model) is entry)
    return next(in_zoo, getattr(model, "__name__", type(model).__name__))


def require_method(method: str, options: Mapping[str, Any]) -> None:
    if method == "auto":
        return
    if method not in BACK_ENDS:
        raise ValueError(f"method must be 'auto' or one of {list(BACK_ENDS)}, not {method!r}.")
    _, *known = inspect.signature(BACK_ENDS[method]).parameters
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"method={method!r} has no option {unknown[0]!r}. It takes {known}.")


def _require_applicable(model: ModelLike, dataset: Dataset, method: str) -> None:
    reason = f": it needs {_NEEDS[method]}" if method in _NEEDS else ""
    if (inner := inner_model(model)) is not None and method not in ("auto", *inner.back_ends):
        raise ValueError(
            f"method={method!r} does not apply to {model_name(model)}{reason}. "
            f"Use one of {list(inner.back_ends)}."
        )
    if dataset.target is not None and reason:
        raise ValueError(f"method={method!r} does not apply to real targets{reason}.")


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
    # With other labels, a mixture may give its components other columns.
    shapes = {name: draws.shape[2:] for name, draws in init.draws.items()}
    shared = [name for name, site in program.sites.items() if shapes.get(name) == site.shape]
    if not shared:
        raise ValueError(f"init has the sites and shapes {shapes}, none of which this model has.")
    chains = range(len(init.draws[shared[0]]))
    return [{n: np.asarray(init.draws[n][chain, -1], float) for n in shared} for chain in chains]


def _fitted_to(program: Program, name: str, value: Any) -> Any:
    shape = program.sites[name].shape
    if np.shape(value) not in (shape, ()):
        raise ValueError(f"Site '{name}' has shape {shape}, but init gives {np.shape(value)}.")
    return np.broadcast_to(value, shape).astype(float)
