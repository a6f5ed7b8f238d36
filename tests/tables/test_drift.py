"""Prediction names the columns that are unlike the fit's, and no others."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ssl_ppl
from ssl_ppl.tables import disk
from ssl_ppl.tables.detection.fitting import fit_columns
from ssl_ppl.tables.drift import DriftWarning


def population(size, seed):
    """A table in which the class, of one row in ten, shows in every way that it can."""
    rng = np.random.default_rng(seed)
    rare = rng.random(size) < 0.1
    words = np.array([[f"{topic}{i}" for i in range(30)] for topic in ("calm", "storm")])
    table = {
        "height": rng.normal(170 - 60 * rare, 8),
        "income": rng.lognormal(8, 1.5, size),
        "claims": rng.exponential(50, size) * (rng.random(size) < 0.3),
        "speed": np.where(rng.random(size) < 0.2, np.nan, rng.normal(8 * ~rare, 1)),
        "flag": rare,
        "day": pd.Timestamp(2020 + seed, 1, 1) + pd.to_timedelta(rng.integers(300, size=size), "D"),
        "port": np.where(rare, "Cork", rng.choice(["Oslo", "Riga", "Kiel"], size)),
        "brand": [f"b{own}" for own in rng.zipf(1.6, size)],
        "note": [" ".join(rng.choice(words[int(own)], 4)) for own in rare],
        "place": list(rng.normal(size=(size, 3)) + 2 * rare[:, None]),
    }
    return pd.DataFrame(table), rare


TABLE, _ = population(300, 0)
FRESH, RARE = population(1000, 1)
COLUMNS = fit_columns(TABLE, {})


def changes(table):
    return COLUMNS.changes(table, COLUMNS.encode(table))


def test_rows_from_the_same_population_raise_no_alarm():
    batches = [FRESH[start : start + size] for size in (1, 3, 20) for start in range(0, 400, 40)]
    for batch in TABLE, FRESH, FRESH[RARE], FRESH[~RARE], *batches:
        assert changes(batch) == {}


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("height", lambda cells: cells / 2.54, "runs from"),
        ("height", lambda cells: cells * 0, "runs from 0 to 0"),
        ("income", lambda cells: cells / 1000, "runs from"),
        ("income", lambda cells: cells * 100, "runs from"),
        ("claims", lambda cells: cells * 100, "runs from"),
        ("speed", lambda cells: cells * 3.6, "runs from"),
        ("place", lambda cells: cells * 10, "runs from"),
        ("port", lambda cells: cells.replace("Kiel", "Bonn"), "new levels 'bonn'"),
        ("brand", lambda cells: cells + " ltd", "new levels"),
        ("note", lambda cells: "ganz andere Worte", "no known word"),
        *((name, lambda cells: None, "is blank") for name in TABLE),
    ],
)
def test_a_changed_column_is_named(name, change, words):
    found = changes(FRESH[:100].assign(**{name: change(FRESH[name][:100])}))
    assert list(found) == [name] and words in found[name]


def test_one_call_warns_once_at_the_line_of_the_caller(monkeypatch):
    monkeypatch.setattr(disk, "_CHUNK_CELLS", 1)
    table = TABLE[["height", "income"]]
    fitted = ssl_ppl.fit("logistic", table, TABLE["flag"])
    changed = pd.concat([table] * 10) * 1000
    for rows in changed, changed.to_numpy(), pl.from_pandas(changed).lazy():
        with pytest.warns(DriftWarning, match="'height' runs from .*; 'income'") as caught:
            list(fitted.predict_proba_blocks(rows))
        assert [own.filename for own in caught] == [__file__]
