"""The share of `auto`'s time that is spent in compiled code, which is what a device can take over.

The process is held to one core, where calls run one after another. Compiled time is the time that
JAX's profiler records for the executions of XLA programs; the rest is Python, NumPy and SciPy.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, describe_machine, keep_labels, table, timed
from datasets import curved_classes
from speed import rows_for


def compiled_seconds(function, *args):
    """The seconds that one call takes, and how many of them pass inside compiled code."""
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level, options.host_tracer_level = 0, 1
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            seconds, _ = timed(function, *args)
        (path,) = Path(folder).rglob("*.xplane.pb")
        planes = jax.profiler.ProfileData.from_file(str(path)).planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    spans = sorted(
        (e.start_ns, e.end_ns) for e in events if e.name.startswith("ThunkExecutor::Execute")
    )
    starts, ends = np.array(spans).T
    covered = np.maximum.accumulate(np.r_[0, ends])
    return seconds, np.maximum(ends - np.maximum(starts, covered[:-1]), 0).sum() / 1e9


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
    describe_machine()
    cases = {f"{d} columns": partial(dense_rows, d, c) for d, c in [(2, 3), (25, 6), (200, 10)]}
    cases["sparse counts of 2,000 words"] = partial(rows_for, "text-mixture", "large")
    header = ["100,000 rows", "fit (s)", "compiled", "prediction (s)", "compiled"]
    table(header, (list(measure(*case)) for case in cases.items()))
