"""`Posterior` is the fit of one model, whichever back end made it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from ssl_ppl.core.arrays import Extras, Floats, HostArray, Indices, LabelsLike, TableLike
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.model import Accepts, PreparedModel, inner_model
from ssl_ppl.core.programs import prediction, simulation
from ssl_ppl.core.programs.prediction import Prediction
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.validation import read_seed
from ssl_ppl.core.runtime.numerics import floor_power_of_two, full_precision, on_cpu
from ssl_ppl.core.runtime.threads import interruptible
from ssl_ppl.fitting.export import to_data_tree
from ssl_ppl.fitting.predictor import Predictor
from ssl_ppl.inference import Result
from ssl_ppl.inference.run import Inferred, infer
from ssl_ppl.storage.forms import saved, transient

if TYPE_CHECKING:
    from xarray import DataTree

_BLOCK_CELLS = 2**22  # Wide rows come in shorter blocks, of about this many numbers.


class Simulation(NamedTuple):
    """Simulated data sets, and the parameters from which each was drawn."""

    X: Floats | None  #: [draw, row, column]; None from a model that has no density over rows
    y: HostArray  #: [draw, row]
    parameters: dict[str, HostArray]  #: {site: [draw, ...]}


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

    @property
    def evidence(self) -> float | None:
        """`log p(labels | all inputs)` of a diagnostic program, by Laplace's method.

        It is None for a mixture, and for a program with a penalty on the pool or an improper prior.
        """
        return self._result.evidence

    @property
    def class_proportions(self) -> Floats:
        if self._program.mixture is not None and not np.any(self._shift):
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
        if self._result.statistics is None:
            raise ValueError(
                "partial_fit needs a mixture that was fitted by EM, and whose components have "
                "sufficient statistics. Student t and factor components have none."
            )
        batch = self._read(X, y, extras, sample_weight=sample_weight, unlabeled=unlabeled)[:]
        batch = replace(batch, encoding=self.columns, columns=self._schema.columns)
        batch = batch if seed is None else replace(batch, seed=read_seed(seed))
        found = interruptible(infer)(self._prepared, batch, "em", init=self._result, **options)
        return replace(Posterior.of(found, batch), _device=self._device)

    def thin(self, num_draws: int) -> Self:
        """Keep at most `num_draws` evenly spaced draws a chain, for faster prediction."""
        return replace(self, _result=self._result.thinned(num_draws))

    def to_arviz(
        self, X: "TableLike | None" = None, y: LabelsLike = None, *, extras: Extras = None
    ) -> "DataTree":
        """Export the draws and the `log_likelihood` as an xarray DataTree for ArviZ."""
        rows, positions = self._labelled(X, y, extras)
        pointwise = self.log_likelihood(X, y, extras=extras) if len(rows) else None
        return to_data_tree(self._program, self._result, self.method, rows, positions, pointwise)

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
        """Turn rows into what the program sees, and refuse any that a mixture cannot have."""
        encoded = self._prepared.bound.encode(rows)
        if self._program.mixture is not None:
            self._program.mixture.family.validate(encoded.X)
        return encoded

    def _pack(self, encoded: Dataset) -> Data:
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
        with full_precision():
            data, keys = self._pack(rows), jax.random.split(jax.random.key(seed), (2, num_draws))
            if draws is None:
                draws = simulation.prior_draws(self._program, keys[0], data)
            simulated = simulation.replicate(self._program, keys[1], draws, data)
            cells, codes = jax.tree.map(lambda x: np.asarray(x)[:, : len(rows)], simulated)
        cells = None if cells is None else self._prepared.bound.decode(cells)
        labels = self.classes[codes] if rows.target is None else codes
        return Simulation(cells, labels, jax.device_get(draws))
