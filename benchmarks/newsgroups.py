"""20 Newsgroups: `text-mixture` at its defaults, beside naive Bayes on the labels alone.

The earlier posts are the training rows and the later posts the test rows.
"""

import numpy as np
from common import arguments, describe_machine, keep_labels, read_sparse, table, timed
from sklearn.naive_bayes import MultinomialNB
from sklearn.semi_supervised import SelfTrainingClassifier

import ssl_ppl


def accuracies(folder, repeats):
    archive = np.load(folder / "news20.npz")
    X, truth, is_test = read_sparse(archive), archive["y"], archive["is_test"]
    train, test = X[~is_test], X[is_test]
    fits = {
        "naive Bayes, labels only": lambda y: MultinomialNB().fit(train[y >= 0], y[y >= 0]),
        "SelfTrainingClassifier": lambda y: SelfTrainingClassifier(MultinomialNB()).fit(train, y),
        "text-mixture": lambda y: ssl_ppl.fit("text-mixture", train, y),
        "auto": lambda y: ssl_ppl.fit("auto", train, y),
    }
    for name, fit in fits.items():
        row = [name]
        for per_class in (2, 15):
            labels = [keep_labels(truth[~is_test], per_class, seed) for seed in range(repeats)]
            seconds, fitted = zip(*(timed(fit, y) for y in labels), strict=True)
            accuracy = np.mean([model.predict(test) == truth[is_test] for model in fitted])
            row += [f"{100 * accuracy:.1f}", f"{np.median(seconds):.2f}"]
        yield row


if __name__ == "__main__":
    args = arguments(__doc__, needs_data=True, repeats=10)
    describe_machine()
    header = ["model", "40 labels (%)", "fit (s)", "300 labels (%)", "fit (s)"]
    table(header, accuracies(args.data, args.repeats))
