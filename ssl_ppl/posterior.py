"""`Posterior`: what every back end returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import random
from numpy.typing import NDArray

from ssl_ppl.core import prediction, simulation
from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.model import Encoder, ModelLike, inner_model
from ssl_ppl.core.numerics import floor_power_of_two, full_precision, on_cpu
from ssl_ppl.core.program import Program
from ssl_ppl.core.threads import in_threads, num_cores, one_blas_thread
from ssl_ppl.inference import Result
from ssl_ppl.predictor import Extras, Predictor, adjusted, equal_parts


class Simulation(NamedTuple):
    X: Floats | None  #: [draw, row, column]; None from a model that has no density over rows
    y: NDArray[Any]  #: [draw, row]
    parameters: dict[str, NDArray[Any]]  #: {site: [draw, ...]}


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Predictor):
    """Draws of a model's parameters, and predictions averaged over them."""

    method: str
    _result: Result
    _program: Program
    _encoder: Encoder
    _schema: Dataset  #: the training table without its rows
    _sample: Dataset  #: a bounded sample of the training rows, encoded
    _positions: Indices  #: of that sample among the training rows
    _shift: Any = 0.0  #: added to the log probability of each class

    @property
    def model(self) -> ModelLike:
        return self._encoder.model

    @property
    def draws(self) -> dict[str, NDArray[Any]]:
        """`{site: array[chain, draw, ...]}`. A point estimate is one chain of one draw."""
        return self._result.draws

    @property
    def concerns(self) -> tuple[str, ...]:
        """Why the fit should not be trusted, in words; empty if it converged."""
        return self._result.concerns

    @property
    def history(self) -> Floats:
        """The objective at each step: the log posterior for EM and MAP, the ELBO for SVI."""
        return self._result.history

    @property
    def sample_stats(self) -> dict[str, NDArray[Any]]:
        """The sampler's statistics under ArviZ's names, each `[chain, draw]`."""
        return self._result.sample_stats

    @property
    def evidence(self) -> float | None:
        """`log p(labels | all inputs)` of a diagnostic program, by Laplace's method.

        None for a mixture, and for a program with a penalty on the pool or an improper prior.
        """
        return self._result.evidence

    @property
    def class_proportions(self) -> Floats:
        """The share of each class in the population, in the order of `classes`."""
        if self._program.mixture is not None and not np.any(self._shift):
            return self._at_each_draw("class_proportions", self._sample).mean((0, 1))
        return super().class_proportions

    def log_likelihood(self, X: Any = None, y: Any = None, *, extras: Extras = None) -> Floats:
        """`log p(label | row, draw)` of the labelled rows, as `[chain, draw, row]`.

        Without arguments, those of the training rows.
        """
        rows, _ = self._labelled(X, y, extras)
        return self._at_each_draw("label_log_probs", rows)[..., : len(rows)]

    def posterior_predictive(
        self, X: Any = None, *, num_draws: int = 100, seed: int = 0, extras: Extras = None
    ) -> Simulation:
        """Simulated data sets of the size of `X`, by default of up to 1,000 training rows.

        A mixture draws new rows and their labels; a diagnostic model draws labels for `X`.
        """
        draws = self._flat_draws()
        total = len(next(iter(draws.values())))
        chosen = np.random.default_rng(seed).permutation(total)[np.arange(num_draws) % total]
        return self._simulate({n: x[chosen] for n, x in draws.items()}, X, num_draws, seed, extras)

    def prior_predictive(
        self, X: Any = None, *, num_draws: int = 100, seed: int = 0, extras: Extras = None
    ) -> Simulation:
        """As `posterior_predictive`, with parameters drawn from the prior."""
        return self._simulate(None, X, num_draws, seed, extras)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        unlabeled: Any = "auto",
        extras: Extras = None,
        **options: Any,
    ) -> "Posterior":
        """A new fit by EM to all the rows so far and these, without visiting the earlier ones.

        Those keep the responsibilities that they had. `options` are EM's.
        """
        from ssl_ppl.fitting import fit_more

        batch = self._read(X, y, extras, sample_weight=sample_weight, unlabeled=unlabeled)
        return fit_more(self, batch, **options)

    def thin(self, num_draws: int) -> Self:
        """Keep at most `num_draws` evenly spaced draws a chain, for faster prediction."""
        step = -(-next(iter(self.draws.values())).shape[1] // num_draws)
        draws, stats = (
            {n: x[:, ::step] for n, x in d.items()} for d in (self.draws, self.sample_stats)
        )
        return replace(self, _result=replace(self._result, draws=draws, sample_stats=stats))

    def to_arviz(self, X: Any = None, y: Any = None, *, extras: Extras = None) -> Any:
        """An xarray DataTree for ArviZ, whose log likelihood is that of `log_likelihood`."""
        from ssl_ppl.export import to_data_tree

        rows, positions = self._labelled(X, y, extras)
        pointwise = self.log_likelihood(X, y, extras=extras) if len(rows) else None
        return to_data_tree(self._program, self._result, self.method, rows, positions, pointwise)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_program"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with full_precision():  # A program can hold traces, which do not pickle.
            vars(self)["_program"] = Program.of(self._encoder.bound.model, self._pack(self._sample))

    def __repr__(self) -> str:
        chains, draws = next(iter(self.draws.values())).shape[:2]
        model = inner_model(self.model) or self.model
        name = getattr(model, "__name__", type(model).__name__)
        classes = f"classes={self.classes.tolist()}, " if len(self.classes) else ""
        return (
            f"Posterior({name}, method={self.method!r}, chains={chains}, draws={draws}, "
            f"{classes}converged={self.converged})"
        )

    @property
    def _takes_any_width(self) -> bool:
        return getattr(inner_model(self.model), "takes_any_width", False)

    @property
    def _training_extras(self) -> tuple[str, ...]:
        return getattr(inner_model(self.model), "training_extras", ())

    def _renumbered(self, positions: Indices, num_rows: int) -> Self:
        """The fit was to the rows at `positions` of a table of `num_rows`."""
        return replace(self, _positions=positions[self._positions])

    def _encode(self, rows: Dataset) -> Dataset:
        encoded = self._encoder.bound.encode(rows)
        if self._program.mixture is not None:
            self._program.mixture.family.validate(encoded.X)
        return encoded

    def _pack(self, encoded: Dataset) -> Data:
        # In float64 a shared centre is accurate, and no finite row overflows.
        return replace(self._encoder.pack(encoded, np.float64), careful=False)

    def _labelled(self, X: Any, y: Any, extras: Extras) -> tuple[Dataset, Indices]:
        if (X is None) != (y is None):
            raise ValueError("Give both X and y, or neither.")
        if X is None:
            labelled = np.flatnonzero(self._sample.y >= 0)
            return self._sample[labelled], self._positions[labelled]
        rows = self._read(X, y, extras)
        labelled = np.flatnonzero(rows.y >= 0)
        return self._encode(rows[labelled]), labelled

    def _flat_draws(self) -> dict[str, NDArray[Any]]:
        return {
            n: self.draws[n].reshape(-1, *site.shape) for n, site in self._program.sites.items()
        }

    def _at_each_draw(self, question: str, encoded: Dataset) -> Floats:
        if not len(encoded):
            raise ValueError("There are no labelled rows to evaluate.")
        with full_precision():
            answers = prediction.at_each_draw(
                self._program, question, self._flat_draws(), self._pack(encoded)
            )
            return np.asarray(answers).reshape(*next(iter(self.draws.values())).shape[:2], -1)

    def _averages(self, rows: Dataset) -> Iterator[tuple[Floats, Floats]]:
        """Mean probabilities and entropies, a bounded number of rows at a time."""
        cells = max(self._sample.X.size // len(self._sample), 4 * len(self.classes))
        step = min(max(floor_power_of_two(2**20 / cells), 256), 16_384) * (1 if on_cpu() else 16)
        with full_precision():
            draws = jax.device_put(self._flat_draws())

        def one(item: tuple[slice, slice, Dataset]) -> tuple[Floats, Floats]:
            part, new, block = item
            p, entropy = self._predict_encoded(self._encode(block), draws)
            if np.isnan(p).any():
                raise ValueError(
                    f"There is no prediction for row {part.start + np.isnan(p[:, 0]).argmax()}"
                    ": the program does not handle its missing cells, its numbers are too large, "
                    "or it lies outside the support of every component."
                )
            return p[new], entropy[new]

        parts = ((part, new, rows[part]) for part, new in equal_parts(len(rows), step))
        yield one(next(parts))  # Compiles once, before the threads set out.
        while batch := list(islice(parts, 4 * num_cores())):
            with one_blas_thread:
                done = in_threads(one, batch)
            yield from done

    def _predict_encoded(self, encoded: Dataset, draws: Any) -> tuple[Floats, Floats]:
        with full_precision():
            averages = prediction.average(self._program, draws, self._pack(encoded))
        p, entropy = jax.device_get(averages)
        return adjusted(p[: len(encoded)], entropy[: len(encoded)], shift=self._shift)

    def _on_sample(self) -> Floats:
        return self._predict_encoded(self._sample, self._flat_draws())[0]

    def _simulate(
        self, draws: Any, X: Any, num_draws: int, seed: int, extras: Extras
    ) -> Simulation:
        rows = (
            self._sample.sample(1000)[0]
            if X is None
            else self._encode(self._read(X, extras=extras)[:])
        )
        with full_precision():
            data, keys = self._pack(rows), random.split(random.key(seed), (2, num_draws))
            if draws is None:
                draws = simulation.prior_draws(self._program, keys[0], data)
            simulated = simulation.replicate(self._program, keys[1], draws, data)
            X, codes = jax.tree.map(lambda x: np.asarray(x)[:, : len(rows)], simulated)
        X = None if X is None else self._encoder.bound.decode(X)
        return Simulation(
            X, self.classes[codes] if rows.target is None else codes, jax.device_get(draws)
        )
