"""Rows that come in several views, and two model classes on one view."""

from datasets import multi_view, random_splits

from showcases import Showcase, against, mean_error, of_ordinary
from ssl_ppl.models import CoBoost, CoEM, CoLearning, CoTraining, Imax

WEBKB = "WebKB course pages and their links, 3 + 9 labels"
BLUM = "Blum and Mitchell, on held-out pages: 11.1 from the labels, 5.0 by co-training"
NIGAM = "Nigam and Ghani, at second hand: 13.0 by naive Bayes, 5.4 by co-training"
LABELS = {"webkb_course": [9, 3], "mfeat": 2, "cora": 5}


def on_views(name, entry, counterpart):
    """Set `entry` beside a named model, or beside itself with these fields, or without the pool."""

    def errors(folder, repeats):
        X, truth, views = multi_view(folder, name)
        rows = X, truth, random_splits(truth, LABELS[name], repeats)
        other = counterpart if isinstance(counterpart, str) else entry(views, **counterpart)
        return mean_error(entry(views), *rows), mean_error(other, *rows, pool=bool(counterpart))

    return errors


SHOWCASES = [
    Showcase(
        "co-training",
        WEBKB,
        "`agreement=0`",
        on_views("webkb_course", CoTraining, {"agreement": 0.0}),
        BLUM,
    ),
    Showcase(
        "co-em", WEBKB, "naive Bayes on the labels", on_views("webkb_course", CoEM, {}), NIGAM
    ),
    Showcase(
        "co-boost",
        WEBKB,
        "`pool_weight=0`",
        on_views("webkb_course", CoBoost, {"pool_weight": 0.0}),
        BLUM,
    ),
    Showcase(
        "co-boost",
        "Cora's words and citations, 5 labels a class",
        "`pool_weight=0`",
        on_views("cora", CoBoost, {"pool_weight": 0.0}),
    ),
    Showcase("imax", WEBKB, "`logistic`", on_views("webkb_course", Imax, "logistic"), BLUM),
    Showcase(
        "co-learning",
        "splice junctions, 40 labels",
        "`pool_weight=0`",
        against(CoLearning(), CoLearning(pool_weight=0.0), of_ordinary("splice")),
    ),
]
