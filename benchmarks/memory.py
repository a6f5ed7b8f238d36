"""Peak memory of an EM fit as rows grow, and what a second fit compiles. Each in a new process.

"The data" is the caller's X and y, and the fit's one packed copy of the rows, labels and weights.
"""

import json
import resource
import sys
import warnings

import jax
from common import arguments, blobs, describe_machine, in_new_process, keep_labels, table

COLUMNS = 32


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def ours(X, y):
    from ssl_ppl import fit
    from ssl_ppl.core.runtime.numerics import padded_size

    compiled = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event.endswith("backend_compile_duration"))
    )
    fit("joint-mixture", X, y, max_iter=5, tol=0)
    peak, first = peak_megabytes(), sum(compiled)
    fit("joint-mixture", X, y, max_iter=5, tol=0, seed=1)
    packed = padded_size(len(X)) * 4 * (COLUMNS + 2)
    return peak - packed / 2**20, f"{first}, then {sum(compiled) - first}"


def peer(X, y):
    from sklearn.mixture import GaussianMixture

    warnings.filterwarnings("ignore", module="sklearn")
    GaussianMixture(10, covariance_type="diag", max_iter=5, init_params="random_from_data").fit(X)
    return peak_megabytes(), ""


def measure(who, num_rows):
    X, truth = blobs(num_rows, COLUMNS, 10)
    y = keep_labels(truth, 10)
    peak, compilations = {"ours": ours, "peer": peer}[who](X, y)
    return round(peak - (X.nbytes + y.nbytes + truth.nbytes) / 2**20), compilations


def compare():
    for num_rows in (50_000, 500_000, 5_000_000):
        other, own = (
            in_new_process(__file__, "--rows", num_rows, "--only", w) for w in ("peer", "ours")
        )
        yield f"{num_rows:,} x {COLUMNS}", other[0], *own


if __name__ == "__main__":
    args = arguments(__doc__, rows=0, only="")
    if args.only:
        print(json.dumps(measure(args.only, args.rows)))
    else:
        rows = list(compare())
        describe_machine()
        table(["rows x columns", "scikit-learn (MB)", "ssl_ppl (MB)", "compilations"], rows)
