"""Work in other threads, which uses every core and leaves the main thread free to hear Ctrl-C.

Python handles a signal only between its own instructions, so a main thread inside a compiler, a
factorisation or a compiled loop ignores it. Here that thread only waits, and passes the signal on.
"""

import atexit
import contextvars
import ctypes
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial, wraps
from queue import SimpleQueue

import jax
from threadpoolctl import ThreadpoolController

from ssl_ppl.core.runtime.locks import new_lock, release_locks

#: JAX's public settings, such as `default_device`. Each thread has its own values of them.
_SETTINGS = [value for value in vars(jax).values() if type(value) is type(jax.enable_x64)]
_GRACE = 0.3  # seconds that interrupted threads get to tidy up before their caller goes on


def num_cores() -> int:
    return os.process_cpu_count() or 1


def in_threads[T, R](
    function: Callable[[T], R], items: Sequence[T], in_turn: bool = False
) -> list[R]:
    """Map a compiled function over items side by side, because XLA runs one loop on one core.

    Functions that sum over devices must go `in_turn`, or the devices may await different sums.
    """
    if in_turn or len(items) == 1:
        return [function(item) for item in items]
    return _run_jobs(lambda item: jax.block_until_ready(function(item)), items, num_cores())


def side_by_side[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map whole jobs, such as fits, over the cores. Some work while others await a compiler."""
    with one_blas_thread:
        return _run_jobs(function, items, 3 * num_cores())


def interruptible[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Let Ctrl-C end a call at once, whatever the function is doing at the time."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)
        return _run_jobs(lambda _: function(*args, **kwargs), [None], 1)[0]

    return call


class _Cancelled(SystemExit):
    """Raised in a thread whose caller was interrupted. It ends that thread without a traceback."""


class _Worker:
    """A thread that is kept between tasks, since a new one costs a millisecond of JAX's set-up."""

    def __init__(self) -> None:
        self.done = threading.Event()
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="ssl_ppl", daemon=True)
        self._thread.start()

    @staticmethod
    def acquire() -> _Worker:
        try:
            return _idle.pop()
        except IndexError:
            return _Worker()

    def submit(self, task: Callable[[], None]) -> None:
        self.done.clear()
        self._tasks.put(partial(contextvars.copy_context().run, task))

    def cancel(self) -> None:
        """End the thread, by raising an exception in it as Ctrl-C does in the main one."""
        self._tasks.put(None)
        if self._thread.ident is not None and not self.done.is_set():
            identifier = ctypes.c_ulong(self._thread.ident)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(identifier, ctypes.py_object(_Cancelled))

    def _serve(self) -> None:
        try:
            while task := self._tasks.get():
                task()
                del task  # It refers to the caller's rows.
                self.done.set()
        finally:
            release_locks()
            self.done.set()


def _run_jobs[T, R](function: Callable[[T], R], items: Sequence[T], num_threads: int) -> list[R]:
    """Map under the caller's JAX settings. An error stops later jobs, and the first is raised."""
    settings = [(setting, setting.value) for setting in _SETTINGS]
    waiting = iter(list(enumerate(items)))  # The workers share it, so each job runs once.
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        index = 0
        try:
            with ExitStack() as stack:
                for setting, value in settings:
                    if setting.value != value:
                        stack.enter_context(setting(value))
                for index, item in waiting:
                    if not errors:
                        results[index] = function(item)
        except BaseException as error:
            errors[index] = error

    workers = [_Worker.acquire() for _ in range(min(len(items), num_threads))]
    try:
        for worker in workers:
            worker.submit(work)
        for worker in workers:
            while not worker.done.wait(0.05):  # Between waits, this thread can be cancelled.
                pass
    except BaseException:
        for worker in workers:
            worker.cancel()
        _cancelled[:] = [own for own in (*_cancelled, *workers) if not own.done.is_set()]
        _wait(workers, _GRACE)
        raise
    _idle.extend(workers)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def _wait(workers: Sequence[_Worker], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.done.wait(deadline - time.monotonic())


_idle: list[_Worker] = []
_cancelled: list[_Worker] = []
# A thread that returns from C++ while Python shuts down aborts the process, so exit waits a bit.
atexit.register(_wait, _cancelled, 1.0)
if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=_idle.clear)


class _OneBlasThread:
    """Limits BLAS, whose idle threads spin on XLA's cores, while any thread is in this context."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = new_lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit.enter_context(self._libraries.limit(limits=1, user_api="blas"))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()  # Until then, OpenBLAS would heed no other thread's limit.


one_blas_thread = _OneBlasThread()
