"""`Posterior` is the fit of one model, whichever back end made it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from ssl_ppl.core.arrays import Extras, Floats, HostArray, Indices, LabelsLike, TableLike
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.model import Accepts, PreparedModel, inner_model
from ssl_ppl.core.programs import prediction
from ssl_ppl.core.programs.prediction import Prediction
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.validation import read_seed
from ssl_ppl.core.runtime.memory import require_memory
from ssl_ppl.core.runtime.numerics import floor_power_of_two, full_precision, on_cpu
from ssl_ppl.core.runtime.threads import interruptible, one_blas_thread
from ssl_ppl.fitting.export import Export
from ssl_ppl.fitting.predictor import Predictor
from ssl_ppl.fitting.simulating import Simulation, from_prior, simulate
from ssl_ppl.inference.em.e_step import keeps_statistics
from ssl_ppl.inference.em.earlier import expansion
from ssl_ppl.inference.gaussian.mixture_evidence import mixture_evidence
from ssl_ppl.inference.placement import place
from ssl_ppl.inference.problem import FEW_ROWS, Problem, Result
from ssl_ppl.inference.relabelling import Relabelling
from ssl_ppl.inference.run import Inferred, infer
from ssl_ppl.storage.forms import saved, transient

if TYPE_CHECKING:
    from xarray import DataTree

T = TypeVar("T")

_BLOCK_CELLS = 2**22  # Wide rows come in shorter blocks, of about this many numbers.


@saved("posterior", settings=())
@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Predictor):
    """Draws of a model's parameters, and predictions averaged over them."""

    method: str
    _result: Result
    _prepared: PreparedModel
    _positions: Indices  #: where the rows of `_sample` lie among the training rows
    _program: Program = transient()

    @classmethod
    def of(cls, found: Inferred, dataset: Dataset) -> Self:
        """Wrap what `infer` found on these training rows."""
        method, result, prepared, sample, positions, program = found
        schema = dataset[np.zeros(0, int)]
        return cls(method, result, prepared, positions, program, _schema=schema, _sample=sample)

    def __post_init__(self) -> None:
        if self._program is None:  # A trace is neither saved nor pickled, so it is made again.
            with full_precision():
                vars(self)["_program"] = self._prepared.bound.trace(self._sample)

    @property
    def model(self) -> ModelLike:
        return self._prepared.model

    @property
    def draws(self) -> dict[str, HostArray]:
        """Each site's draws as `[chain, draw, ...]`. A point estimate is one chain of one draw."""
        return self._result.draws

    @property
    def concerns(self) -> tuple[str, ...]:
        return self._result.concerns

    @property
    def history(self) -> Floats:
        """The objective at each step: the log posterior for EM and MAP, the ELBO for SVI."""
        return self._result.history

    @property
    def sample_stats(self) -> dict[str, HostArray]:
        """The sampler's statistics under ArviZ's names, each `[chain, draw]`."""
        return self._result.sample_stats

    @cached_property
    def evidence(self) -> float | None:
        """`log p(labels | all inputs)`, or None where it is unknown. A mixture's takes some time.

        docs/writing-models.md says how it is worked out, and which programs have none.
        """
        if self._program.mixture is None or self._result.has_earlier_batches:
            return self._result.evidence
        draws = self._flat_draws()
        picked = np.unique(np.linspace(0, np.prod(self._result.shape) - 1, 4).astype(int))
        starts = [{name: x[index] for name, x in draws.items()} for index in picked]
        return self._on_training_rows(mixture_evidence, starts)

    @property
    def class_proportions(self) -> Floats:
        is_shared = self._program.mixture is not None and not self._program.has_row_terms
        if is_shared and not np.any(self._shift):
            return self._at_each_draw("class_proportions", self._sample).mean((0, 1))
        return super().class_proportions

    def log_likelihood(
        self, X: "TableLike | None" = None, y: LabelsLike = None, *, extras: Extras = None
    ) -> Floats:
        """Give `log p(label | row, draw)` of the labelled rows, as `[chain, draw, row]`.

        Without arguments, it evaluates the labelled training rows.
        """
        rows, _ = self._labelled(X, y, extras)
        return self._at_each_draw("label_log_probs", rows)[..., : len(rows)]

    def responsibilities(self, X: TableLike, *, extras: Extras = None) -> Floats:
        """Give a mixture's `P(component | row)`, averaged over the draws, as `[row, component]`.

        Where draws have swapped components, they are first numbered as in the first draw.
        """
        self._require_mixture("responsibilities")
        draws = self._flat_draws()
        if self._result.shape != (1, 1) and self._relabelling is not None:
            draws = self._relabelling.aligned(draws)
        return self._for_rows(prediction.mean_responsibilities, self._read(X, extras=extras), draws)

    def log_density(self, X: TableLike, *, extras: Extras = None) -> Floats:
        """Give the log of each row's `p(x)` under a mixture, averaged over the draws."""
        self._require_mixture("log_density")
        return self._log_density(self._read(X, extras=extras))

    def deterministic(self, X: TableLike, *, extras: Extras = None) -> dict[str, HostArray]:
        """Give each deterministic site that has an entry a row, as `[draw, row, ...]`.

        The chains follow one another. Sites that do not depend on the rows are among the `draws`.
        """
        rows, draws = self._read(X, extras=extras), self._flat_draws()
        with full_precision():
            axes, numbers = prediction.row_axes(self._program, draws, self._pack(self._sample[:1]))
        require_memory(2 * numbers * len(rows), f"{len(rows):,} rows at every draw", "Use thin(n).")
        found = self._for_rows(partial(prediction.row_sites, axes), rows, draws)
        return {name: x.swapaxes(0, 1) for name, x in found.items()}

    def posterior_predictive(
        self,
        X: "TableLike | None" = None,
        *,
        num_draws: int = 100,
        seed: int = 0,
        extras: Extras = None,
    ) -> Simulation:
        """Simulate data sets of the size of `X`, by default of up to 1,000 training rows.

        A mixture draws new rows and their labels; a diagnostic model draws labels for `X`.
        """
        draws = self._flat_draws()
        total = len(next(iter(draws.values())))
        chosen = np.random.default_rng(seed).permutation(total)[np.arange(num_draws) % total]
        return self._simulate({n: x[chosen] for n, x in draws.items()}, X, num_draws, seed, extras)

    def prior_predictive(
        self,
        X: "TableLike | None" = None,
        *,
        num_draws: int = 100,
        seed: int = 0,
        extras: Extras = None,
    ) -> Simulation:
        """Simulate as `posterior_predictive` does, with parameters drawn from the prior."""
        return self._simulate(None, X, num_draws, seed, extras)

    def partial_fit(
        self,
        X: TableLike,
        y: LabelsLike = None,
        *,
        sample_weight: ArrayLike | None = None,
        unlabeled: object = "auto",
        extras: Extras = None,
        seed: int | None = None,
        **options: Any,
    ) -> "Posterior":
        """Return a fit by EM to these rows and the earlier ones, without visiting those again.

        The earlier rows keep the responsibilities that they had. `options` are EM's, and the
        seed is by default that of the first fit.
        """
        so_far, mixture = self._result, self._program.mixture
        if self.method == "em" and mixture and not (so_far.statistics or keeps_statistics(mixture)):
            mode = {name: x[0] for name, x in self._flat_draws().items()}
            so_far = replace(
                so_far,
                statistics=self._on_training_rows(partial(expansion, values=mode, before=[])),
            )
        if so_far.statistics is None:
            raise ValueError("partial_fit needs a mixture that was fitted by EM.")
        batch = self._read(X, y, extras, sample_weight=sample_weight, unlabeled=unlabeled)[:]
        batch = replace(batch, encoding=self.columns, columns=self._schema.columns)
        batch = batch if seed is None else replace(batch, seed=read_seed(seed))
        found = interruptible(infer)(self._prepared, batch, "em", init=so_far, **options)
        return replace(Posterior.of(found, batch), _device=self._device)

    def thin(self, num_draws: int) -> Self:
        """Keep at most `num_draws` evenly spaced draws a chain, for faster prediction."""
        return replace(self, _result=self._result.thinned(num_draws))

    def to_arviz(
        self,
        X: "TableLike | None" = None,
        y: LabelsLike = None,
        *,
        groups: str | Sequence[str] = (),
        of: Literal["labels", "inputs"] = "labels",
        seed: int = 0,
        extras: Extras = None,
    ) -> "DataTree":
        """Export the draws and the log likelihood of some rows as an xarray DataTree for ArviZ.

        Args:
            X, y: the rows; by default those of the fit.
            groups: any of "prior", "prior_predictive", "posterior_predictive" and "log_prior" to
                add, or "all". With any, the observed labels are class numbers.
            of: what counts as observed: the "labels" given their rows, or a mixture's "inputs".
            seed: that of the simulations.
        """
        if of not in ("labels", "inputs"):
            raise ValueError(f"of must be 'labels' or 'inputs', not {of!r}.")
        if of == "labels":
            rows, positions = self._labelled(X, y, extras)
        else:
            self._require_mixture("of='inputs'")
            rows = self._sample if X is None else self._encode(self._read(X, y, extras)[:])
            positions = self._positions if X is None else np.arange(len(rows))
        export = Export(self._program, self._result, self._sample, self._pack, seed)
        return export.tree(self.method, rows, positions, of == "inputs", groups)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        chains, draws = self._result.shape
        model = inner_model(self.model) or self.model
        name = getattr(model, "__name__", type(model).__name__)
        classes = f"classes={self.classes.tolist()}, " if len(self.classes) else ""
        return (
            f"Posterior({name}, method={self.method!r}, chains={chains}, draws={draws}, "
            f"{classes}converged={self.converged})"
        )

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
        self, X: "TableLike | None", y: LabelsLike, extras: Extras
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
        with full_precision():
            return Relabelling.find(
                self._program, self._pack(self._sample.sample(FEW_ROWS)[0]), first
            )

    @interruptible
    def _on_training_rows(self, work: Callable[[Problem], T], init: Sequence[Values] = ()) -> T:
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
                parts.append(
                    jax.tree.map(itemgetter(np.arange(len(block))[new]), jax.device_get(found))
                )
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

    def _simulate(
        self, draws: Values | None, X: "TableLike | None", num_draws: int, seed: int, extras: Extras
    ) -> Simulation:
        if X is None:
            rows, _ = self._sample.sample(1000)
        else:
            rows = self._encode(self._read(X, extras=extras)[:])
        data = self._pack(rows)
        draws = draws or from_prior(self._program, data, self._flat_draws(), num_draws, seed)
        cells, codes, draws = simulate(self._program, data, len(rows), draws, seed)
        cells = None if cells is None else self._prepared.bound.decode(cells)
        return Simulation(cells, self.classes[codes] if rows.target is None else codes, draws)
