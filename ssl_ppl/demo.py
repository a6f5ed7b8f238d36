"""Handwritten digits from a few labels a class, with and without the unlabelled images."""

from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from ssl_ppl.estimator import SemiSupervisedClassifier


class Outcome(NamedTuple):
    num_labelled: int
    num_unlabelled: int
    labels_only_error: float
    error: float


def digits(labels_per_class: int, seed: int) -> Outcome:
    """Both errors are measured on the rows whose labels were hidden."""
    X, truth = load_digits(return_X_y=True)
    rng = np.random.default_rng(seed)
    y = np.full_like(truth, -1)
    for digit in range(10):
        y[rng.choice(np.flatnonzero(truth == digit), labels_per_class, replace=False)] = digit
    known = y >= 0
    alone = SemiSupervisedClassifier(random_state=seed).fit(X[known], y[known])
    with_pool = SemiSupervisedClassifier(random_state=seed).fit(X, y)
    errors = (
        np.mean(p[~known] != truth[~known]) for p in (alone.predict(X), with_pool.transduction_)
    )
    return Outcome(int(known.sum()), int((~known).sum()), *map(float, errors))
