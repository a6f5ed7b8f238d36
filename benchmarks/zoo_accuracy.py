"""Every entry of the zoo at its defaults: error (%) on the Chapelle sets with 100 labels.

An entry that needs views, a coach, tasks or images has no row there. With `--data`, those that
need views get a table of their own.
"""

import warnings

import numpy as np
from common import arguments, describe_machine, table
from datasets import CHAPELLE, chapelle, multi_view, random_splits

import ssl_ppl
from ssl_ppl.models import ZOO

#: Chapelle, Schölkopf and Zien (2006), as quoted by Wang, Wang, Zhang and Winther (2007)
PUBLISHED_TSVM = ["", 22.42, 6.15, 9.77, 25.80, 33.25, 24.52]


def mean_error(model, X, truth, splits):
    try:
        errors = [np.mean((ssl_ppl.fit(model, X, y).predict(X) != truth)[y < 0]) for y in splits]
    except ValueError:  # The entry does not apply to these rows.
        return np.nan
    return 100 * np.mean(errors)


def cells(errors):
    return ["" if np.isnan(error) else f"{error:.1f}" for error in errors]


def on_chapelle(names, repeats):
    sets = [chapelle(name, 100) for name in CHAPELLE]
    for name in names:
        errors = [mean_error(name, X, truth, splits[:repeats]) for X, truth, splits in sets]
        if not np.isnan(errors).all():
            yield f"`{name}`", *cells([*errors, np.mean(errors), np.mean(errors[1:])])
    yield "published TSVM", *PUBLISHED_TSVM, "", f"{np.mean(PUBLISHED_TSVM[1:]):.1f}"


def on_views(names, folder, repeats):
    sets = [multi_view(folder, name) for name in ("webkb_course", "mfeat", "cora")]
    for name in names:
        if name == "logistic" or hasattr(ZOO[name], "views"):
            errors = [
                mean_error(
                    name if name == "logistic" else ZOO[name](views=views),
                    X,
                    truth,
                    random_splits(truth, per_class, repeats),
                )
                for (X, truth, views), per_class in zip(sets, ([9, 3], 2, 5), strict=True)
            ]
            yield f"`{name}`", *cells(errors)


if __name__ == "__main__":
    args = arguments(__doc__, repeats=12, only=",".join(ZOO))
    warnings.simplefilter("ignore", ssl_ppl.ConvergenceWarning)
    describe_machine()
    names = args.only.split(",")
    header = ["error (%), 100 labels", *CHAPELLE, "mean", "without g241c"]
    table(header, on_chapelle(names, args.repeats))
    if args.data:
        header = ["error (%)", "WebKB, 3 + 9 labels", "mfeat, 2 a class", "Cora, 5 a class"]
        table(header, on_views(names, args.data, args.repeats))
