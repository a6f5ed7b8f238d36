"""The user's rows on the host: validated, unpadded, in NumPy or SciPy form."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, Self, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ssl_ppl.core import recent
from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.labels.reading import Labels, read_labels, read_targets
from ssl_ppl.core.rows.moments import ColumnSummary, summarise
from ssl_ppl.core.runtime.rowwise import MANY_ROWS, block_rows, equal_parts
from ssl_ppl.storage.forms import saved, transient

T = TypeVar("T")

#: How many unlabelled rows stand for the pool, where a step needs no more than a sample of it.
POOL_SAMPLE = 2048


@dataclass(frozen=True)
class OnDisk:
    """Stands in for `X` until some rows are taken. Models only ever see those."""

    read: Callable[[Indices | slice], Any]
    shape: tuple[int, int]

    def __getitem__(self, rows: Indices | slice) -> Matrix:
        numbers = range(self.shape[0])[rows] if isinstance(rows, slice) else rows
        if isinstance(rows, slice) or (np.diff(rows) >= 0).all():
            return _read_matrix(self.read(rows), numbers)
        order = np.argsort(rows)
        return self[rows[order]][np.argsort(order)]


@saved("dataset")
@dataclass(frozen=True, eq=False)
class Dataset:
    """What a model's `prepare` and `encode` steps see."""

    X: Matrix
    y: NDArray[np.int32]  #: class numbers, -1 where unlabelled
    weight: Floats
    classes: NDArray[Any]
    soft: Floats | None = None
    extras: Mapping[str, Matrix] = field(default_factory=dict)
    columns: tuple[str, ...] | None = None
    encoding: Any = None  #: the `Columns` that made `X` from a frame
    #: In regression, each row's real target or NaN. Then `y` is 0 or -1, and there are no classes.
    target: Floats | None = None
    seed: int = 0  #: of the fit, from which every sample and random start is drawn
    #: Whether this is one of the `blocks` of a large table, whose features stay on the device.
    on_device: bool = transient(False)

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        classes: Any = None,
        unlabeled: Any = "auto",
        extras: Mapping[str, Any] | None = None,
        task: str = "classification",
        seed: int = 0,
    ) -> Self:
        columns = tuple(map(str, X.columns)) if hasattr(X, "columns") else None
        X = X if isinstance(X, OnDisk) else _read_matrix(X)
        size = X.shape[0]
        if task not in ("classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression', not {task!r}.")
        target = None
        if task == "regression":
            target = np.full(size, np.nan) if y is None else read_targets(y, unlabeled)
            labels = Labels(-np.isnan(target).astype(np.int32), np.array([]))
        elif y is None:
            labels = Labels(
                np.full(size, -1, np.int32), np.array([] if classes is None else classes)
            )
        else:
            labels = read_labels(y, classes, unlabeled)
        aligned = {
            name: sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
            for name, value in (extras or {}).items()
        }
        for name, value in {"y": labels.codes, **aligned}.items():
            if value.shape[:1] != (size,):
                raise ValueError(f"X has {size} rows, but {name} has shape {value.shape}.")
        weight = _read_weights(sample_weight, size)
        return cls(
            X,
            labels.codes,
            weight,
            labels.classes,
            labels.soft,
            aligned,
            columns,
            None,
            target,
            seed,
        )

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Indices | slice) -> Self:
        is_all = isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1)
        if is_all and len(self) and not self.is_on_disk:
            return self  # It keeps the work that is shared.
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            weight=self.weight[rows],
            soft=None if self.soft is None else self.soft[rows],
            extras={name: value[rows] for name, value in self.extras.items()},
            target=None if self.target is None else self.target[rows],
        )

    def rng(self) -> np.random.Generator:
        """A new generator at the fit's seed, so that no step depends on those before it."""
        return np.random.default_rng(self.seed)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def is_on_disk(self) -> bool:
        return isinstance(self.X, OnDisk)

    @property
    def num_features(self) -> int:
        return self.X.shape[1]

    @cached_property
    def has_missing(self) -> bool:
        """Sparse rows have no missing cell, and nor have features that lie on the device."""
        return isinstance(self.X, np.ndarray) and bool(np.isnan(self.X.min()))

    @property
    def cells(self) -> Matrix:
        """`X` as `rowwise` functions should get it, which for a dense block is on the device."""
        if not self.on_device or self.is_sparse:
            return self.X
        return self.cached("cells", lambda: jax.device_put(self.X))

    def blocks(self, most: int | None = None) -> Iterator[tuple[Self, slice]]:
        """Equally long runs of the rows, each with the part of it that no earlier one has.

        Only the last one overlaps, so that they all share their compiled code.
        """
        is_many = self.on_device or len(self) >= MANY_ROWS
        step = block_rows(max(len(self), MANY_ROWS))
        for rows, new in equal_parts(len(self), min(step, most or step)):
            yield replace(self[rows], on_device=True) if is_many else self[rows], new

    def unpadded(self, result: jax.Array) -> Matrix:
        """What compiled code found for these rows, on the host unless they are a full block."""
        is_full = self.on_device and len(result) == len(self)
        return result if is_full else np.asarray(result)[: len(self)]

    @cached_property
    def summary(self) -> ColumnSummary:
        return summarise(self.X, self.weight, self.has_missing)

    @property
    def target_summary(self) -> ColumnSummary | None:
        if self.target is None:
            return None
        known = self.y >= 0
        column = Dataset(self.target[known, None], self.y[known], self.weight[known], self.classes)
        return ColumnSummary(*(moment[0] for moment in column.summary))

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work on these rows that several models need, done once even if they run side by side."""
        lock, results = vars(self).setdefault("_shared", {}).setdefault(key, (Lock(), []))
        with lock:
            if not results:
                results.append(compute())
        return results[0]

    @property
    def labelled(self) -> Self:
        """The rows that have a label."""
        return self[np.flatnonzero(self.y >= 0)]

    @property
    def pool(self) -> Self:
        """The rows without their labels: the same table, however many of them are labelled."""
        if not len(self.classes) and not (self.y >= 0).any():
            return self
        return self.cached("pool", self.without_labels)

    def cached_for_pool(self, key: Hashable, study: Callable[[Self], T]) -> T:
        """`study(pool)`, shared between models and with later fits to a table of equal cells.

        `key` must stand for all else that the result depends on, and the result must not refer to
        the table.
        """
        pool = self.pool
        arrays = [pool.X, pool.weight, *pool.extras.values()]
        table = pool.cached("digest", lambda: recent.digest(arrays)), pool.columns, *pool.extras
        return pool.cached(key, lambda: recent.recall((table, self.seed, key), lambda: study(pool)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_shared"}

    def column_numbers(self, columns: Any) -> tuple[int, ...]:
        """The positions in `X` of what the user's table had in these columns."""
        if self.encoding is not None and self.columns is not None:
            return self.encoding.features_of(columns)
        return column_numbers(columns, self.num_features, self.columns)

    def select(self, columns: Iterable[int]) -> Self:
        return replace(self, X=self.X[:, list(columns)], columns=None)

    def with_features(self, X: Matrix, **extras: Matrix) -> Self:
        """The same rows and labels under other columns, with only the extras given here."""
        return replace(self, X=X, extras=extras, columns=None)

    def without(self, rows: Indices) -> Self:
        """The same table with these rows weightless and unlabelled. No row changes its position."""
        kept = ~np.isin(np.arange(len(self)), rows)
        soft = None if self.soft is None else self.soft * kept[:, None]
        return replace(self, weight=self.weight * kept, y=np.where(kept, self.y, -1), soft=soft)

    def without_weightless(self) -> tuple[Self, Indices | None]:
        """The rows that count, and their positions if not all. An extra may refer to any row."""
        if self.weight.all() or self.extras:
            return self, None
        kept = np.flatnonzero(self.weight)
        return self[kept], kept

    def without_labels(self) -> Self:
        blank = np.full_like(self.y, -1)
        return replace(self, y=blank, classes=self.classes[:0], soft=None, target=None)

    def row_of_ones(self) -> Self:
        """One unlabelled row of this table's form. One is a valid count, flag, code and length."""

        def ones(like: Matrix) -> Matrix:
            row = np.ones((1, *like.shape[1:]), like.dtype)
            return sparse.csr_array(row) if sparse.issparse(like) else row

        return replace(
            self,
            X=ones(self.X),
            y=np.full(1, -1, np.int32),
            weight=np.ones(1),
            soft=None,
            extras={name: ones(extra) for name, extra in self.extras.items()},
            target=None if self.target is None else np.full(1, np.nan),
        )

    def like(
        self, training: "Dataset", any_width: bool = False, optional: Collection[str] = ()
    ) -> Self:
        """These rows under the names of the training features, which they must match."""
        if absent := [name for name in training.extras if name not in (*self.extras, *optional)]:
            raise ValueError(f"The fit had the extras {absent}. Pass them for these rows too.")
        if self.columns and training.columns and self.columns != training.columns:
            raise ValueError("Column names repeat, so X must have them in the fit's order.")
        if self.num_features == training.num_features:
            return replace(self, columns=training.columns or self.columns)
        if not any_width:
            raise ValueError(
                f"X has {self.num_features} columns, but the fit had {training.num_features}."
            )
        return self

    def sample(self, limit: int, keep_labelled: bool = False) -> tuple[Self, Indices]:
        """At most `limit` rows, weighted to stand for them all, and their positions.

        Labelled rows are all kept while they fit in half of the limit. With `keep_labelled`
        they always are, and do not count towards it.
        """
        limit += int((self.y >= 0).sum()) if keep_labelled else 0
        if len(self) <= limit:
            return self[:], np.arange(len(self))
        rng = self.rng()
        labelled = np.flatnonzero(self.y >= 0)
        pool_size = len(self) - len(labelled)
        from_labelled = min(
            len(labelled), limit if keep_labelled else max(limit // 2, limit - pool_size)
        )
        from_pool = limit - from_labelled
        # The j-th unlabelled row lies j places in, plus the labelled rows before it.
        rank = rng.choice(pool_size, from_pool, replace=False)
        pool = rank + np.searchsorted(labelled - np.arange(len(labelled)), rank, side="right")
        rows = np.sort(np.concatenate([rng.choice(labelled, from_labelled, replace=False), pool]))
        part = self[rows]
        stands_for = np.where(
            part.y >= 0, len(labelled) / max(from_labelled, 1), pool_size / max(from_pool, 1)
        )
        return replace(part, weight=part.weight * stands_for), rows


def column_numbers(
    columns: Any, num_columns: int, names: Sequence[str] | None = None
) -> tuple[int, ...]:
    """A slice, range, mask, or list of numbers or `names`, as a tuple of column numbers."""
    try:
        index: Any = columns if isinstance(columns, slice) else np.atleast_1d(columns)
        if not isinstance(columns, slice) and index.dtype.kind in "OU":
            index = [(names or ()).index(name) for name in index]
        numbers = tuple(np.arange(num_columns)[index].tolist())
    except (IndexError, ValueError):
        numbers = ()
    if not numbers:
        raise ValueError(f"{columns!r} does not select among the {num_columns} columns of X.")
    return numbers


def _read_matrix(X: Any, numbers: Any = None) -> Matrix:
    """`numbers` are the rows' own, if they are part of a larger table."""
    X = sparse.csr_array(X) if sparse.issparse(X) else _read_dense(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be a table with rows and columns, but its shape is {X.shape}.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}.")
    if sparse.issparse(X):
        if not np.isfinite(X.data).all():
            raise ValueError("Sparse X holds NaN or infinity. Missing cells need a dense array.")
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    elif np.isinf([np.fmin.reduce(X, None), np.fmax.reduce(X, None)]).any():
        row, column = np.argwhere(np.isinf(X))[0]
        row = row if numbers is None else numbers[row]
        raise ValueError(
            f"X holds infinity in row {row}, column {column}. Use NaN for a missing cell."
        )
    return X


def _read_dense(X: Any) -> Matrix:
    values = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if values.dtype.kind not in "OUS":
        return values
    try:
        if hasattr(X, "isna"):
            values = np.where(X.isna(), np.nan, values)
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must hold numbers, with NaN for missing cells: {error}.") from None


def _read_weights(sample_weight: Any, size: int) -> Floats:
    if sample_weight is None:
        return np.broadcast_to(1.0, (size,))
    weight = np.asarray(sample_weight, dtype=float)
    if weight.shape != (size,):
        raise ValueError(f"X has {size} rows, but sample_weight has shape {weight.shape}.")
    if not (np.isfinite(weight).all() and weight.min() >= 0):
        raise ValueError("sample_weight must be finite and not negative.")
    if not weight.any():
        raise ValueError("Every sample weight is zero; at least one must be positive.")
    return weight
