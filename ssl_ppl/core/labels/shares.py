"""The shares of the classes: those that the user knows, and samples that keep to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ssl_ppl.core.arrays import Floats, Indices


def read_proportions(proportions: Any, classes: NDArray[Any]) -> Floats:
    """Shares in the order of `classes`, from a sequence or from a mapping by class."""
    if isinstance(proportions, Mapping) or hasattr(proportions, "to_dict"):
        proportions = [proportions.get(name, np.nan) for name in classes.tolist()]
    shares = np.asarray(proportions, float)
    if shares.shape != classes.shape or not ((shares >= 0).all() and abs(shares.sum() - 1) < 0.02):
        raise ValueError(
            f"Class proportions must be zero or more and sum to one, with one for each of "
            f"{classes.tolist()}, but they are {shares.tolist()}."
        )
    return shares / shares.sum()


def matching_shift(p: Floats, weight: Floats, target: Floats) -> Floats:
    """What to add to each class's log probability so that the mean prediction is `target`."""
    log_p, shift = np.log(np.maximum(p, 1e-300)), np.zeros(len(target))
    target = np.maximum(target, 1e-30)  # The shift stays finite for a class that is absent.
    for _ in range(200):
        step = np.log(target / np.average(softmax(log_p + shift, 1), 0, weight).clip(1e-300))
        shift += step
        if np.abs(step).max() < 1e-4:
            break
    return shift


def stratified(y: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Choose `count` rows with the classes in proportion, after one and then two of every class."""
    shuffled = rng.permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    _, first, sizes = np.unique(y[order], return_index=True, return_counts=True)
    rank = np.arange(len(y)) - np.repeat(first, sizes)
    priority = np.where(rank < 2, rank - 2, rank / np.repeat(sizes, sizes))
    return np.sort(order[np.argsort(priority, kind="stable")[:count]])
