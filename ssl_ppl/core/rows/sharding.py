"""Pack all the rows of a table as one `Data`, though they lie on disk or on several devices.

They are packed a part at a time. Rows from disk go to a nameless temporary file, which is mapped
into memory: a CPU reads it in place, and the operating system pages it in and out.
"""

import io
import math
import mmap
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ssl_ppl.core.arrays import HostArray, Indices
from ssl_ppl.core.rows.data import ROWS, Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.tiles import DenseRows, SparseRows
from ssl_ppl.core.runtime.devices import gathered, own_devices
from ssl_ppl.core.runtime.numerics import floor_power_of_two, padded_size

_PART_CELLS = 2**21


def pack_all(
    table: Dataset,
    encode: Callable[[Dataset], Dataset],
    sample: Data,
    devices: Sequence[jax.Device],
) -> Data:
    """Encode this process's `table`, lay it out like `sample`, and share it among the devices."""
    own = own_devices(devices) or [None]
    bounds = np.linspace(0, len(table), len(own) + 1).astype(int)
    longest = max(gathered(lambda: int(np.diff(bounds).max()), devices))
    is_sparse = isinstance(sample.rows, SparseRows)
    most = max(floor_power_of_two(_PART_CELLS / (64 if is_sparse else sample.num_features)), 1024)
    size = min(most, padded_size(longest))
    weightless = table[:1].without(np.zeros(1, int))  # It fills the shards that run out of rows.
    shards = [_Shard(table.is_on_disk) for _ in own]

    def fill() -> tuple[Indices, bool]:
        for shard, first, last in zip(shards, bounds[:-1], bounds[1:], strict=True):
            for start in range(first, first + longest, size):
                rows = table[start : min(start + size, last)] if start < last else weightless
                shard.append(sample.like(encode(rows), size))
        return np.max([s.lengths for s in shards], 0), any(s.has_missing for s in shards)

    lengths, missing = zip(*gathered(fill, devices), strict=True)
    arrays = [shard.arrays(np.max(lengths, 0)) for shard in shards]
    mesh = Mesh(np.array(devices), (ROWS,)) if len(devices) > 1 else None
    leaves = [_joined(parts, own, mesh) for parts in zip(*arrays, strict=True)]
    aligned = jax.tree.unflatten(jax.tree.structure(sample.aligned()), leaves)
    if isinstance(aligned["rows"], DenseRows):
        aligned["rows"] = replace(aligned["rows"], has_missing=any(missing))
    return replace(sample, **aligned, mesh=mesh)


class _Shard:
    """One device's arrays, which grow along their first axes."""

    def __init__(self, on_disk: bool) -> None:
        self.open: Callable[[], IO[bytes]] = tempfile.TemporaryFile if on_disk else io.BytesIO
        self.files: list[IO[bytes]] = []
        self.lengths: Indices = np.zeros((), int)
        self.has_missing = False
        self.num_pieces = 0

    def append(self, part: Data) -> None:
        if isinstance(rows := part.rows, SparseRows):
            part = replace(part, rows=replace(rows, first=np.asarray(rows.first) + self.num_pieces))
            self.num_pieces += len(rows.values)
        self.has_missing |= rows.has_missing
        self.last = [np.asarray(leaf) for leaf in jax.tree.leaves(part.aligned())]
        self.files = self.files or [self.open() for _ in self.last]
        self.lengths = self.lengths + np.array([len(leaf) for leaf in self.last])
        try:
            for file, leaf in zip(self.files, self.last, strict=True):
                file.write(leaf.data)
                file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep the packed rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for the table."
            ) from None

    def arrays(self, lengths: Indices) -> list[HostArray]:
        """Close the files, and give their arrays padded with zeros to `lengths`."""
        arrays = []
        for file, leaf, length in zip(self.files, self.last, lengths, strict=True):
            shape = (length, *leaf.shape[1:])
            with file:
                file.write(bytes(math.prod(shape) * leaf.itemsize - file.tell()))
                file.flush()
                raw = (
                    file.getvalue() if isinstance(file, io.BytesIO) else mmap.mmap(file.fileno(), 0)
                )
            arrays.append(np.frombuffer(raw, leaf.dtype).reshape(shape))
        return arrays


def _joined(parts: Sequence[HostArray], devices: Sequence[jax.Device], mesh: Mesh | None) -> Array:
    if mesh is None:
        return jax.device_put(parts[0])
    shape = (mesh.size * len(parts[0]), *parts[0].shape[1:])
    placed = [jax.device_put(part, device) for part, device in zip(parts, devices, strict=True)]
    return jax.make_array_from_single_device_arrays(
        shape, NamedSharding(mesh, PartitionSpec(ROWS)), placed
    )
