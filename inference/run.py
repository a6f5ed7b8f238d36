"""Fit one program to a table: prepare the model, place its rows, and call a back end."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike
from numpyro.infer.mcmc import MCMCKernel

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.model import Preparation, PreparedModel, inner_model, prepare
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.row_rule import require_sound
from ssl_ppl.core.rows.data import ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.threads import one_blas_thread
from ssl_ppl.inference import BACK_ENDS, MethodLike, back_end_of, name_of, options_of
from ssl_ppl.inference.checkpoint import Checkpoint
from ssl_ppl.inference.descent import NotFiniteError
from ssl_ppl.inference.diagnosis import numerical_faults, report
from ssl_ppl.inference.em.outvoting import outvoted
from ssl_ppl.inference.em.variants.objective import split_pool
from ssl_ppl.inference.estimates import with_estimates
from ssl_ppl.inference.placement import place
from ssl_ppl.inference.problem import EarlierBatches, Problem, Result
from ssl_ppl.inference.sampling.kernels import require_kernel
from ssl_ppl.storage.files import PathLike

#: A fit keeps a sample of up to this many training rows, and starts its search on them.
SAMPLE_ROWS = 16_384


class Inferred(NamedTuple):
    """All that a fit found, from which `Posterior` predicts."""

    method: str
    result: Result
    prepared: PreparedModel
    sample: Dataset  #: a bounded sample of the training rows, encoded
    positions: Indices  #: where the rows of that sample lie among the training rows
    program: Program


def infer(
    model: ModelLike | PreparedModel,
    dataset: Dataset,
    method: MethodLike = "auto",
    *,
    init: Values | Result | None = None,
    progress: bool | None = None,
    exact_evidence: bool = True,
    checks_pool: bool = False,
    whole: Dataset | None = None,
    devices: Sequence[jax.Device] = (),
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 30.0,
    **options: Any,
) -> Inferred:
    """Fit a model to the rows by the back end `method`, which takes the `options`.

    Args:
        model: a program. To add a batch of rows to a fit, it is that fit's prepared model, and
            `init` is its result. The priors and the statistics of the earlier rows then carry over.
        checks_pool: whether to add a concern if a mixture's pool has outvoted its labels.
        whole: this process's part of the table, if `dataset` is only a sample of it.
    """
    require_method(method, options)
    began, (dataset, latent) = time.perf_counter(), split_pool(dataset, options.get("pool_split"))
    prepared, problem, positions = pose(model, dataset, whole, devices)
    program, rows, is_later_batch = problem.program, problem.sample_rows, prepared is model
    fitting = prepared.bound if is_later_batch else prepared
    with full_precision():
        method, options = _with_defaults(fitting.model, program, dataset, method, options)
        starts = _starts(init, program, fitting, dataset.rng())
        settings = program.fingerprint, method, dataset.seed, sorted(options.items())
        saved = Checkpoint(checkpoint, checkpoint_every, settings, (problem.data, starts), devices)
        problem = replace(
            problem,
            sample_rows=rows if latent is None else fitting.encode(latent),
            init=starts,
            progress=progress,
            exact_evidence=exact_evidence,
            checkpoint=saved,
        )
        if is_later_batch and isinstance(init, Result):
            problem = replace(problem, earlier=EarlierBatches(starts[0], init.statistics or []))

        back_end = partial(back_end_of(method), **options)
        try:
            with one_blas_thread:
                result = with_estimates(problem, back_end, finds_mode=method in ("em", "map"))
        except NotFiniteError as error:
            raise report(faults) if (faults := numerical_faults(problem)) else error from None
        saved.discard()
        if checks_pool:
            result = replace(result, concerns=result.concerns + outvoted(problem, result))
        program = prepared.bound.trace(rows)  # Predictions use the model as it is at this moment.
    result = replace(
        result, seconds=time.perf_counter() - began, has_earlier_batches=is_later_batch
    )
    copy = replace(rows, X=rows.X.copy(), weight=np.array(rows.weight))
    return Inferred(name_of(method), result, prepared, copy, positions, program)


def pose(
    model: ModelLike | PreparedModel,
    dataset: Dataset,
    whole: Dataset | None = None,
    devices: Sequence[jax.Device] = (),
) -> tuple[PreparedModel, Problem, Indices]:
    """Prepare the model, check it and place its rows. Also say where the problem's sample lies."""
    dataset, kept = dataset.without_weightless()
    wants_float64 = jax.enable_x64.value  # This is the user's setting, before ours hides it.
    with full_precision():
        prepared, program, encoded, needed = _prepare(model, dataset)
        fitting = prepared.bound if prepared is model else prepared
        rows, positions = encoded.sample(SAMPLE_ROWS)
        data, sample = place(fitting, program, encoded, rows, wants_float64, whole, devices)
        require_sound(program, fitting, dataset)
    for selection in (needed, kept):  # Undo each selection, to number the rows as the table does.
        positions = positions if selection is None else selection[positions]
    return prepared, Problem(program, data, sample, rows, dataset.rng()), positions


