"""The columns of predictions that are added to a table."""

from collections.abc import Sequence
from itertools import count, pairwise, takewhile

import polars as pl

from ssl_ppl.core.arrays import Floats, HostArray
from ssl_ppl.tables.frames import folded


def prediction_columns(
    classes: HostArray, p: Floats, taken: Sequence[str], novelty: Floats | None = None
) -> pl.DataFrame:
    """Make `predicted`, `confidence`, `p_CLASS` and any `novelty`, numbered if one is `taken`."""
    values = [pl.Series(classes.tolist()).gather(p.argmax(1)), p.max(1).round(6), *p.round(6).T]
    names = ["predicted", "confidence", *(f"p_{name}" for name in classes.tolist())]
    if novelty is not None:
        names, values = [*names, "novelty"], [*values, novelty.round(6)]
    choices = ([f"{name}_{i}" if i > 1 else name for name in names] for i in count(1))
    used = set(map(folded, taken))
    free = next(own for own in choices if used.isdisjoint(map(folded, own)))
    return pl.DataFrame(dict(zip(free, values, strict=True)))


def earlier_predictions(names: Sequence[str]) -> list[str]:
    """Find the columns of predictions in an earlier output that is now an input."""
    added = []
    for i, (first, second) in enumerate(pairwise(names)):
        if first.startswith("predicted") and second == first.replace("predicted", "confidence"):
            rest = takewhile(lambda name: name.startswith(("p_", "novelty")), names[i + 2 :])
            added += [first, second, *rest]
    return added
