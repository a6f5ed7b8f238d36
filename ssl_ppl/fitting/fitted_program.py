"""`FittedProgram` runs a program on any rows at the draws of a fit. `Posterior` is built on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from ssl_ppl.core.arrays import Extras, Floats, HostArray, Indices, LabelsLike, TableLike
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.model import Accepts, PreparedModel
from ssl_ppl.core.programs import prediction
from ssl_ppl.core.programs.prediction import Prediction
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import floor_power_of_two, full_precision, on_cpu
from ssl_ppl.core.runtime.threads import interruptible, one_blas_thread
from ssl_ppl.fitting.predictor import Predictor
from ssl_ppl.inference.placement import place
from ssl_ppl.inference.problem import FEW_ROWS, Problem, Result
from ssl_ppl.inference.relabelling import Relabelling
from ssl_ppl.storage.forms import transient

_BLOCK_CELLS = 2**22  # Wide rows come in shorter blocks, of about this many numbers.


@dataclass(frozen=True, eq=False, repr=False)
class FittedProgram(Predictor):
    """A prepared model with its draws."""

    method: str
    _result: Result
    _prepared: PreparedModel
    _positions: Indices  #: where the rows of `_sample` lie among the training rows
    _program: Program = transient()

    def __post_init__(self) -> None:
        if self._program is None:  # A trace is neither saved nor pickled, so it is made again.
            with full_precision():
                vars(self)["_program"] = self._prepared.bound.trace(self._sample)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def model(self) -> ModelLike:
        return self._prepared.model

    @property
    def _accepts(self) -> Accepts:
        return Accepts.of(self.model)

    def _site_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: site.shape for name, site in self._program.sites.items()}

    def _trial_outputs(self) -> list[ArrayLike]:
        """Compute a few outputs, by which `load` tells whether the user's own code has changed."""
        rows = self._sample[:: 1 + len(self._sample) // 64]
        p, _ = self._predict_encoded(rows)
        encoded = dense(self._prepared.bound.encode(self._schema.row_of_ones()).X)
        return [np.asarray(p), np.asarray(encoded)]

    def _renumbered(self, positions: Indices, num_rows: int) -> Self:
        """Return a copy that knows its training rows as these `positions` in a larger table."""
        return replace(self, _positions=positions[self._positions])

    def _encode(self, rows: Dataset) -> Dataset:
        """Turn rows into what the program sees, and refuse any that it cannot take."""
        self._program.validate(encoded := self._prepared.bound.encode(rows))
        return encoded

    def _pack(self, encoded: Dataset) -> Data:
        with full_precision():
            data = self._prepared.pack(encoded, tiled=not self._program.is_diagnostic)
        # In float64 a shared centre is accurate, and no finite row overflows.
        return replace(data, own_centres=False)

    def _labelled(
        self, X: TableLike | None, y: LabelsLike, extras: Extras
    ) -> tuple[Dataset, Indices]:
        """Encode the labelled rows of `X`, or of the training table, and give their positions."""
        if (X is None) != (y is None):
            raise ValueError("Give both X and y, or neither.")
        if X is None:
            labelled = np.flatnonzero(self._sample.y >= 0)
            return self._sample[labelled], self._positions[labelled]
        rows = self._read(X, y, extras)
        labelled = np.flatnonzero(rows.y >= 0)
        return self._encode(rows[labelled]), labelled

    def _flat_draws(self) -> dict[str, HostArray]:
        return self._result.flat(self._program)

    @cached_property
    def _relabelling(self) -> Relabelling | None:
        """How to renumber the components, if some can swap without changing a prediction."""
        if self._program.mixture is None or self._program.mixture.table is None:
            return None
        first = {name: x[0] for name, x in self._flat_draws().items()}
        few, _ = self._sample.sample(FEW_ROWS)
        with full_precision():
            return Relabelling.find(self._program, self._pack(few), first)

    @interruptible
    def _on_training_rows[T](self, work: Callable[[Problem], T], init: Sequence[Values] = ()) -> T:
        """Pose the problem again, on the sample of the rows that the fit keeps."""
        program, rows = self._program, self._sample
        with jax.default_device(self._device), full_precision(), one_blas_thread:
            program.require_unchanged()
            data, sample = place(self._prepared.bound, program, rows, rows, False, None, ())
            return work(Problem(program, data, sample, rows, rows.rng(), init, progress=False))

    def _require_mixture(self, what: str) -> None:
        if self._program.mixture is None:
            raise ValueError(
                f"{what} needs a model of the rows, one that ends in observe_mixture or "
                "observe_joint. This one models only the labels."
            )

    def _log_density(self, rows: Dataset) -> Floats:
        return self._for_rows(prediction.log_mean_density, rows, self._flat_draws())

    def _for_rows(
        self, function: Callable[[Program, Values, Data], Any], rows: Dataset, draws: Values
    ) -> Any:
        """Call `function` on each block of rows, and join the arrays that it gives, rows first."""
        parts = []
        with jax.default_device(jax.default_device.value or self._device), full_precision():
            for block, new in rows.blocks(self._most_rows):
                found = function(self._program, draws, self._pack(self._encode(block)))
                unseen = itemgetter(np.arange(len(block))[new])
                parts.append(jax.tree.map(unseen, jax.device_get(found)))
        return jax.tree.map(lambda *blocks: np.concatenate(blocks), *parts)

    def _at_each_draw(self, question: str, encoded: Dataset) -> Floats:
        """Call the observation site's method `question` at each draw: `[chain, draw, answer]`."""
        if not len(encoded):
            raise ValueError("There are no labelled rows to evaluate.")
        with full_precision():
            answers = prediction.at_each_draw(
                self._program, question, self._flat_draws(), self._pack(encoded)
            )
            return np.asarray(answers).reshape(*self._result.shape, -1)

    @property
    def _most_rows(self) -> int:
        columns = 0 if self._schema.is_sparse else self._schema.num_features
        cells = max(columns, self._sample.X.size // len(self._sample), 4 * len(self.classes))
        return max(floor_power_of_two(_BLOCK_CELLS / cells), 256) * (1 if on_cpu() else 16)

    def _predict_block(self, block: Dataset) -> Prediction:
        return self._predict_encoded(self._encode(block))

    def _predict_encoded(self, encoded: Dataset, draws: Values | None = None) -> Prediction:
        """Predict from some of the `draws`, or by default from them all."""
        with full_precision():
            data = self._pack(encoded)
            found = prediction.average(self._program, draws or self._flat_draws(), data)
            return Prediction(*map(encoded.unpadded, found)).adjusted(shift=self._shift)

    def _on_sample(self) -> Floats:
        return self._predict_encoded(self._sample).p
