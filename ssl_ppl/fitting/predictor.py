"""What a posterior and an ensemble of posteriors both offer: predictions for new rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from ssl_ppl.core.arrays import (
    Extras,
    Floats,
    HostArray,
    LabelsLike,
    SharesLike,
    TableLike,
)
from ssl_ppl.core.labels.shares import matching_shift, read_proportions
from ssl_ppl.core.model import Accepts
from ssl_ppl.core.programs.prediction import Prediction
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.threads import in_threads, num_cores, one_blas_thread
from ssl_ppl.storage.files import PathLike
from ssl_ppl.storage.forms import transient
from ssl_ppl.storage.saving import save
from ssl_ppl.tables.alignment import aligned_options, split_labels
from ssl_ppl.tables.datasets import new_features

if TYPE_CHECKING:
    from ssl_ppl.tables.columns.encoding import Columns


class Uncertainty(NamedTuple):
    """Each row's predictive entropy in nats, or a real target's variance, with its two parts."""

    total: Floats
    aleatoric: Floats  #: noise: the classes overlap here, whatever the parameters
    epistemic: Floats  #: lack of knowledge: the draws, or the members, disagree


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predictor(ABC):
    """Predicts for new rows. A subclass says how, for one block of them."""

    _schema: Dataset  #: the training table without its rows
    _sample: Dataset  #: a bounded sample of the training rows; a posterior keeps them encoded
    _shift: Floats | float = 0.0  #: added to the log probability of each class
    _device: jax.Device | None = transient()  #: the one that was chosen for the fit, if any

    @property
    def classes(self) -> HostArray:
        return self._schema.classes

    @property
    def columns(self) -> "Columns | None":
        """How each column of the training frame was typed; None if the fit was to an array."""
        return self._schema.encoding

    @property
    @abstractmethod
    def concerns(self) -> tuple[str, ...]:
        """The reasons to distrust the fit, in words. There are none if it converged."""

    @property
    def converged(self) -> bool:
        return not self.concerns

    @property
    def class_proportions(self) -> Floats:
        """The share of each class in the population, in the order of `classes`."""
        return np.average(self._on_sample(), 0, self._sample.weight)

    def with_class_proportions(self, proportions: SharesLike) -> Self:
        """The same fit, with its predictions shifted to have these shares on the pool."""
        target = read_proportions(proportions, self.classes)
        change = matching_shift(self._on_sample(), self._sample.weight, target)
        return replace(self, _shift=self._shift + change)

    def predict_proba(self, X: TableLike, *, extras: Extras = None) -> Floats:
        """`P(class | row)`, averaged over the draws, with columns in the order of `classes`."""
        return self._average(self._read(X, extras=extras))[0]

    def predict_proba_blocks(self, X: TableLike, *, extras: Extras = None) -> Iterator[Floats]:
        """Yield the probabilities a block of rows at a time, if they do not all fit in memory."""
        return (p for p, _ in self._averages(self._read(X, extras=extras)))

    def predict(
        self, X: TableLike, *, min_confidence: float = 0, extras: Extras = None
    ) -> HostArray:
        """The most probable class of each row.

        Where its probability is under `min_confidence`, the row stays unlabelled: -1 among whole
        numbers of zero or more, NaN among floats, and otherwise None.
        """
        if not 0 <= min_confidence <= 1:
            raise ValueError(f"min_confidence must be from 0 to 1, not {min_confidence}.")
        averages = self._averages(self._read(X, extras=extras))
        codes = [np.where(p.max(1) >= min_confidence, p.argmax(1), -1) for p, _ in averages]
        return (_with_blank(self.classes) if min_confidence else self.classes)[
            np.concatenate(codes)
        ]

    def uncertainty(self, X: TableLike, *, extras: Extras = None) -> Uncertainty:
        """Split each row's uncertainty into noise and the part that more labels could remove."""
        p, aleatoric = self._average(self._read(X, extras=extras))
        total = entr(p).sum(1)
        aleatoric = np.minimum(aleatoric, total)
        return Uncertainty(total, aleatoric, total - aleatoric)

    def save(self, path: PathLike) -> None:
        """Write the fit to one file, which `ssl_ppl.load` reads."""
        save(self, path)

    def __getstate__(self) -> dict[str, object]:
        """What a file leaves out, such as traces and devices, does not pickle either."""
        return {name: x for name, x in vars(self).items() if name not in ("_program", "_device")}

    @abstractmethod
    def _predict_block(self, block: Dataset) -> Prediction:
        """Predict a bounded number of rows. If they are `on_device`, the result stays there."""

    @property
    def _most_rows(self) -> int | None:
        """A limit on the rows of a block, if they are so wide that the usual one is too much."""
        return None

    @abstractmethod
    def _on_sample(self) -> Floats:
        """Predict the probabilities of the rows of `_sample`."""

    @property
    def _accepts(self) -> Accepts:
        return Accepts()

    def _on(self, device: jax.Device) -> Self:
        """The same fit, which predicts on this device."""
        return replace(self, _device=device)

    def _read(
        self,
        X: TableLike,
        y: LabelsLike = None,
        extras: Extras = None,
        sample_weight: ArrayLike | None = None,
        unlabeled: object = "auto",
    ) -> Dataset:
        """Read new rows as the training table was read."""
        X, y = split_labels(X, y)
        options = aligned_options(X, sample_weight, extras)
        X = new_features(X, None if self._has_own_width(X) else self.columns)
        task = "classification" if self._schema.target is None else "regression"
        rows = Dataset.from_arrays(
            X,
            y,
            classes=self.classes,
            unlabeled=unlabeled,
            task=task,
            seed=self._schema.seed,
            **options,
        )
        return rows.like(self._schema, self._accepts.any_width, self._accepts.absent_extras)

    def _has_own_width(self, X: TableLike) -> bool:
        """Sequences in an array may be of any length, whatever the columns of the fit."""
        if not (self._accepts.any_width and self.columns and isinstance(X, np.ndarray | list)):
            return False
        return np.shape(X)[1:] not in [(), (len(self.columns.entries),)]

    def _averages(self, rows: Dataset) -> Iterator[Prediction]:
        """Predict the rows a block at a time, with a thread for each core."""

        def one(item: tuple[Dataset, slice]) -> Prediction:
            p, entropy = jax.device_get(self._predict_block(item[0]))
            return Prediction(p[item[1]], entropy[item[1]])

        blocks, size, done = rows.blocks(self._most_rows), 1, 0  # The first block compiles alone.
        while True:
            with jax.default_device(jax.default_device.value or self._device), full_precision():
                if not (batch := list(islice(blocks, size))):
                    return
                with one_blas_thread:
                    predictions, size = in_threads(one, batch), 4 * num_cores()
            for prediction in predictions:
                _require_numbers(prediction.p, done)
                done += len(prediction.p)
                yield prediction

    def _average(self, rows: Dataset) -> Prediction:
        width = len(self.classes) or 2  # Real targets have a mean and a variance.
        p, entropy, done = np.empty((len(rows), width)), np.empty(len(rows)), 0
        for part in self._averages(rows):
            own = slice(done, done := done + len(part.p))
            p[own], entropy[own] = part
        return Prediction(p, entropy)


def _require_numbers(p: Floats, first_row: int) -> None:
    if (is_nan := np.isnan(p[:, 0])).any():
        raise ValueError(
            f"There is no prediction for row {first_row + is_nan.argmax()}: the program does not "
            "handle its missing cells, its numbers are too large, or it lies outside the support "
            "of every component."
        )


def _with_blank(classes: HostArray) -> HostArray:
    if classes.dtype.kind in "iu" and classes.min() >= 0:
        return np.append(classes.astype(np.int64), -1)
    return (
        np.append(classes, np.nan)
        if classes.dtype.kind == "f"
        else np.array([*classes.tolist(), None])
    )
