"""The state of a long fit, kept in a file so that the fit can go on after a kill.

A back end is deterministic given its seed. So a resumed fit repeats its short opening, and its
main loop then takes up the saved state.
"""

import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import jax
import numpy as np
from jax import random

from ssl_ppl.core import recent
from ssl_ppl.core.arrays import HostArray
from ssl_ppl.core.runtime.devices import gathered
from ssl_ppl.core.runtime.locks import new_lock
from ssl_ppl.storage.files import PathLike, atomic_path


class Checkpoint:
    """The file that holds the state of each loop of a fit. With no path it keeps nothing.

    A fit takes up a file only if it has the same `settings` and `arrays`. Of several processes,
    the first reads and writes it.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        every: float = 30.0,
        settings: object = None,
        arrays: object = None,
        devices: Sequence[jax.Device] = (),
    ) -> None:
        self._path, self._every = None if path is None else Path(path), every
        self._states: dict[str, list[HostArray]] = {}
        self._lock, self._written = new_lock(), time.monotonic()
        if self._path is None:
            return
        self._is_writer = len(devices) < 2 or devices[0].process_index == jax.process_index()
        digests = gathered(lambda: _digest(arrays), devices)
        self._fit = re.sub(r" at 0x\w+", "", repr((settings, digests)))
        self._states = gathered(self._read, devices)[0]

    def slot(self, name: str) -> Slot:
        """Give the loop called `name` its place in the file."""
        return Slot(self._states.get(name), partial(self._keep, name))

    def discard(self) -> None:
        if self._path is not None and self._is_writer:
            self._path.unlink(missing_ok=True)

    def _keep(self, name: str, state: object) -> None:
        if self._path is None or not self._is_writer:
            return
        with self._lock:
            self._states[name] = jax.tree.leaves(state)
            if time.monotonic() - self._written >= self._every:
                self._write(self._path)

    def _write(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{name}/{index}": random.key_data(leaf) if _is_key(leaf) else leaf
            for name, leaves in self._states.items()
            for index, leaf in enumerate(leaves)
        }
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, fit=self._fit, **arrays)
        self._written = time.monotonic()

    def _read(self) -> dict[str, list[HostArray]]:
        assert self._path is not None
        if not self._is_writer:
            return {}
        if not self._path.exists():
            self._write(self._path)  # A path that cannot be written fails now.
        try:
            with self._path.open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file))
        except BadZipFile, ValueError:
            arrays = {}
        if str(arrays.pop("fit", "")) != self._fit:
            raise ValueError(
                f"{self._path} is not a checkpoint of this fit: the model, the rows, the options "
                "and the seed must all be the same. Delete it, or name another file."
            )
        states: dict[str, list[HostArray]] = {}
        for key, array in arrays.items():
            states.setdefault(key.rpartition("/")[0], []).append(array)
        return states


class Slot(NamedTuple):
    """The place of one loop's state, which may be any pytree. The default keeps nothing."""

    leaves: list[HostArray] | None = None
    #: takes the latest state, and writes all states if it is time to
    keep: Callable[[object], None] = lambda _: None

    def resume[T](self, start: T) -> T:
        """Give the saved state, or else `start`, a pytree of the same structure."""
        if self.leaves is None:
            return start
        leaves, structure = jax.tree.flatten(start)
        return jax.tree.unflatten(structure, list(map(_restored, leaves, self.leaves, strict=True)))


def _digest(arrays: object) -> bytes:
    """Hash the part of a pytree that this process holds."""
    leaves = jax.tree.leaves(arrays)
    parts = (s.data for x in leaves for s in jax.numpy.asarray(x).addressable_shards)
    return recent.digest(np.asarray(part).ravel() for part in parts)


def _is_key(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _restored(like: object, saved: HostArray) -> object:
    if _is_key(like):
        return random.wrap_key_data(jax.device_put(saved))
    return saved.item() if type(like) in (bool, int, float) else saved
