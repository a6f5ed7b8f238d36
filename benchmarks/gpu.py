"""Check JAX's default device against the CPU, and time it beside the CPU and its own limits.

It needs no data and no network. Without a GPU it runs at small sizes, to show that it works.
"""

import sys
import warnings
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import posteriors
import sampling
from common import arguments, blobs, describe_machine, keep_labels, table, timed
from em_iteration import milliseconds_a_step
from scipy import sparse

import ssl_ppl
from ssl_ppl.models import JointMixture

DEVICE, CPU = jax.devices()[0], jax.devices("cpu")[0]
SHRINK = 256 if DEVICE == CPU else 1


def best_time(function, *args, repeats=3):
    """The least of a few warm calls."""
    jax.block_until_ready(function(*args))
    return min(timed(lambda: jax.block_until_ready(function(*args)))[0] for _ in range(repeats))


@cache
def limits():
    """The bytes a second that a copy reads and writes, and the operations of a float32 product."""
    vector = jax.random.normal(jax.random.key(0), (2**29 // SHRINK,))
    square = vector[: 2**26 // SHRINK].reshape(2**13 // int(SHRINK**0.5), -1)
    product = jax.jit(partial(jnp.matmul, precision="highest"))
    bandwidth = 2 * vector.nbytes / best_time(jax.jit(jnp.negative), vector)
    return bandwidth, 2 * len(square) ** 3 / best_time(product, square, square)


def agreement():
    """The largest change of a probability from the CPU's, and from a second fit with its seed."""
    X, truth = blobs(max(40_000 // SHRINK, 1000), 8, 3)
    y, rates = keep_labels(truth, 20), np.random.default_rng(0).gamma(0.3, 0.1, (3, 500))
    words = sparse.csr_array(np.random.default_rng(1).poisson(rates[truth]))
    cases = [
        *(("joint-mixture", X, method, 1e-3) for method in ("em", "map")),
        *(("joint-mixture", X, method, 0.03) for method in ("laplace", "svi", "nuts", "gibbs")),
        *(("text-mixture", words, "em", 1e-3), ("auto", X, "auto", 0.01)),
    ]
    for model, rows, method, tolerance in cases:
        on_cpu, first, second = (
            ssl_ppl.fit(model, rows, y, method=method, device=device).predict_proba(rows)
            for device in (CPU, DEVICE, DEVICE)
        )
        apart, again = np.abs(first - on_cpu).max(), np.abs(first - second).max()
        if apart > tolerance or again > 0:
            FAILED.append(f"{model} by {method}")
        yield f"`{model}`", method, f"{apart:.0e}", f"{again:.0e}"


def em_iteration():
    """The floor is one reading of the rows, or the arithmetic of scoring and summing them."""
    bandwidth, operations = limits()
    for covariance, count, width in (("diag", 2**24, 8), ("diag", 2**22, 64), ("full", 2**21, 64)):
        X, truth = blobs(count // SHRINK, width, 10, spread=0.3)
        fit = partial(ssl_ppl.fit, JointMixture(covariance=covariance), X, keep_labels(truth, 10))
        fit = partial(fit, method="em", tol=0, restarts=1)
        on_cpu, own = (
            milliseconds_a_step(lambda n, fit=fit, on=on: fit(max_iter=n, device=on), steps, 2)
            for on, steps in ((CPU, 20), (DEVICE, 20 if DEVICE == CPU else 300))
        )
        work = 4 * X.size * 10 * (width / 2 if covariance == "full" else 2)
        floor = 1000 * max(X.nbytes / bandwidth, work / operations)
        shape = f"{len(X):,} x {width}, {covariance}"
        yield shape, f"{on_cpu:.1f}", f"{own:.2f}", f"{floor:.2f}", f"{floor / own:.0%}"


def nuts():
    """Warm effective samples a second, on the diagonal mixture of `sampling.py`."""
    for count in (10_000, 1_000_000)[: 1 if DEVICE == CPU else 2]:
        case, rates = posteriors.Diagonal(max(count // SHRINK, 500)), []
        for sampler, device in (
            (sampling.stock, DEVICE),
            *((sampling.ours, d) for d in (CPU, DEVICE)),
        ):
            with jax.default_device(device):
                sample = sampler(case)
                seconds, draws = [timed(sample, seed) for seed in (0, 1)][1]
            rates.append(sum(sampling.smallest_size(draws, i) for i in (0, 1)) / seconds)
        yield f"{len(case.X):,}", *(f"{rate:,.0f}" for rate in rates), f"{rates[2] / rates[0]:.1f}"


def prediction():
    """Warm seconds of `predict_proba`, from rows on the host to probabilities on the host."""
    X, truth = blobs(2**21 // SHRINK, 16, 5)
    y = keep_labels(truth[:5000], 20)
    cases = ("joint-mixture", "em", 1), ("joint-mixture", "laplace", 8), ("auto", "auto", 2)
    for model, method, part in cases:
        fitted, seconds = ssl_ppl.fit(model, X[:5000], y, method=method, device=CPU), []
        for device in (CPU, DEVICE):
            with jax.default_device(device):
                seconds.append(best_time(fitted.predict_proba, X[: len(X) // part], repeats=2))
        yield f"`{model}` by {method}", f"{len(X) // part:,}", *(f"{s:.2f}" for s in seconds)


FAILED = []
TABLES = {
    "agreement": (agreement, ["model", "back end", "from the CPU", "from itself"]),
    "em": (em_iteration, ["an EM iteration (ms)", "CPU", "device", "floor", "share of the limit"]),
    "nuts": (nuts, ["rows", "stock NumPyro", "ours, CPU", "ours, device", "times stock NumPyro"]),
    "prediction": (prediction, ["prediction (s)", "rows", "CPU", "device"]),
}

if __name__ == "__main__":
    args = arguments(__doc__, only=",".join(TABLES))
    warnings.simplefilter("ignore", ssl_ppl.ConvergenceWarning)
    describe_machine()
    print("Limits: {:,.0f} GB/s, and {:,.0f} GFLOP/s.\n".format(*np.divide(limits(), 1e9)))
    for rows, header in map(TABLES.get, args.only.split(",")):
        table(header, rows())
    sys.exit(f"These differ: {', '.join(FAILED)}." if FAILED else 0)
