"""The entries that build on clusters, curves and experts."""

from showcases import Showcase, against, with_labels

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
