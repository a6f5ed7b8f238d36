"""Tables from files: the error on Titanic from 40 labels, and the time to read and write."""

import tempfile
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import arguments, blobs, describe_machine, keep_labels, table, timed
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ssl_ppl
from ssl_ppl.app.cli.labelling import fit_table
from ssl_ppl.app.cli.options import TrainingOptions
from ssl_ppl.app.cli.training import TrainingTable
from ssl_ppl.tables.datasets import read_dataset
from ssl_ppl.tables.files.predictions import prediction_columns
from ssl_ppl.tables.files.writing.formats import write_table


def on_labels_only(classifier, frame, known):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = make_column_transformer(
        (numbers, ["pclass", "age", "sibsp", "parch", "fare"]),
        (OneHotEncoder(handle_unknown="ignore"), ["sex", "embarked"]),
    )
    pipeline = make_pipeline(encoder, classifier)
    return pipeline.fit(frame[known], frame.survived[known]).predict(frame)


def by_command(frame, known, folder):
    path, out = folder / "titanic.csv", folder / "out.csv"
    frame.assign(survived=frame.survived.astype("Int64").where(known)).to_csv(path, index=False)
    fit_table(TrainingOptions(path, "survived"), "auto", "auto", out)
    return pd.read_csv(out).predicted


def titanic(data, repeats, folder):
    frame = pd.read_csv(data / "tables" / "titanic.csv")
    draws = [np.random.default_rng(seed).permutation(len(frame)) < 40 for seed in range(repeats)]
    forest = RandomForestClassifier(random_state=0)
    fits = {
        "ssl-ppl fit": lambda known: by_command(frame, known, folder),
        "random forest": lambda known: on_labels_only(forest, frame, known),
        "logistic regression": lambda known: on_labels_only(LogisticRegression(), frame, known),
    }
    for name, fit in fits.items():
        errors = 100 * np.array([(fit(k) != frame.survived)[~k].mean() for k in draws])
        yield name, f"{errors.mean():.1f}", f"{errors.std(ddof=1) / np.sqrt(repeats):.1f}"


def large_table(num_rows):
    """An identifier, ten real columns, a category, and 30 labels."""
    X, truth = blobs(num_rows, 10, 3)
    y, rng = keep_labels(truth, 10), np.random.default_rng(0)
    return pl.DataFrame(X.astype(float).round(4)).with_columns(
        id=np.arange(num_rows),
        site=pl.Series(["north", "south", "east"]).gather(rng.integers(3, size=num_rows)),
        label=pl.Series([None, "a", "b", "c"]).gather(y + 1),
    )


def stages(num_rows, folder):
    frame = large_table(num_rows)
    for suffix, write in {"csv": frame.write_csv, "parquet": frame.write_parquet}.items():
        write(path := folder / f"large.{suffix}")
        reading, training = timed(TrainingTable.read, TrainingOptions(path, "label"))
        typing, dataset = timed(read_dataset, training.X, None, {})
        fitting, fitted = timed(ssl_ppl.fit, "auto", dataset.X, training.labels.y)
        predicting, p = timed(fitted.predict_proba, dataset.X)
        writing, _ = timed(write_with, folder / f"out.{suffix}", training.table, fitted.classes, p)
        yield suffix, *(f"{s:.1f}" for s in (reading, typing, writing, fitting, predicting))


def write_with(path, rows, classes, p):
    write_table(path, rows._replace(cells=rows.cells.hstack(prediction_columns(classes, p, []))))


if __name__ == "__main__":
    args = arguments(__doc__, needs_data=True, repeats=10, rows=1_000_000)
    describe_machine()
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        if args.rows:
            steps = ["read", "type and encode", "write", "fit", "predict"]
            table(["format", *(f"{step} (s)" for step in steps)], stages(args.rows, Path(folder)))
        if args.repeats:
            rows = titanic(args.data, args.repeats, Path(folder))
            table(["Titanic, 40 labels", "error (%)", "standard error"], rows)
