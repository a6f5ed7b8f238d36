"""Time and memory of zoo entries through `fit`, the estimator and the command line.

Every cell is from a new process. Cold is its first fit, imports included; warm is a fit to other
rows of the same shape. The estimator and the command also label every row, and the command reads
and writes Parquet. Its warm run is a second process, which finds compiled code on disk.

`--methods all` runs every back end that applies; the default is each entry's own.
"""

import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import arguments, describe_machine, keep_labels, table, timed, watched
from datasets import curved_classes
from peers import PEERS
from scipy import sparse

SHAPES = {"small": (480, 9, 3, 8), "large": (100_000, 25, 6, 20)}  # the last is labels a class
OF_EXTRAS = {"mixture-coaching": "coach", "response-coaching": "coach", "multitask": "task"}


def rows_for(name, size, seed):
    num_rows, num_columns, num_classes, per_class = SHAPES[size]
    X, truth = curved_classes(num_rows, num_columns, num_classes, 1.2, seed)
    if name == "text-mixture":
        rng = np.random.default_rng(seed)
        topics = rng.permuted(np.tile(np.arange(2000), (num_classes, 1)), axis=1)
        ranks = rng.zipf(1.2, (num_rows, 30)) % 2000
        words = np.where(rng.random(ranks.shape) < 0.3, topics[truth[:, None], ranks], ranks)
        cells = np.repeat(np.arange(num_rows), 30), words.ravel()
        X = sparse.csr_array((np.ones(words.size, np.float32), cells), (num_rows, 2000))
    return X, keep_labels(truth, per_class).astype(int), truth


def ours(name, method, interface):
    def fit(X, y):
        import ssl_ppl

        entry, half = ssl_ppl.models.ZOO.get(name), X.shape[1] // 2
        model = entry(views=[slice(half), slice(half, None)]) if hasattr(entry, "views") else name
        extras = {OF_EXTRAS[name]: X[:, 0] > 0} if name in OF_EXTRAS else None
        if name == "annotators":  # Each label becomes the vote of two sources.
            extras, y = {"votes": np.column_stack([y, y])}, None
        if interface == "fit":
            fitted = ssl_ppl.fit(model, X, y, method=method, extras=extras)
        else:
            fitted = ssl_ppl.SemiSupervisedClassifier(model, method).fit(X, y, extras=extras)
        return lambda rows: fitted.predict(rows, extras=extras)

    return fit


def job(name, method, size, who):
    """Seconds of the cold fit, the warm fit and a warm prediction, and the error."""
    warnings.simplefilter("ignore")
    fit = ours(name, method, who) if who in ("fit", "estimator") else PEERS[name][who]
    X, y, _ = rows_for(name, size, 0)
    cold, predict = timed(fit, X, y)
    predict(X)
    X, y, truth = rows_for(name, size, 1)
    warm, predict = timed(fit, X, y)
    predicting, predicted = timed(predict, X)
    return cold, warm, predicting, 100 * np.mean(predicted != truth)


def in_python(*case):
    output, _, (_, resident) = watched(__file__, "--job", ":".join(case))
    return *json.loads(output.splitlines()[-1]), resident


def on_the_command_line(name, method, size):
    import polars as pl

    with tempfile.TemporaryDirectory() as folder:
        path, out, seconds = Path(folder, "in.parquet"), Path(folder, "out.parquet"), []
        for seed in (0, 1):
            X, y, _ = rows_for(name, size, seed)
            if sparse.issparse(X):
                X = {"text": [" ".join(f"w{i}" for i in row) for row in X.tolil().rows]}
            pl.DataFrame(X).with_columns(label=pl.Series(y)).write_parquet(path)
            options = "--label", "label", "--model", name, "--method", method, "--out", out
            try:
                run = watched(
                    "-m", "ssl_ppl", "fit", path, *options, env={"XDG_CACHE_HOME": folder}
                )
            except subprocess.CalledProcessError:  # It needs views or extras.
                return ""
            seconds.append(run[1])
    return brief(*seconds)


def brief(*seconds):
    return " / ".join(f"{x:.2g}" if x < 10 else f"{x:.0f}" for x in seconds)


def measure(name, method, size, interfaces):
    cold, warm, predicting, error, memory = in_python(name, method, size, "fit")
    yield from (f"`{name}`", method, brief(cold, warm), brief(predicting), memory, f"{error:.0f}")
    yield (
        brief(*in_python(name, method, size, "estimator")[:2]) if "estimator" in interfaces else ""
    )
    yield on_the_command_line(name, method, size) if "command" in interfaces else ""
    peers = {who: in_python(name, "", size, who) for who in PEERS.get(name, ()) if method == "auto"}
    if peers:
        who, theirs = min(peers.items(), key=lambda peer: peer[1][1] + peer[1][2])
        yield f"{who}: {brief(*theirs[:3])}, {theirs[3]:.0f}%"
        yield f"{(theirs[1] + theirs[2]) / (warm + predicting):.2g}"


if __name__ == "__main__":
    everything = {"sizes": "small,large", "interfaces": "estimator,command"}
    args = arguments(__doc__, only="", methods="auto", job="", **everything)
    if args.job:
        raise SystemExit(print(json.dumps(job(*args.job.split(":")))))
    from ssl_ppl.models import ZOO

    describe_machine()
    cases = [
        (name, method)
        for name in (args.only.split(",") if args.only else ["auto", *ZOO])
        for method in (
            getattr(ZOO.get(name), "back_ends", ["auto"])
            if args.methods == "all"
            else args.methods.split(",")
        )
    ]
    header = ["method", "`fit`, cold / warm (s)", "predict (s)", "peak (MB)", "error (%)"]
    header += ["estimator (s)", "command (s)", "fastest peer: cold / warm / predict (s), error"]
    for size in args.sizes.split(","):
        title = "{:,} x {}, {} classes".format(*SHAPES[size])
        rows = ([*measure(*case, size, args.interfaces), "", ""][:10] for case in cases)
        table([title, *header, "times as fast, warm"], rows)