def require_method(method: MethodLike, options: Mapping[str, object]) -> None:
    """Refuse an unknown back end, or an option that it does not take."""
    if method == "auto":
        return
    if callable(method) or isinstance(method, MCMCKernel):
        require_kernel(method)
    elif not isinstance(method, str) or method not in BACK_ENDS:
        raise ValueError(
            f"method must be 'auto', one of {list(BACK_ENDS)} or a NumPyro kernel, not {method!r}."
        )
    known = options_of(method)
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"method={name_of(method)!r} has no option {unknown[0]!r}. It takes {known}."
        )


def _prepare(model: ModelLike | PreparedModel, dataset: Dataset) -> Preparation:
    if not isinstance(model, PreparedModel):
        return prepare(model, dataset)
    encoded = model.bound.encode_more(dataset)
    return Preparation(model, model.bound.trace(encoded), encoded, None)


def _with_defaults(
    model: ModelLike,
    program: Program,
    dataset: Dataset,
    method: MethodLike,
    options: dict[str, object],
) -> tuple[MethodLike, dict[str, object]]:
    """Choose the back end that "auto" stands for, and fill in the model's default options."""
    if method == "auto":
        method = "map" if program.mixture is None else "em"
        if dataset.target is not None and program.is_latent_gaussian:  # Laplace is then exact.
            method, options = "laplace", {"num_samples": 100, **options}
    if (inner := inner_model(model)) is not None and isinstance(method, str):
        options = {**inner.options(method), **options}
    require_method(method, options)
    return method, options


def _starts(
    init: Values | Result | None, program: Program, model: PreparedModel, rng: np.random.Generator
) -> list[Values]:
    """Complete the user's starting values with those that the model offers."""
    starts = [] if init is None else _given_starts(init, program)
    if (inner := inner_model(model.model)) is None or not (own := inner.start(model.state, rng)):
        return starts
    own = {name: value for name, value in own.items() if name in program.sites}
    return [{**own, **given} for given in starts or [{}]]


def _given_starts(init: Values | Result, program: Program) -> list[Values]:
    """Read `init`: values by site name, or an earlier fit, whose chains each give a start."""
    if not isinstance(init, Result):
        if unknown := [name for name in init if name not in program.sites]:
            raise ValueError(f"init names {unknown}, but the sites are {list(program.sites)}.")
        return [{name: _in_shape(program, name, value) for name, value in init.items()}]
    # With other labels, a mixture may have more components, or give them other columns.
    shapes = {name: draws.shape[2:] for name, draws in init.draws.items()}
    shared = [name for name, site in program.sites.items() if shapes.get(name) == site.shape]
    if not shared and program.mixture is not None and shapes.keys() == program.sites.keys():
        return []
    if not shared:
        raise ValueError(f"init has the sites and shapes {shapes}, none of which this model has.")
    chains = range(len(init.draws[shared[0]]))
    return [{n: np.asarray(init.draws[n][chain, -1], float) for n in shared} for chain in chains]


def _in_shape(program: Program, name: str, value: ArrayLike) -> Floats:
    shape = program.sites[name].shape
    if np.shape(value) not in (shape, ()):
        raise ValueError(f"Site '{name}' has shape {shape}, but init gives {np.shape(value)}.")
    return np.broadcast_to(value, shape).astype(float)
