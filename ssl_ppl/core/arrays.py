"""The names of the types that users pass in, and of the arrays that hold rows on the host."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from scipy import sparse

#: A NumPy array of any type, such as the classes or the draws of a site.
type HostArray = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
#: Rows of numbers in a NumPy, SciPy CSR or JAX array. No static type covers the three.
type Matrix = Any

type Frame = pd.DataFrame | pl.DataFrame
#: The argument `X`: rows in memory, a lazy frame, or the path of files on disk.
type TableLike = ArrayLike | sparse.sparray | Frame | pl.LazyFrame | os.PathLike[str]
#: The argument `y`: one label or target a row, a matrix of soft labels, or the name of a column.
type LabelsLike = ArrayLike | Sequence[object] | pd.Series | pl.Series | Frame | None
#: The argument `classes`, which lists them in order.
type ClassesLike = ArrayLike | Sequence[object] | None
#: Known shares of the classes, in their order or by name.
type SharesLike = ArrayLike | Mapping[Any, float] | pd.Series
#: More arrays with one entry a row, by name.
type Extras = Mapping[str, ArrayLike | sparse.sparray] | None
#: Some columns of a table: a slice, a range, a mask, or their numbers or names.
type ColumnsLike = slice | ArrayLike | Sequence[Hashable]


def row_slices(X: Matrix, cells: int = 2**17) -> Iterator[slice]:
    """Cut the rows into slices of about `cells` numbers, so that temporaries stay small."""
    step = max(1, cells // X.shape[1])
    return (slice(start, start + step) for start in range(0, X.shape[0], step))
