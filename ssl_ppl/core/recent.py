"""A cache of what was learned of a table's rows, so that a refit with more labels is quick."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.runtime.locks import new_lock

MOST_RESULTS, MOST_BYTES = 32, 2**28

_lock = new_lock()
_results: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()


def recall[T](key: Hashable, compute: Callable[[], T]) -> T:
    """Give the result kept under `key`, or compute it. The least recently used ones make room."""
    with _lock:
        if key in _results:
            _results.move_to_end(key)
            return _results[key][0]
    result = compute()
    if (size := _size(result)) <= MOST_BYTES:
        with _lock:
            _results[key] = result, size
            while len(_results) > MOST_RESULTS or sum(n for _, n in _results.values()) > MOST_BYTES:
                _results.popitem(last=False)
    return result


def forget() -> None:
    """Empty the cache, to free its memory."""
    with _lock:
        _results.clear()


def digest(arrays: Iterable[Matrix]) -> bytes:
    """Hash the types, shapes and cells of dense or CSR arrays, a block of rows at a time."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(repr((type(array), array.dtype, array.shape)).encode())
        if sparse.issparse(array):
            state.update(digest([array.data, array.indices, array.indptr]))
            continue
        for block in np.array_split(array, array.size // 2**17 + 1):
            state.update(
                repr(block.tolist()).encode() if block.dtype.hasobject else block.tobytes()
            )
    return state.digest()


def _size(value: object) -> int:
    """Count the bytes in the arrays that `value` holds."""
    if sparse.issparse(value) or is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return getattr(value, "nbytes", 0)
