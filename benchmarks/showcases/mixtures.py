"""Real data whose classes are clusters, subspaces or topics."""

from functools import partial

import numpy as np
import numpyro.distributions as dist
from common import read_sparse
from datasets import random_splits

import ssl_ppl
from showcases import Showcase, against, of_chapelle, of_ordinary, with_labels
from ssl_ppl.models import KernelProportions, TextMixture


def newsgroups(per_class, folder, repeats):
    """The earlier posts are the training rows, and the errors are on the later ones."""
    archive = np.load(folder / "news20.npz")
    X, truth, is_test = read_sparse(archive), archive["y"], archive["is_test"]

    def error(model, y):
        return np.mean(ssl_ppl.fit(model, X[~is_test], y).predict(X[is_test]) != truth[is_test])

    splits = random_splits(truth[~is_test], per_class, repeats)
    both = TextMixture(), TextMixture(unlabeled_weight=0)
    return [100 * np.mean([error(model, y) for y in splits]) for model in both]


SHOWCASES = [
    Showcase(
        "joint-mixture",
        "scikit-learn's digits, 8 labels a class",
        "`logistic`",
        against("joint-mixture", "logistic", of_ordinary("digits")),
    ),
    Showcase(
        "separator-mixture",
        "USPS, two digits against the other eight, 100 labels",
        "`logistic`",
        against("separator-mixture", "logistic", of_chapelle("USPS")),
    ),
    Showcase(
        "factor-mixture",
        "mfeat's pixels, 8 labels a class",
        "`logistic`",
        against("factor-mixture", "logistic", of_ordinary("mfeat-pix")),
    ),
    *(
        Showcase(
            "text-mixture",
            f"20 Newsgroups, {20 * per_class} labels",
            "`unlabeled_weight=0`",
            partial(newsgroups, per_class),
            f"Nigam et al. (2000), on another split: {theirs}",
        )
        for per_class, theirs in [(2, "73 to 57"), (15, "48 to 34")]
    ),
    Showcase(
        "kernel-proportions",
        "hypothyroid, 20 labels from each of two unequal classes",
        "the same windows at the labels' shares",
        against(
            "kernel-proportions",
            KernelProportions(weights=dist.Dirichlet(np.full(2, 1e9))),
            with_labels("hypothyroid", 20),
        ),
    ),
]
