"""`check` tells an author in words what is wrong with a program."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from ssl_ppl.core.arrays import LabelsLike, TableLike
from ssl_ppl.core.model import prepare
from ssl_ppl.core.row_rule import require_sound
from ssl_ppl.core.rows.data import ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.fitting.single import ModelChoice, require_classes, resolve
from ssl_ppl.inference import Problem, starts
from ssl_ppl.inference.energy import Energy
from ssl_ppl.tables.datasets import read_dataset


def check(model: ModelChoice, X: TableLike, y: LabelsLike, **data_options: Any) -> None:
    """Run a program on a sample of the rows, and raise a ValueError that says what is wrong.

    It finds wrong shapes, a missing observation site, discrete latent sites, densities and
    gradients that are not finite, and predictions that depend on the other rows of the batch.
    `data_options` are those of `fit` that describe the data, such as `extras` and `task`.
    """
    dataset = read_dataset(X, y, **data_options)
    require_classes(dataset)
    with full_precision():
        try:
            faults = list(_faults(resolve(model), dataset))
        except (TypeError, ValueError, IndexError) as error:
            faults = [_explained(error)]
    if faults:
        raise ValueError("The program has faults:\n" + "\n".join(f"- {f}" for f in faults))


def _explained(error: Exception) -> str:
    """Reword an error from JAX as advice to the program's author."""
    text = str(error).partition("\n")[0]
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return f"It uses NumPy or Python control flow on traced arrays; use jax.numpy. ({text})"
    is_about_shapes = "broadcast" in text or "dot_general" in text
    return f"Shapes do not fit together: {text}" if is_about_shapes else text


def _faults(model: ModelLike, dataset: Dataset) -> Iterator[str]:
    prepared, program, encoded, _ = prepare(model, dataset)
    rows, _ = encoded.sample(512)
    data = prepared.pack(rows, tiled=not program.is_diagnostic)
    if program.mixture is not None:
        program.mixture.family.validate(encoded.X)

    require_sound(program, prepared, dataset)

    problem = Problem(program, data, data, rows, rows.rng())
    values, _ = starts.prior_centre(problem, jitter=0.5)
    energy = Energy.of(program, data, jacobian=True)
    value, gradient = energy.value_and_grad(energy.vector(values))
    if not np.isfinite(value):
        yield "The log density is not finite near the centre of the prior."
    for name, slope in energy.split(gradient).items():
        if not np.isfinite(slope).all():
            yield f"The gradient with respect to site '{name}' is not finite."
