import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import blobs
from saved_fits import CASES, FOLDER, REALS, TABLE, labels

import ssl_ppl

SCRIPT = "<script>alert(1)</script>"


class Page(HTMLParser):
    """The tags and attributes, and the text under each heading."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self.text = html, [], set(), {None: ""}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()
        if tag == "h2":
            self.text[dict(attributes)["id"]] = ""

    def handle_data(self, data):
        if data.strip():
            self.text[next(reversed(self.text))] += " ".join(data.split()) + " | "


@pytest.fixture
def report(tmp_path):
    def write(*arguments, **options):
        ssl_ppl.write_report(tmp_path / "report.html", *arguments, **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


def saved(name):
    return ssl_ppl.load(FOLDER / "v1" / f"{name}.sslppl")


@pytest.fixture(scope="module")
def mislabelled():
    X, codes, _ = blobs(120, 3, classes=2, per_class=45)
    codes[6] = 1
    X[-1, 2] = 40
    y = np.array([SCRIPT, "=1+1", None])[codes]
    return ssl_ppl.fit(ssl_ppl.Auto(use_defaults=False), X, y), X, y


def test_an_ensemble_reports_its_findings(report, mislabelled):
    fitted, X, y = mislabelled
    page = report(fitted, X, y)
    assert "90 | Unlabelled rows | 30 | Expected error" in page.text["summary"]
    assert all(name in page.text["weights"] for name in fitted.weights)
    assert f"| 6 | =1+1 | {SCRIPT} |" in page.text["suspects"]
    assert "column 2 | 119 |" in page.text["far"]
    least = 90 + fitted.predict_proba(X[90:]).max(1).argmin()
    assert f"column 2 | {least} |" in page.text["least-certain"]
    listed = re.findall(r"(\d+) \| (?:=|<)[^|]*\| \([^|]*\| (?:=|<)", page.text["to-label"])
    assert list(map(int, listed)) == ssl_ppl.suggest(fitted, X, 10).tolist()
    assert (page.tags.count("rect"), page.tags.count("circle")) == (90, 30 + 120)


def test_a_single_model_finds_a_wrong_label(report, mislabelled):
    fitted, X, y = mislabelled
    page = report(ssl_ppl.fit(fitted.members["logistic"].model, X, y), X, y)
    assert "has not seen" in page.text["suspects"] and "| 6 | =1+1 |" in page.text["suspects"]
    assert "weights" not in page.text


def test_markup_stays_text_and_nothing_is_fetched(report, mislabelled):
    shown = pd.DataFrame({SCRIPT: SCRIPT, "long": "x" * 10_000}, [f'"><b>{i}' for i in range(120)])
    page = report(*mislabelled, title=f"</title>{SCRIPT}", shown=shown)
    assert not {"script", "b", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes and not re.search(r"url\(|@import", page.html)
    assert f'"><b>6 | =1+1 | {SCRIPT} | {SCRIPT} | xxx' in page.text["suspects"]
    assert "x" * 200 not in page.html


def test_draws_get_sampler_diagnostics(report):
    page = report(saved("sampled"), REALS, labels(0, 1))
    assert "has not converged" in page.text[None]
    assert all(word in page.text["diagnostics"] for word in ("Divergences", "R-hat", "| loc |"))
    assert page.tags.count("polyline") == 2


@pytest.mark.parametrize("name", ["table", "families", "words", "graph"])
def test_every_kind_of_input_gets_a_page(report, name):
    case = CASES[name]
    page = report(saved(name), case.X, case.y, extras=case.extras)
    assert page.tags.count("circle") == 18 + 24 and not re.search(r"\bnan\b", page.html)


def test_a_polars_frame_shows_its_own_cells(report):
    page = report(saved("table"), pl.DataFrame(TABLE.to_dict("list")), CASES["table"].y)
    assert "| row-010 |" in page.text["least-certain"]
    assert "| port | category |" in page.text["columns"]


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_an_ignored_column_is_nowhere_on_the_page(report, convert):
    frame = pd.DataFrame(REALS, columns=[*"abc"]).assign(patient=[f"Ms X{i}" for i in range(24)])
    X, y = convert(frame), labels(0, 1)
    fitted = ssl_ppl.fit("logistic", X, y, column_types={"patient": "ignored"})
    for shown in (None, frame.rename(columns=str.upper), frame.set_index("patient")):
        page = report(fitted, X, y, shown=shown)
        assert "Ms X" not in page.html and "patient" not in page.html.lower()
        assert "| c |" in page.text["least-certain"].lower()


def test_identical_rows_that_all_have_labels(report):
    page = report(saved("sampled"), np.ones((24, 3)).tolist(), [0, 1] * 12)
    assert page.tags.count("rect") == 24 and not re.search(r"\bnan\b", page.html)


def test_a_million_rows_make_a_small_page(report):
    X, y = np.resize(REALS, (1_000_000, 3)), np.full(1_000_000, -1)
    y[:6] = [0, 1] * 3
    page = report(saved("sampled"), X, y)
    assert len(page.html) < 500_000 and page.tags.count("rect") == 6
    assert "sample of 50,000 of the 1,000,000 rows" in page.text["summary"]


def test_other_rows_are_refused(report, mislabelled):
    fitted, X, y = mislabelled
    with pytest.raises(ValueError, match="X and y of the fit"):
        report(fitted, X[:50], y[:50])
    with pytest.raises(ValueError, match="shown has 3"):
        report(fitted, X, y, shown=TABLE[:3])
    with pytest.raises(TypeError, match="fitted"):
        report(ssl_ppl.SemiSupervisedClassifier(), X, y)
