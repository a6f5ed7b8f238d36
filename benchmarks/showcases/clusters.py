"""The entries that build on clusters, curves and experts."""

from common import keep_labels
from real_sets import real_set

from showcases import Showcase, against


def with_labels(name, per_class):
    def load(folder, repeats):
        X, truth = real_set(folder, name)
        return X, truth, [keep_labels(truth, per_class, seed) for seed in range(repeats)]

    return load


PEN, PEN_DATA = with_labels("penbased", 8), "pen-written digits, 8 labels a class"

SHOWCASES = [
    Showcase(
        "cluster-then-label",
        "splice junctions, 12 labels a class",
        "`logistic`",
        against("cluster-then-label", "logistic", with_labels("splice", 12)),
    ),
    Showcase("local-experts", PEN_DATA, "`logistic`", against("local-experts", "logistic", PEN)),
    Showcase(
        "mixture-metric",
        PEN_DATA,
        "itself without the pool",
        against("mixture-metric", None, PEN),
    ),
    Showcase("gtm-mixture", PEN_DATA, "`logistic`", against("gtm-mixture", "logistic", PEN)),
    Showcase(
        "mixture-of-experts",
        "pen-written digits, 50 labels a class",
        "`logistic`",
        against("mixture-of-experts", "logistic", with_labels("penbased", 50)),
    ),
]
