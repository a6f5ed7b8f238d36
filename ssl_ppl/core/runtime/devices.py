"""Where a fit runs: one device, several, or those of several processes."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def connect(coordinator: str, num_processes: int, process_id: int, timeout: int = 60) -> None:
    """Join several processes, on one machine or many, for `fit(..., device="all")`.

    Call it in each of them before any other use of JAX. The connections have no authentication,
    so use a network that you trust.

    Args:
        coordinator: "host:port" of process 0, which listens on that address alone.
        num_processes: how many there are.
        process_id: this one's number, from 0.
        timeout: after how many seconds of silence a process counts as lost, which ends the others.
    """
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=timeout,
    )


def resolve_devices(device: Any) -> list[Any]:
    """None for JAX's default; a platform's name for its first; "all"; a device; or a list."""
    if device is None:
        return []
    if not isinstance(device, str):
        devices = list(device) if isinstance(device, Sequence) else [device]
        if not devices or not all(isinstance(one, jax.Device) for one in devices):
            raise ValueError(f"device must be 'cpu', 'gpu', 'all' or JAX devices, not {device!r}.")
        return devices
    try:
        return jax.devices() if device == "all" else jax.local_devices(backend=device)[:1]
    except RuntimeError:
        raise ValueError(
            f"JAX has no {device!r} device here, only {jax.devices()}. For an NVIDIA GPU, install "
            "ssl_ppl with its [cuda] extra."
        ) from None


def own_devices(devices: Sequence[Any]) -> list[Any]:
    return [device for device in devices if device.process_index == jax.process_index()]


def spans_processes(devices: Sequence[Any]) -> bool:
    return len(own_devices(devices)) < len(devices)


def gathered(compute: Callable[[], T], devices: Sequence[Any]) -> list[T]:
    """What each process computes, in order. If one fails they all do, and none is left waiting."""
    if not spans_processes(devices):
        return [compute()]
    from jax.experimental.multihost_utils import process_allgather

    failure = None
    try:
        outcome = None, compute()
    except Exception as error:
        failure, outcome = error, (f"{type(error).__name__}: {error}", None)  # type: ignore[assignment]
    payload = np.frombuffer(pickle.dumps(outcome), np.uint8)
    sizes = process_allgather(np.int32(len(payload)))
    payloads = process_allgather(np.pad(payload, (0, sizes.max() - len(payload))))
    if failure is not None:
        raise failure
    outcomes = [pickle.loads(own.tobytes()) for own in payloads]
    for process, (message, _) in enumerate(outcomes):
        if message is not None:
            raise RuntimeError(f"Process {process} failed. {message}")
    return [value for _, value in outcomes]


def on_host(array: Any) -> NDArray[Any]:
    """The whole of an array, even if other processes hold parts of it."""
    if getattr(array, "is_fully_addressable", True):
        return np.asarray(array)
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(array, tiled=True)
