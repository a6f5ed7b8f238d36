"""Handwritten digits from a few labels a class, with and without the unlabelled images."""

import numpy as np
from sklearn.datasets import load_digits

from ssl_ppl.app.estimator import SemiSupervisedClassifier


def digits(labels_per_class: int, seed: int) -> str:
    """Return the fit's summary, and the true errors on the rows whose labels were hidden."""
    X, truth = load_digits(return_X_y=True)
    rng = np.random.default_rng(seed)
    y = np.full_like(truth, -1)
    for digit in range(10):
        y[rng.choice(np.flatnonzero(truth == digit), labels_per_class, replace=False)] = digit
    known = y >= 0
    with_pool = SemiSupervisedClassifier(random_state=seed).fit(X, y)
    alone = SemiSupervisedClassifier("gp", random_state=seed).fit(X[known], y[known])
    predictions = alone.predict(X), with_pool.transduction_
    labels_only_error, error = (np.mean((p != truth)[~known]) for p in predictions)
    return (
        f"Handwritten digits, 8 x 8 pixels.\n\n{with_pool.summary()}\n\n"
        "True error on the unlabelled images:\n"
        f"  labels only               {labels_only_error:6.1%}\n"
        f"  with the unlabelled rows  {error:6.1%}"
    )
