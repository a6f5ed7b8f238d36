"""The kinds of array that hold rows on the host."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = Any  # a two-dimensional NumPy array, or a SciPy CSR array
Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]


def row_slices(X: Matrix, cells: int = 2**17) -> Iterator[slice]:
    """Consecutive slices of about `cells` numbers, so that temporaries stay small."""
    step = max(1, cells // X.shape[1])
    return (slice(start, start + step) for start in range(0, X.shape[0], step))
