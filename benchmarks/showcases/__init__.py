"""For each entry of the zoo, real data on which its assumption holds.

Each module has a list `SHOWCASES`, for one group of the zoo.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from datasets import chapelle, random_splits
from real_sets import ordinary, real_set

import ssl_ppl


class Showcase(NamedTuple):
    entry: str
    data: str  #: the set and its labels, in words
    counterpart: str  #: the same classifier without what the entry adds, in words
    #: From the data folder and a number of draws, the entry's error and the counterpart's.
    errors: Callable
    source: str = ""  #: a figure that the method's source gives on these data


def mean_error(model, X, truth, splits, extras=None, pool=True, **options):
    """The error in percent on the unlabelled rows. Without `pool`, the fit does not see them."""

    def error(y):
        rows = np.flatnonzero((y >= 0) | pool)
        given = extras and {name: values[rows] for name, values in extras.items()}
        table = X.iloc[rows] if hasattr(X, "iloc") else X[rows]
        fitted = ssl_ppl.fit(model, table, y[rows], extras=given, **options)
        return np.mean((fitted.predict(X, extras=extras) != truth)[y < 0])

    return 100 * np.mean([error(y) for y in splits])


def against(model, counterpart, load):
    """Make a showcase's `errors` from `load(folder, repeats) -> X, truth, splits`.

    A counterpart of None is the model itself on the labelled rows alone.
    """

    def errors(folder, repeats):
        X, truth, splits = load(folder, repeats)
        rows = X, truth, splits[:repeats]
        alone = mean_error(counterpart or model, *rows, pool=counterpart is not None)
        return mean_error(model, *rows), alone

    return errors


def of_chapelle(name, num_labels=100):
    return lambda folder, repeats: chapelle(name, num_labels)


def of_ordinary(name):
    return lambda folder, repeats: ordinary(folder, name, repeats)


def with_labels(name, per_class):
    def load(folder, repeats):
        X, truth = real_set(folder, name)
        return X, truth, random_splits(truth, per_class, repeats)

    return load
