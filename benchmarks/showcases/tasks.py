"""The entries that learn from coaching variables, related tasks or related images."""

from itertools import combinations

import numpy as np
from datasets import ordinary_table, random_splits
from real_sets import real_set

import ssl_ppl
from showcases import Showcase, mean_error
from ssl_ppl import models

PAIRS = list(combinations(range(10), 2))


def coached(entry, view, columns=slice(None)):
    """The rows are one view of mfeat's digits, and the coach is taken from another."""

    def errors(folder, repeats):
        X, truth = ordinary_table(folder, "mfeat-kar")
        extras = {"coach": ordinary_table(folder, f"mfeat-{view}")[0][:, columns]}
        rows = X, truth, random_splits(truth, 4, repeats)
        return mean_error(entry, *rows, extras), mean_error("logistic", *rows)

    return errors


def pairs_of_digits(folder, repeats):
    """Each task is to tell two digits apart, and has rows of its own. Every fifth task is new."""
    X, digit = real_set(folder, "mfeat-kar")
    tasks_of = [[task for task, pair in enumerate(PAIRS) if d in pair] for d in range(10)]
    task = np.array([tasks_of[d][row % 9] for row, d in enumerate(digit)])
    truth, is_new = 1 * (digit == np.array(PAIRS)[task, 1]), task % 5 == 0
    errors = []
    for seed in range(repeats):
        y, rng = np.where(is_new, -1, truth), np.random.default_rng(seed)
        for group in np.unique((2 * task + truth)[is_new]):
            y[rng.choice(np.flatnonzero(2 * task + truth == group))] = group % 2
        extras = {"task": task}
        shared = ssl_ppl.fit(models.Multitask(rank=9), X, y, extras=extras).predict(
            X, extras=extras
        )
        alone = np.full(len(y), -1)
        for rows in (task == own for own in np.unique(task[is_new])):
            fitted = ssl_ppl.fit("logistic", X[rows], y[rows])
            alone[rows] = fitted.predict(X[rows])
        errors.append([np.mean((found != truth)[y < 0]) for found in (shared, alone)])
    return tuple(100 * np.mean(errors, 0))


def new_digits(folder, repeats):
    X, digit = real_set(folder, "mnist", 1200)
    is_new = digit >= 5
    rows = X[is_new], digit[is_new] - 5, random_splits(digit[is_new] - 5, 1, repeats)
    related = X[~is_new], digit[~is_new]
    unwarped = models.TransformationPrior(related=related, num_copies=1, smoothing=0.0)
    return mean_error(models.TransformationPrior(related=related), *rows), mean_error(
        unwarped, *rows
    )


SHOWCASES = [
    Showcase(
        "response-coaching",
        "mfeat's Karhunen-Loeve view, coached by its Fourier view, 4 labels a class",
        "`logistic`",
        coached("response-coaching", "fou"),
    ),
    Showcase(
        "mixture-coaching",
        "mfeat's Karhunen-Loeve view, coached by its first morphological column, 4 labels a class",
        "`logistic`",
        coached("mixture-coaching", "mor", 0),
    ),
    Showcase(
        "multitask",
        "9 pairs of mfeat's digits with 1 label a class, beside 36 labelled pairs; `rank=9`",
        "`logistic` on each pair",
        pairs_of_digits,
    ),
    Showcase(
        "transformation-prior",
        "MNIST's digits 5 to 9 with 1 label a class, and warps from the digits 0 to 4",
        "itself without warps",
        new_digits,
    ),
]
