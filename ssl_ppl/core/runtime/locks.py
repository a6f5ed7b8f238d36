"""Locks that a cancelled thread gives up.

A `with` statement alone does not ensure that: an exception that arrives while the thread waits is
raised once it has the lock, but before the statement would release it.
"""

from contextlib import suppress
from threading import RLock
from weakref import WeakSet

_locks: WeakSet[RLock] = WeakSet()


def new_lock() -> RLock:
    _locks.add(lock := RLock())
    return lock


def release_locks() -> None:
    """Release whichever of them this thread holds."""
    for lock in _locks:
        with suppress(RuntimeError):  # This thread does not hold it, or no longer.
            while True:
                lock.release()
