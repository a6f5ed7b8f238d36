"""Fit and predict tables on disk as they grow to ten million rows, each in a new process.

"Own" memory is the peak of the anonymous pages, sampled 50 times a second (Linux). "Resident" also
counts pages of files, which the system may drop at any time. Last, NUTS on a million rows in
float32 beside float64.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import arguments, blobs, describe_machine, keep_labels, table, timed, watched

COLUMNS, CLASSES, PART = 32, 10, 500_000
SVI = {"method": "svi", "batch_size": 4096, "num_samples": 20}
FITS = {
    "em": ("joint-mixture", {}),
    "map": ("joint-mixture", {"method": "map"}),
    "svi": ("joint-mixture", SVI),
    "auto": ("auto", {}),
}


def write_tables(folder, num_rows):
    """The same rows as rows.npy, and with a column of labels as table.parquet."""
    rng = np.random.default_rng(0)
    means = 0.6 * rng.normal(size=(CLASSES, COLUMNS)).astype(np.float32)
    truth = rng.integers(CLASSES, size=num_rows, dtype=np.int8)
    y = keep_labels(truth, 10)
    np.savez(folder / "labels.npz", y=y, truth=truth)
    X = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (num_rows, COLUMNS))
    schema = pa.schema([*((f"x{j}", pa.float32()) for j in range(COLUMNS)), ("label", pa.int8())])
    with pq.ParquetWriter(folder / "table.parquet", schema, use_dictionary=False) as writer:
        for start in range(0, num_rows, PART):
            own = slice(start, start + PART)
            X[own] = means[truth[own]] + rng.standard_normal(X[own].shape, np.float32)
            writer.write_table(
                pa.table([*X[own].T, pa.array(y[own], mask=y[own] < 0)], schema=schema)
            )
    X.flush()


def job(folder, source, name):
    import ssl_ppl

    (model, options), labels = FITS[name], np.load(folder / "labels.npz")
    X, y = folder / source, labels["y"] if source == "rows.npy" else "label"
    fitting, fitted = timed(ssl_ppl.fit, model, X, y, **options)
    predicting, predicted = timed(fitted.predict, X)
    return fitting, predicting, 100 * np.mean(predicted != labels["truth"])


def from_disk(largest):
    for num_rows in (largest // 4, largest // 2, largest):
        with tempfile.TemporaryDirectory() as name:
            write_tables(folder := Path(name), num_rows)
            cases = [("rows.npy", "em"), ("table.parquet", "em")]
            cases += [("rows.npy", fit) for fit in ("map", "svi", "auto") if num_rows == largest]
            for source, fit in cases:
                output, _, peaks = watched(__file__, "--data", folder, "--only", f"{source}:{fit}")
                figures = (f"{figure:.1f}" for figure in json.loads(output))
                yield f"{num_rows:,}", source, fit, *figures, *peaks
            arguments = "fit", folder / "table.parquet", "--label", "label", "--out"
            _, seconds, peaks = watched(
                "-m", "ssl_ppl", *arguments, folder / "out.parquet", "--model", "joint-mixture"
            )
            yield (
                f"{num_rows:,}",
                "table.parquet",
                "`ssl-ppl fit`",
                f"{seconds:.1f}",
                "",
                "",
                *peaks,
            )


def precision():
    import jax
    from numpyro.diagnostics import effective_sample_size

    import ssl_ppl

    X, truth = blobs(1_000_000, 8, 4)
    fits = []
    for is_wide in (False, True):
        with jax.enable_x64(is_wide):
            options = {"method": "nuts", "num_samples": 500, "seed": int(is_wide)}
            fits.append(ssl_ppl.fit("joint-mixture", X, keep_labels(truth, 10), **options))
    for name in fits[0].draws:
        narrow, wide = (fit.draws[name] for fit in fits)
        error = np.sqrt(sum(x.var((0, 1)) / abs(effective_sample_size(x)) for x in (narrow, wide)))
        z = (narrow.mean((0, 1)) - wide.mean((0, 1))) / error
        ratio = narrow.std((0, 1)) / wide.std((0, 1))
        yield name, f"{np.sqrt(np.mean(z**2)):.2f}", f"{abs(z).max():.1f}", f"{ratio.mean():.3f}"
    for statistic in ("acceptance_rate", "step_size"):
        yield statistic, *(f"{fit.sample_stats[statistic].mean():.2f}" for fit in fits), ""


if __name__ == "__main__":
    args = arguments(__doc__, rows=10_000_000, only="")
    if args.only:
        print(json.dumps(job(args.data, *args.only.split(":"))))
    else:
        describe_machine()
        measures = ["fit (s)", "predict (s)", "error (%)", "own (MB)", "resident (MB)"]
        table(["rows x 32", "file", "fit", *measures], from_disk(args.rows))
        gaps = ["root-mean-square gap of the means, in standard errors", "largest"]
        table(["float32 against float64", *gaps, "ratio of the spreads"], precision())
