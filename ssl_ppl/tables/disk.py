"""Tables that stay on disk: memory-mapped arrays, Parquet files and Polars' lazy frames."""

import mmap
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from glob import glob
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Indices, Matrix
from ssl_ppl.core.rows.dataset import OnDisk
from ssl_ppl.tables.errors import among_rows
from ssl_ppl.tables.frames import (
    as_frame,
    is_frame,
    is_pandas,
    take,
)
from ssl_ppl.tables.lazy_frames import PARQUET, in_fixed_order, is_lazy, open_parquet, plain_errors

_CHUNK_CELLS = 2**23


def is_on_disk(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or is_lazy(X) or _mapping(X) is not None


class RowReader:
    """Rows that are read a bounded number at a time, as an array or a frame."""

    def __init__(self, X: Any) -> None:
        self.X = X = opened(X) if isinstance(X, str | os.PathLike) else X
        if is_lazy(X):
            import polars as pl

            with plain_errors():
                self.X = X = in_fixed_order(X)
                self.shape = X.select(pl.len()).collect().item(), len(X.collect_schema())
        elif _mapping(X) is not None and X.dtype.names:
            self.shape = len(X), len(X.dtype.names)
        else:
            self.X = X = as_frame(X)
            if not is_frame(X):
                self.X = sparse.csr_array(X) if sparse.issparse(X) else np.asanyarray(X)
            self.shape = self.X.shape
        if len(self.shape) != 2 or 0 in self.shape:
            raise ValueError(f"X must have rows and columns, but its shape is {self.shape}.")
        self.step = step = max(1024, _CHUNK_CELLS // self.shape[1])
        self._chunk = lru_cache(2)(lambda number: X.slice(number * step, step).collect())
        self._lock = Lock()

    def read(self, rows: Indices | slice) -> Any:
        """`rows` are in ascending order."""
        if not is_lazy(self.X):
            cells = take(self.X, rows)
            if (mapping := _mapping(self.X)) is not None:
                cells = np.array(cells)
                _release(mapping)
            return as_frame(cells)
        rows = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        if not len(rows):
            return self.X.clear().collect()
        parts = np.split(rows, np.flatnonzero(np.diff(rows // self.step)) + 1)
        with self._lock:
            return stacked(
                [self._chunk(int(own[0] // self.step))[own % self.step] for own in parts]
            )

    def blocks(self) -> Iterator[Any]:
        return (self.read(slice(i, i + self.step)) for i in range(0, self.shape[0], self.step))

    def encoded(self, columns: Any) -> OnDisk:
        """As numbers: by a fit's `columns`, unless they are None."""
        if columns is None:
            return OnDisk(self.read, self.shape)

        def encode(rows: Indices | slice) -> Matrix:
            with among_rows(range(self.shape[0])[rows] if isinstance(rows, slice) else rows):
                return columns.encode(self.read(rows))

        return OnDisk(encode, (self.shape[0], len(columns.feature_names)))


def stacked(parts: Sequence[Any]) -> Any:
    """Arrays or frames, one below the other."""
    if is_pandas(parts[0]):
        import pandas as pd

        return pd.concat(parts)
    if is_frame(parts[0]):
        import polars as pl

        return pl.concat(parts, how="vertical_relaxed")
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def opened(path: Any) -> Any:
    path = Path(path)
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r")
    if not (path.exists() or glob(str(path), recursive=True)):
        raise FileNotFoundError(f"X is the path {path}, but no file or folder matches it.")
    if not (path.is_dir() or path.suffix.lower() in PARQUET):
        raise ValueError(
            f"X is the path {path}, but only .npy files, Parquet files and folders of those can be "
            "read from disk. Load any other table first."
        )
    table = open_parquet(path)
    return table.cells.drop(table.index_names, strict=False)


def _mapping(X: Any) -> np.memmap[Any, Any] | None:
    """The memory-mapped array of which `X` is a view, if any."""
    while isinstance(X, np.ndarray):
        if isinstance(X, np.memmap) and isinstance(X.base, mmap.mmap):
            return X
        X = X.base
    return None


def _release(array: Any) -> None:
    """Hand the pages that were read back to the file cache. Private changes would be lost."""
    if array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)
