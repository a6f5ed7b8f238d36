"""Does each entry of the zoo earn its place? Errors in percent, at the defaults.

`--tables showcase` sets each entry beside its labels-only counterpart on data that suit it.
`unseen` and `seen` are ordinary sets, and `chapelle` has the Chapelle sets with 100 labels.
"""

import pkgutil
import warnings
from importlib import import_module

import numpy as np
import showcases
from common import arguments, describe_machine, table
from datasets import CHAPELLE, chapelle
from real_sets import SEEN, UNSEEN, ordinary

import ssl_ppl
from ssl_ppl.models import ZOO

#: These need more than a table and its labels.
SPECIAL = {
    *("co-training", "co-em", "co-boost", "imax", "text-mixture", "annotators"),
    *("mixture-coaching", "response-coaching", "multitask", "transformation-prior"),
}


def showcase_rows(names, folder, repeats):
    for group in pkgutil.iter_modules(showcases.__path__):
        for case in import_module(f"showcases.{group.name}").SHOWCASES:
            if case.entry in names:
                ours, theirs = case.errors(folder, repeats)
                figures = f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"
                yield f"`{case.entry}`", case.data, case.counterpart, *figures, case.source


def rows_beside_logistic(names, sets):
    for name in dict.fromkeys(["logistic", *(name for name in names if name not in SPECIAL)]):
        errors = [showcases.mean_error(name, *rows) for rows in sets]
        if name == "logistic":
            reference = np.mean(errors)
        cells = [f"{error:.1f}" for error in (*errors, np.mean(errors))]
        yield f"`{name}`", *cells, f"{np.mean(errors) / reference:.2f}"


def load(kind, name, folder, repeats):
    X, truth, splits = (
        chapelle(name, 100) if kind == "chapelle" else ordinary(folder, name, repeats)
    )
    return X, truth, splits[:repeats]


if __name__ == "__main__":
    defaults = {"repeats": 3, "only": ",".join(ZOO), "tables": "showcase,unseen,chapelle"}
    args = arguments(__doc__, needs_data=True, **defaults)
    warnings.simplefilter("ignore", ssl_ppl.ConvergenceWarning)
    describe_machine()
    names = args.only.split(",")
    for kind in args.tables.split(","):
        if kind == "showcase":
            header = ["entry", "data", "counterpart", "its error", "ours", "ratio", "the source's"]
            table(header, showcase_rows(names, args.data, args.repeats))
        else:
            titles = {"seen": SEEN, "unseen": UNSEEN, "chapelle": CHAPELLE}[kind]
            sets = [load(kind, title, args.data, args.repeats) for title in titles]
            table(["entry", *titles, "mean", "times `logistic`"], rows_beside_logistic(names, sets))
