"""Tables that stay on disk: memory-mapped arrays, Parquet files and Polars' lazy frames."""

import mmap
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Frame, Indices, Matrix, TableLike
from ssl_ppl.core.runtime.locks import new_lock
from ssl_ppl.tables.frames import as_frame, indexable, is_frame, is_pandas, take
from ssl_ppl.tables.lazy_frames import PARQUET, in_fixed_order, is_lazy, open_parquet, plain_errors

_CHUNK_CELLS = 2**23


def is_on_disk(X: object) -> bool:
    return isinstance(X, str | os.PathLike) or is_lazy(X) or _memory_map(X) is not None


class RowReader:
    """A table of any form whose rows are read a part at a time, as an array or a frame."""

    def __init__(self, X: TableLike) -> None:
        X = opened(X) if isinstance(X, str | os.PathLike) else X
        self.X: Any  #: an array, a sparse matrix or a frame, which may be a lazy one
        if is_lazy(X):
            import polars as pl

            with plain_errors():
                self.X = in_fixed_order(X)
                self.shape = self.X.select(pl.len()).collect().item(), len(X.collect_schema())
        elif isinstance(X, np.ndarray) and X.dtype.names and is_on_disk(X):
            self.X, self.shape = X, (len(X), len(X.dtype.names))
        else:
            self.X = indexable(X)
            self.shape = self.X.shape
        if len(self.shape) != 2 or 0 in self.shape:
            raise ValueError(f"X must have rows and columns, but its shape is {self.shape}.")
        self.step = step = max(1024, _CHUNK_CELLS // self.shape[1])
        query = self.X
        self._chunk = lru_cache(2)(lambda number: query.slice(number * step, step).collect())
        self._lock = new_lock()

    def read(self, rows: Indices | slice) -> Frame | Matrix:
        """Read these rows, which must be in ascending order."""
        if not is_lazy(self.X):
            cells = take(self.X, rows)
            if (mapped := _memory_map(self.X)) is not None:
                cells = np.array(cells)
                # The pages go back to the file cache, unless they may hold private changes.
                if mapped.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
                    mapped.base.madvise(mmap.MADV_DONTNEED)
            return as_frame(cells)
        rows = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        if not len(rows):
            return self.X.clear().collect()
        parts = np.split(rows, np.flatnonzero(np.diff(rows // self.step)) + 1)
        with self._lock:
            return stacked([self._chunk(int(p[0] // self.step))[p % self.step] for p in parts])

    def __getitem__(self, rows: Indices) -> Frame | Matrix:
        ascending, order = np.unique(rows, return_inverse=True)
        return take(self.read(ascending), order)

    def blocks(self) -> Iterator[Frame | Matrix]:
        return (self.read(slice(i, i + self.step)) for i in range(0, self.shape[0], self.step))


def stacked(parts: Sequence[Frame | Matrix]) -> Frame | Matrix:
    """Put arrays, or frames, one below the other."""
    if is_pandas(parts[0]):
        import pandas as pd

        return pd.concat(parts)
    if is_frame(parts[0]):
        import polars as pl

        return pl.concat(parts, how="vertical_relaxed")
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def opened(path: str | os.PathLike[str]) -> TableLike:
    """Open a .npy file or Parquet files, without reading their rows."""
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
    cells, index = open_parquet(path)
    return cells.drop(index, strict=False)


def _memory_map(X: object) -> Matrix | None:
    """Return the memory-mapped array of which `X` is a view, if there is one."""
    while isinstance(X, np.ndarray):
        if isinstance(X, np.memmap) and isinstance(X.base, mmap.mmap):
            return X
        X = X.base
    return None
