"""The columns of predictions that are added to a table."""

from collections.abc import Sequence
from itertools import count, pairwise, takewhile
from typing import Any

import polars as pl
from numpy.typing import NDArray

from ssl_ppl.core.arrays import Floats
from ssl_ppl.tables.frames import folded


def predictions(classes: NDArray[Any], p: Floats, taken: Sequence[str]) -> pl.DataFrame:
    """`predicted`, `confidence` and `p_CLASS`, all with a number added if any name is taken."""
    values = [pl.Series(classes.tolist()).gather(p.argmax(1)), p.max(1).round(6), *p.round(6).T]
    names = ["predicted", "confidence", *(f"p_{name}" for name in classes.tolist())]
    choices = ([f"{name}_{i}" if i > 1 else name for name in names] for i in count(1))
    used = set(map(folded, taken))
    free = next(own for own in choices if used.isdisjoint(map(folded, own)))
    return pl.DataFrame(dict(zip(free, values, strict=True)))


def earlier_predictions(names: Sequence[str]) -> list[str]:
    """The columns that `predictions` added to a table which is now an input."""
    added = []
    for i, pair in enumerate(pairwise(names)):
        if pair[0].startswith("predicted") and pair[1] == pair[0].replace(
            "predicted", "confidence"
        ):
            added += [*pair, *takewhile(lambda name: name.startswith("p_"), names[i + 2 :])]
    return added
