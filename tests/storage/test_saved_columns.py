"""Fits that release 0.2.0 saved read their columns as they did.

Running this file under that release wrote the fits in `saved_columns`, and their predictions.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssl_ppl

FOLDER = Path(__file__).parents[1] / "saved_columns"
ROW = np.arange(24)
LABELS = [("on", "off")[i % 2] if i < 8 else None for i in ROW]
NUMBERS = pd.DataFrame({"id": ROW, "load": np.sin(ROW) + ROW % 2, "is_new": ROW % 3 == 0})
WRITTEN = pd.DataFrame(
    {
        "share": [f"{20 + 30 * (i % 2) + i}.5%" for i in ROW],
        "is_new": ROW % 3 == 0,
        "slot": [f"0{i % 4}:30" for i in ROW],
        "day": [f"{1 + i} March 2021" for i in ROW],
        "note": [f"{('ฝนตก หนัก', 'แดด 晴天')[i % 2]} {i}" for i in ROW],
    }
)
TABLES = {"numbers": NUMBERS, "estimator": NUMBERS, "written": WRITTEN}


@pytest.mark.parametrize("name", TABLES)
def test_old_fits_predict_as_they_did(name):
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    fitted, table = ssl_ppl.load(FOLDER / f"{name}.sslppl"), TABLES[name]
    assert list(getattr(fitted, "posterior_", fitted).columns.types) == list(table)
    for rows in table, table.iloc[:, ::-1].assign(more="text"), table.to_numpy():
        np.testing.assert_allclose(fitted.predict_proba(rows)[:, 0], expected, atol=1e-5)


def test_old_fits_keep_the_century_of_short_years():
    columns = ssl_ppl.load(FOLDER / "written.sslppl").columns
    features = columns.encode(WRITTEN[:2].assign(day=["13/07/69", "13/07/70"]))
    assert features[:, columns.spans["day"].start].astype(int).tolist() == [2069, 1970]


if __name__ == "__main__":
    fits = {name: ssl_ppl.fit("logistic", table, LABELS) for name, table in TABLES.items()}
    fits["estimator"] = ssl_ppl.SemiSupervisedClassifier("logistic", classes=["on", "off"])
    fits["estimator"].fit(NUMBERS, LABELS)
    for name, fit in fits.items():
        fit.save(FOLDER / f"{name}.sslppl")
    found = {n: fit.predict_proba(TABLES[n])[:, 0].round(6).tolist() for n, fit in fits.items()}
    (FOLDER / "expected.json").write_text(json.dumps(found) + "\n")
