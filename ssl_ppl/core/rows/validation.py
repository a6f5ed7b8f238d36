"""Check the user's rows, extras, weights, seed and columns, and bring each into one form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ssl_ppl.core.arrays import ColumnsLike, Extras, Floats, Indices, Matrix, TableLike


@dataclass(frozen=True)
class OnDisk:
    """This stands in for the `X` of a table on disk. Models see only rows taken from it."""

    read: Callable[[Indices | slice], TableLike]
    shape: tuple[int, int]

    def __getitem__(self, rows: Indices | slice) -> Matrix:
        numbers = range(self.shape[0])[rows] if isinstance(rows, slice) else rows
        if isinstance(rows, slice) or (np.diff(rows) >= 0).all():
            return read_matrix(self.read(rows), numbers)
        order = np.argsort(rows)
        return self[rows[order]][np.argsort(order)]


def column_numbers(
    columns: ColumnsLike, num_columns: int, names: Sequence[str] | None = None
) -> tuple[int, ...]:
    """Turn a slice, range, mask, or list of numbers or `names`, into column numbers."""
    try:
        index: Any = columns if isinstance(columns, slice) else np.array(columns, ndmin=1)
        if not isinstance(columns, slice) and index.dtype.kind in "OU":
            index = [(names or ()).index(name) for name in index]
        numbers = tuple(np.arange(num_columns)[index].tolist())
    except IndexError, ValueError:
        numbers = ()
    if not numbers:
        raise ValueError(f"{columns!r} does not select among the {num_columns} columns of X.")
    return numbers


def read_matrix(X: Matrix, numbers: Indices | range | None = None) -> Matrix:
    """Check that `X` is a table of finite numbers or NaN. Errors name its rows by `numbers`."""
    X = sparse.csr_array(X) if sparse.issparse(X) else _read_dense(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be a table with rows and columns, but its shape is {X.shape}.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}.")
    if not X.dtype.isnative or X.dtype.itemsize > 8:  # A device takes neither.
        X = X.astype(float)
    if sparse.issparse(X):
        if not np.isfinite(X.data).all():
            raise ValueError("Sparse X holds NaN or infinity. Missing cells need a dense array.")
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    elif np.isinf([np.fmin.reduce(X, None), np.fmax.reduce(X, None)]).any():
        row, column = np.argwhere(np.isinf(X))[0].tolist()
        row = row if numbers is None else numbers[row]
        raise ValueError(
            f"X holds infinity in row {row}, column {column}. Use NaN for a missing cell."
        )
    return X


def _read_dense(X: Matrix) -> Matrix:
    values = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if values.dtype.kind not in "OUS":
        return values
    try:
        if hasattr(X, "isna"):
            values = np.where(X.isna(), np.nan, values)
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must hold numbers, with NaN for missing cells: {error}.") from None


def require_length(name: str, values: Matrix, size: int) -> None:
    if values.shape[:1] != (size,):
        raise ValueError(f"X has {size} rows, but {name} has shape {values.shape}.")


def read_extras(extras: Extras, size: int) -> dict[str, Matrix]:
    arrays = {}
    for name, value in (extras or {}).items():
        value = _read_dense(value) if np.ma.is_masked(value) else value
        arrays[name] = sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
        require_length(name, arrays[name], size)
    return arrays


def read_seed(seed: int | None) -> int:
    """Give the seed as a Python integer. None, or anything else that seeds NumPy, draws one."""
    rng = np.random.default_rng(seed)  # It refuses negative numbers and fractions.
    return int(seed if isinstance(seed, int | np.integer) else rng.integers(2**32))


def read_weights(sample_weight: ArrayLike | None, size: int) -> Floats:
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
