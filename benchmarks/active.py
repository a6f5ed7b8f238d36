"""Active learning: how many labels each strategy needs, and what a round of the loop costs.

`--suite curves` needs `--data` and `pip install ".[bench]"`. The fit sees all the rows. For each
seed a random quarter of them are never asked about, and the error is measured on those.
"""

import json
import sys

import numpy as np
from common import arguments, describe_machine, in_new_process, keep_labels, table, timed
from datasets import chapelle, curved_classes, multi_view, ordinary_table

import ssl_ppl

BUDGET, RANDOM_DRAWS = 100, 4


def load(folder, name):
    if name in ("USPS", "COIL"):
        return chapelle(name, 100)[:2]
    return multi_view(folder, name)[:2] if name == "mfeat" else ordinary_table(folder, name)


def fit_and_score(model, X, truth, known, test):
    """While the labels hold one class there is no fit, and that class is the prediction."""
    if len(set(truth[known])) < 2:
        return None, 100 * np.mean(truth[test] != truth[known[0]])
    fitted = ssl_ppl.fit(
        model, X, np.where(np.isin(np.arange(len(truth)), known), truth, -1), unlabeled=-1
    )
    return fitted, 100 * np.mean(fitted.predict(X[test]) != truth[test])


def curve(model, X, truth, pool, test, strategy, batch, seed):
    """The error after each batch, starting with no label and no knowledge of the classes."""
    fitted, asked = None, np.zeros(0, int)
    while len(asked) < BUDGET:
        new = ssl_ppl.suggest(fitted, X[pool], batch, strategy=strategy, labeled=asked, seed=seed)
        asked = np.append(asked, new)
        fitted, error = fit_and_score(model, X, truth, pool[asked], test)
        yield error


def curves(args, name):
    X, truth = load(args.data, name)
    errors, target = {strategy: [] for strategy in args.strategies.split(",")}, []
    for seed in range(args.start, args.start + args.seeds):
        rng = np.random.default_rng(seed)
        test, pool = np.split(rng.permutation(len(truth)), [len(truth) // 4])
        for _ in range(RANDOM_DRAWS):
            known = rng.choice(pool, BUDGET, replace=False)
            target.append(fit_and_score(args.model, X, truth, known, test)[1])
        for strategy, runs in errors.items():
            runs.append([*curve(args.model, X, truth, pool, test, strategy, args.batch, seed)])
    for strategy, runs in errors.items():
        yield name, f"{np.mean(target):.1f}", strategy, *figures(np.array(runs), target, args.batch)


def figures(runs, target, batch):
    """The mean error at a few counts, and the labels that reach the error of 100 random ones."""
    counts, mean = batch * np.arange(1, runs.shape[1] + 1), runs.mean(0)
    yield from (f"{np.interp(count, counts, mean):.1f}" for count in (20, 30, 50, 100))
    yield next((count for count in counts[mean <= np.mean(target)]), f">{BUDGET}")
    reached = runs <= np.reshape(target, (len(runs), -1)).mean(1, keepdims=True)
    yield " ".join(str(counts[own.argmax()]) if own.any() else "-" for own in reached)


def rounds(model):
    """Seconds for the first fit, and for each later round's fit and suggestion."""
    X, truth = curved_classes(10_000, 50, 5)
    y, clf = keep_labels(truth, 2), ssl_ppl.SemiSupervisedClassifier(model)
    first, fits, suggestions = timed(clf.fit, X, y)[0], [], []
    for _ in range(10):
        seconds, rows = timed(clf.suggest, X, 10)
        y[rows] = truth[rows]
        suggestions.append(seconds)
        fits.append(timed(clf.fit, X, y)[0])
    return [first, np.median(fits), max(fits), suggestions[0], np.median(suggestions)]


if __name__ == "__main__":
    if sys.argv[1:2] == ["rounds"]:
        print(json.dumps(rounds(sys.argv[2])))
        raise SystemExit
    args = arguments(
        __doc__,
        suite="curves",
        model="auto",
        sets="digits,satimage,USPS,COIL,mfeat",
        strategies="variance,margin,random",
        batch=10,
        seeds=5,
        start=0,
    )
    describe_machine()
    if args.suite == "rounds":
        header = ["model", "first fit (s)", "refit", "slowest refit", "first suggest", "suggest"]
        times = ((m, in_new_process(__file__, "rounds", m)) for m in args.model.split(","))
        table(header, ([model, *(f"{s:.2f}" for s in seconds)] for model, seconds in times))
    elif args.suite == "curves" and args.data:
        header = ["set", "100 random", "strategy", "20", "30", "50", "100", "labels", "by seed"]
        table(header, (row for name in args.sets.split(",") for row in curves(args, name)))
    else:
        raise SystemExit("Use --suite rounds, or --suite curves --data DIR.")
