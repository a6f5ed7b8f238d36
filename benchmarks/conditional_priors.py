"""The conditional priors at their defaults: error (%), beside labels alone and scikit-learn."""

import warnings

import numpy as np
from common import arguments, describe_machine, keep_labels, table, timed
from datasets import chapelle, curved_classes, multi_view, random_splits
from sklearn.semi_supervised import LabelSpreading

import ssl_ppl
from ssl_ppl.models import CoTraining


def label_spreading(X, y):
    return LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9).fit(X, y).transduction_


def ours(model):
    return lambda X, y: ssl_ppl.fit(model, X, y).predict(X)


def mean_error(predict, X, truth, splits):
    return f"{100 * np.mean([np.mean((predict(X, y) != truth)[y < 0]) for y in splits]):.1f}"


def on_chapelle():
    models = dict.fromkeys(["g241c", "g241d"], "cluster-kernel")
    for name, model in (models | dict.fromkeys(["Digit1", "USPS", "COIL"], "graph-prior")).items():
        data = chapelle(name, 100)
        yield (
            name,
            model,
            *(mean_error(f, *data) for f in (ours(model), ours("gp"), label_spreading)),
        )


def on_webkb(folder):
    """Blum and Mitchell's protocol: 263 pages are held out, and 3 + 9 of the rest labelled."""
    X, truth, views = multi_view(folder, "webkb_course")
    errors = []
    for seed in range(20):
        test, train = np.split(np.random.default_rng(seed).permutation(len(truth)), [263])
        y = keep_labels(truth[train], [9, 3], seed)
        fits = (ssl_ppl.fit(model, X[train], y) for model in with_and_without_agreement(views))
        errors.append([np.mean(fitted.predict(X[test]) != truth[test]) for fitted in fits])
    return "WebKB course", "3 + 9", *(f"{100 * error:.1f}" for error in np.mean(errors, 0))


def with_and_without_agreement(views):
    return CoTraining(views), CoTraining(views, agreement=0.0), "logistic"


def on_views(folder):
    yield on_webkb(folder)
    for name in ("mfeat", "cora"):
        X, truth, views = multi_view(folder, name)
        for per_class in (2, 5):
            splits = random_splits(truth, per_class, 5)
            errors = (
                mean_error(ours(m), X, truth, splits) for m in with_and_without_agreement(views)
            )
            yield name, f"{per_class} a class", *errors


def on_a_large_pool():
    """The first row of ours includes compilation."""
    for noise in (1.0, 0.5):
        X, truth = curved_classes(100_000, 16, 26, noise)
        y = keep_labels(truth, 10)
        for name, predict in (
            ("LabelSpreading", label_spreading),
            ("graph-prior", ours("graph-prior")),
        ):
            seconds, predicted = timed(predict, X, y)
            yield name, noise, f"{seconds:.1f}", f"{100 * np.mean(predicted != truth):.1f}"


if __name__ == "__main__":
    args = arguments(__doc__, needs_data=True)
    warnings.filterwarnings("ignore", module="sklearn")
    describe_machine()
    table(["100,000 x 16, 26 classes", "noise", "fit and predict (s)", "error"], on_a_large_pool())
    table(["set, 100 labels", "model", "error", "gp", "LabelSpreading"], on_chapelle())
    table(["set", "labels", "co-training", "no agreement", "logistic"], on_views(args.data))
