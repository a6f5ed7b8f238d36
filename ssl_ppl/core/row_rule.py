"""Verify that a program treats each row by itself.

Rows are padded, and they come in other batches at prediction than in the fit. So a program whose
answer for one row depends on the others would give wrong answers without a sign of it.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Indices
from ssl_ppl.core.contract.observations import MixtureObservation, TargetObservation
from ssl_ppl.core.model import PreparedModel
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_anywhere, run_free
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset

_MANY, _TESTED = 64, 3  # rows in the batch, and how many of them are also tried alone


def require_sound(program: Program, prepared: PreparedModel, dataset: Dataset) -> None:
    """Refuse a program that has a fault, or whose own code lets rows affect each other."""
    if program.faults:
        raise ValueError(program.faults[0])
    if program.traced_with is not None:
        _require_rowwise(program, prepared, dataset)


def _require_rowwise(program: Program, prepared: PreparedModel, dataset: Dataset) -> None:
    """Refuse a program that gives a row another answer by itself than among many."""
    many = dataset[_trial_rows(dataset)]
    batch, rng = prepared.pack(prepared.encode(many), tiled=True), dataset.rng()
    totals = []
    for row in np.linspace(len(many) - 1, 0, _TESTED).astype(int):
        free = {name: rng.normal(0, 0.5, site.free_shape) for name, site in program.sites.items()}
        single = batch.like(prepared.encode(many[row : row + 1]), 3 * batch.num_rows // 2)
        answers = jax.device_get(_answers(program, free, batch, single))
        (among, parameters, total), (alone, again, _) = answers
        among, alone = np.append(among[..., row], parameters), np.append(alone[..., 0], again)
        totals.extend(total[: len(many)])
        if not np.allclose(among, alone, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise ValueError(
                "A row's prediction depends on the other rows of its batch, or on its place there. "
                "Treat each row by itself, and take column means and scales from data.summary."
            )
    if totals and np.ptp(totals) > 1e-4:
        raise ValueError(
            "The weights of a mixture must sum to one, and so must each row of its table. Give "
            "them a Dirichlet prior, or pass them through a softmax."
        )


def _trial_rows(dataset: Dataset) -> Indices:
    """Sample rows, ending in one with missing cells, which a program may fill from the others."""
    rows = dataset.sample(_MANY)[1]
    if not dataset.has_missing:
        return rows
    return np.append(rows, np.isnan(dataset.X.min(1)).argmax())


@partial(jax.jit, static_argnums=0)
def _answers(program: Program, free: Values, *batches: Data) -> list[tuple[Array, Array, Array]]:
    """Run the program on each batch, and give its rows' answers on the last axis.

    A mixture also gives its shared parameters, which no row may affect, and its total weights.
    """
    program.require_unchanged()

    def answer(data: Data) -> tuple[Array, Array, Array]:
        _require_same_sites(program, data)
        observation, none = run_free(program.model, data, free, {})[0].observation, jnp.zeros(0)
        own = [] if observation.log_label is None else [observation.log_label.T]
        if isinstance(observation, MixtureObservation):
            terms, table = observation.row_terms, observation.population.table
            answers = jnp.zeros((0, data.num_rows)) if terms is None else terms.log_joint
            shared = jax.tree.leaves(observation.with_terms(None).mixture)
            weights = (observation.given or observation.population).weights
            totals = jnp.atleast_2d(weights if table is None else weights @ table).sum(1)
            return jnp.vstack([answers, *own]), jnp.hstack([x.ravel() for x in shared]), totals
        if isinstance(observation, TargetObservation):
            return observation.moments(), none, none
        if program.is_diagnostic:
            return jnp.vstack([observation.class_log_probs(), *own]), none, none
        return observation.input_log_probs(), none, none

    return [answer(data) for data in batches]


def _require_same_sites(program: Program, data: Data) -> None:
    then = {name: site.shape for name, site in program.sites.items()}
    now = {name: x.shape for name, x in run_anywhere(program.model, data).values.items()}
    if changed := sorted({name for name, _ in then.items() ^ now.items()}):
        raise ValueError(
            f"The sites {changed} have one value a row, so new rows cannot be predicted. Sum such "
            "a variable out, or make it a function of the row."
        )
