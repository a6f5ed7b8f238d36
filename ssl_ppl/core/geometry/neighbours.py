"""The exact nearest neighbours of rows among a bounded set of landmarks."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.geometry.distances import squared_norms
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.core.runtime.rowwise import namespace, rowwise

_GROUP = 8  # landmarks that are ranked together, by the nearest of them
_TINY, _FAR = 1e-300, 1e100


class Nearest(NamedTuple):
    """For each row, its neighbours in order of distance."""

    squared_distance: Floats  #: [row, neighbour]
    landmark: Indices  #: [row, neighbour]


def nearest(X: Floats, landmarks: Floats, count: int) -> Nearest:
    """Find each dense row's `count` nearest landmarks. Among equally near ones, the first wins."""
    padding = padded_size(len(landmarks)) - len(landmarks)
    padded = np.pad(np.asarray(landmarks, float), ((0, padding), (0, 0)), constant_values=_FAR)
    return _nearest(X, padded, squared_norms(padded), count=count)


@rowwise(batch=128)
def _nearest(X: Floats, landmarks: Floats, norms: Floats, *, count: int) -> Nearest:
    """Find the nearest landmarks by taking minima, which is faster than sorting.

    Each landmark's number replaces the last bits of its distance, so a minimum says whose it is.
    The nearest landmarks lie in the groups with the nearest members, and only those are searched.
    """
    xp, X = namespace(X), X.astype(float)
    squares = landmarks @ (-2 * X.T)
    squares += norms[:, None]
    squares += squared_norms(X)
    numbers = 2 ** len(landmarks).bit_length() - 1
    bits = xp.maximum(squares, _TINY).view(np.int64)
    bits &= ~numbers
    bits |= xp.arange(len(landmarks))[:, None]
    keys = bits.view(float).reshape(-1, _GROUP, len(X))
    groups = (_least(keys.min(1), min(count, len(keys))).view(np.int64) & numbers) // _GROUP
    found = _least(xp.take_along_axis(keys, groups[:, None], 0).reshape(-1, len(X)), count).T
    return Nearest(found, found.view(np.int64) & numbers)


def _least(keys: Floats, count: int) -> Floats:
    """Give the `count` least of each column's distinct keys, in order."""
    if isinstance(keys, np.ndarray):
        return np.sort(keys, 0)[:count]

    def following(last: Floats, _: None) -> tuple[Floats, Floats]:
        return (jnp.where(keys > last, keys, jnp.inf).min(0),) * 2

    # On a CPU these few vectorised passes take half the time of `lax.top_k`.
    return lax.scan(following, jnp.zeros(keys.shape[1]), length=count)[1]
