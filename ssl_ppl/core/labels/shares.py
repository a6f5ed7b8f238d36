"""The shares of the classes: those that the user knows, and samples that keep to them."""

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from ssl_ppl.core.arrays import Floats, HostArray, Indices, SharesLike


def read_proportions(proportions: SharesLike, classes: HostArray) -> Floats:
    """Check the shares that a user gave, in order or by name, and return them in class order."""
    if hasattr(proportions, "get"):  # a mapping, or a pandas series
        proportions = [proportions.get(name, np.nan) for name in classes.tolist()]
    shares = np.asarray(proportions, float)
    if shares.shape != classes.shape or not ((shares >= 0).all() and abs(shares.sum() - 1) < 0.02):
        raise ValueError(
            f"Class proportions must be zero or more and sum to one, with one for each of "
            f"{classes.tolist()}, but they are {shares.tolist()}."
        )
    return shares / shares.sum()


def matching_shift(
    p: Float[np.ndarray, "row class"],
    weight: Float[np.ndarray, "row"],
    target: Float[np.ndarray, "class"],
) -> Float[np.ndarray, "class"]:
    """Find what to add to each class's log probability so that the mean prediction is `target`."""
    log_p, shift = np.log(np.maximum(p, 1e-300)), np.zeros(len(target))
    target = np.maximum(target, 1e-30)  # The shift stays finite for a class that is absent.
    for _ in range(200):
        step = np.log(target / np.average(softmax(log_p + shift, 1), 0, weight).clip(1e-300))
        shift += step
        if np.abs(step).max() < 1e-4:
            break
    return shift


def stratified(y: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Choose `count` rows: one and then two of every class, and the rest in proportion."""
    shuffled = rng.permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    _, first, sizes = np.unique(y[order], return_index=True, return_counts=True)
    rank = np.arange(len(y)) - np.repeat(first, sizes)
    priority = np.where(rank < 2, rank - 2, rank / np.repeat(sizes, sizes))
    return np.sort(order[np.argsort(priority, kind="stable")[:count]])
