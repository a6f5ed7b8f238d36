"""The share of `auto`'s time that is spent in compiled code, which is what a device can take over.

Compiled time is the CPU time of every call of a jitted function, with its arguments' transfer,
and that of XLA's own threads. The rest is Python, NumPy and SciPy. The process is held to
one core, so that no idle thread spins. It needs Linux.
"""

import os
import threading
import time
from functools import partial

import jax
import numpyro  # noqa: F401  # It loads before jax.jit is replaced.
from common import arguments, describe_machine, keep_labels, table
from datasets import curved_classes
from speed import rows_for

_in_calls, _thread = [], threading.local()


def time_compiled_calls():
    """From now on, each outermost call of a function from `jax.jit` is timed."""
    jit = jax.jit

    def timed_jit(function, **options):
        compiled = jit(function, **options)

        def call(*args, **kwargs):
            depth, start = getattr(_thread, "depth", 0), time.thread_time()
            _thread.depth = depth + 1
            try:
                return compiled(*args, **kwargs)
            finally:
                _thread.depth = depth
                _in_calls.append(0 if depth else time.thread_time() - start)

        call.trace = compiled.trace
        return call

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.jit = timed_jit


def seconds_in_xla():
    """So far: the timed calls, and all the time of the threads that are not Python's."""
    clocks = (time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate())
    return sum(_in_calls) + time.process_time() - sum(map(time.clock_gettime, clocks))


def compiled_seconds(function, *args):
    """The CPU seconds that one call takes, and how many of them are in compiled code."""
    start, in_xla = time.process_time(), seconds_in_xla()
    function(*args)
    return time.process_time() - start, seconds_in_xla() - in_xla


def dense_rows(num_columns, num_classes, seed):
    X, truth = curved_classes(100_000, num_columns, num_classes, 1.2, seed)
    return X, keep_labels(truth, 20)


def measure(name, rows):
    import ssl_ppl

    for seed in (0, 1):  # The first round compiles.
        X, y, *_ = rows(seed)
        fitting = compiled_seconds(ssl_ppl.fit, "auto", X, y)
        fitted = ssl_ppl.fit("auto", X, y)
        fitted.predict_proba(X)
    yield name
    for seconds, compiled in (fitting, compiled_seconds(fitted.predict_proba, X)):
        yield f"{seconds:.2f}"
        yield f"{compiled / seconds:.0%}"


if __name__ == "__main__":
    arguments(__doc__)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    time_compiled_calls()
    describe_machine()
    cases = {f"{d} columns": partial(dense_rows, d, c) for d, c in [(2, 3), (25, 6), (200, 10)]}
    cases["sparse counts of 2,000 words"] = partial(rows_for, "text-mixture", "large")
    header = ["100,000 rows", "fit (s)", "compiled", "prediction (s)", "compiled"]
    table(header, (list(measure(*case)) for case in cases.items()))
