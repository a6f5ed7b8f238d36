"""`auto` at its defaults beside scikit-learn and GraphLearning: error, log loss and honesty.

The Chapelle suite needs only `pip install ".[bench]"`. The tables suite also needs `--data`.
Peers get the Chapelle sets as they are, and other tables with standardised columns.
"""

import warnings

import graphlearning
import numpy as np
import pandas as pd
from common import arguments, describe_machine, table
from datasets import CHAPELLE, chapelle, misleading, ordinary_table, random_splits
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC

import ssl_ppl

DEVELOPMENT = ["digits", "wine", "vehicle", "mfeat-fou", "mfeat-kar", "mfeat-mor"]
CHECK = ["satimage", "breast_cancer", "mfeat-fac", "mfeat-pix", "mfeat-zer"]


def peers(X, y, graph):
    """Each peer's predicted classes, and its probabilities if it has any."""
    known = np.flatnonzero(y >= 0)
    logistic = LogisticRegression(max_iter=1000)
    fits = {
        "logistic": logistic.fit(X[known], y[known]),
        "SVC": SVC(C=10, probability=True, random_state=0).fit(X[known], y[known]),
        "SelfTraining": SelfTrainingClassifier(logistic).fit(X, y),
    }
    for name, fitted in fits.items():
        yield name, fitted.predict(X), fitted.predict_proba(X)
    spreading = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9).fit(X, y)
    yield "LabelSpreading", spreading.transduction_, spreading.label_distributions_
    for name in ("laplace", "poisson"):
        learner = getattr(graphlearning.ssl, name)(graph)
        yield (
            name.title(),
            np.unique(y[known])[learner.fit_predict(known, dense_codes(y[known]))],
            None,
        )


def dense_codes(labels):
    return np.unique(labels, return_inverse=True)[1]


def scores(predicted, p, truth, y):
    test = y < 0
    result = {"error": 100 * np.mean(predicted[test] != truth[test])}
    if p is None:
        return result
    classes = np.unique(y[~test])
    own = (p[test] * (truth[test, None] == classes)).sum(1)
    confidence, correct = p[test].max(1), classes[p[test].argmax(1)] == truth[test]
    gaps = np.bincount((10 * confidence).astype(int).clip(0, 9), confidence - correct)
    return result | {
        "log loss": -np.log(own.clip(1e-6)).mean(),
        "ECE": abs(gaps).sum() / test.sum(),
    }


def runs(name, labels, X, truth, splits, standardise):
    for_peers = scale(X) if standardise else X
    if sparse.issparse(X):
        for_peers = sparse.csr_matrix(X)
    distances, neighbours = NearestNeighbors(n_neighbors=11).fit(for_peers).kneighbors(for_peers)
    graph = graphlearning.weightmatrix.knn(None, 10, knn_data=(neighbours, distances))
    for y in splits:
        case, y = {"set": name, "labels": labels}, y.astype(int)
        fitted = ssl_ppl.fit("auto", X, y)
        p, summary = fitted.predict_proba(X), fitted.summary()
        own = scores(fitted.classes[p.argmax(1)], p, truth, y)
        low, high = summary.error_interval
        honesty = {"interval holds": 1.0 * (low <= own["error"] / 100 <= high)}
        honesty |= {
            verdict: 1.0 * (summary.verdict == verdict) for verdict in ("helped", "did not help")
        }
        yield case | {"method": "auto"} | own | honesty
        for method, predicted, p in peers(for_peers, y, graph):
            yield case | {"method": method} | scores(predicted, p, truth, y)


def cases(suite, folder, repeats):
    if suite == "chapelle":
        for count in (100, 10):
            for name in CHAPELLE:
                if (name, count) != ("COIL", 10):
                    yield name, f"{count} labels", *chapelle(name, count), False
        return
    names = ["stripes", "cut blobs", "cut moons"] if suite == "misleading" else DEVELOPMENT + CHECK
    for per_class in (2, 10, 50) if suite == "misleading" else (2, 10):
        for name in names:
            X, truth = misleading(name) if suite == "misleading" else ordinary_table(folder, name)
            yield (
                name,
                f"{per_class} a class",
                X,
                truth,
                random_splits(truth, per_class, repeats),
                True,
            )


def report(results):
    for labels, group in results.groupby("labels", sort=False):
        errors = group.pivot_table("error", "method", "set", sort=False)
        if set(CHECK) <= set(errors):
            errors = errors.assign(
                mean=errors.mean(axis=1), **{"mean of the check sets": errors[CHECK].mean(axis=1)}
            )
        else:
            errors["mean"] = errors.mean(axis=1)
        errors = errors.round(1).join(group.groupby("method")[["log loss", "ECE"]].mean().round(3))
        table([f"error (%), {labels}", *errors], errors.astype(object).fillna("").itertuples())
        own = group[group["method"] == "auto"][["interval holds", "helped", "did not help"]].mean()
        print("Share of auto's runs: " + ", ".join(f"{k} {v:.2f}" for k, v in own.items()) + "\n")


if __name__ == "__main__":
    args = arguments(__doc__, suite="chapelle", repeats=10)
    if args.suite not in ("chapelle", "tables", "misleading") or (
        args.suite == "tables" and not args.data
    ):
        raise SystemExit("Use --suite chapelle, --suite misleading, or --suite tables --data DIR.")
    warnings.filterwarnings("ignore", module="sklearn|graphlearning")
    describe_machine()
    every_case = cases(args.suite, args.data, args.repeats)
    report(pd.DataFrame(run for case in every_case for run in runs(*case)))
