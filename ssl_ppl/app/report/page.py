"""`write_report`: gather what the page shows, and fill in its template."""

from typing import TYPE_CHECKING

import jinja2

from ssl_ppl.app.report import charts, listings
from ssl_ppl.app.report.diagnostics import Diagnostics
from ssl_ppl.app.report.rows import ScoredRows
from ssl_ppl.auto.dispatch import Fitted
from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.core.arrays import Extras, Frame, LabelsLike, TableLike
from ssl_ppl.fitting.posterior import Posterior
from ssl_ppl.fitting.single import model_name
from ssl_ppl.storage.files import PathLike, atomic_path
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.version import __version__

if TYPE_CHECKING:
    from ssl_ppl.app.estimator import SemiSupervisedClassifier


def write_report(
    path: PathLike,
    fitted: "Fitted | SemiSupervisedClassifier",
    X: TableLike,
    y: LabelsLike,
    *,
    title: str = "Classification report",
    shown: Frame | None = None,
    unlabeled: object = "auto",
    extras: Extras = None,
    row_numbers: RowNumbers | None = None,
) -> None:
    """Write the findings, a map of the rows, those worth a look, and the fit's diagnostics.

    Args:
        fitted: a `Posterior`, an `Ensemble` or a fitted `SemiSupervisedClassifier`.
        X: the training rows. They, `y`, `unlabeled` and `extras` are as they were given to `fit`.
        shown: a pandas frame with one row for each of `X`, whose cells and index identify the
            rows on the page. By default, the cells of `X`. Ignored columns are never shown.
        row_numbers: where the rows are in their files, if the command line read them.
    """
    if hasattr(fitted, "posterior_"):
        fitted, unlabeled = fitted.posterior_, getattr(fitted, "unlabeled", unlabeled)
    if not isinstance(fitted, Posterior | Ensemble):
        raise TypeError(
            "A report needs a Posterior, an Ensemble or a fitted SemiSupervisedClassifier, "
            f"not {fitted!r}."
        )
    scored = ScoredRows(fitted, X, y, unlabeled, extras, shown, row_numbers)
    page = _template().render(
        title=title,
        version=__version__,
        scored=scored,
        classes=listings.classes(fitted, scored),
        row_map=charts.row_map(scored),
        to_label=listings.to_label(fitted, scored),
        least_certain=listings.least_certain(scored),
        entries=() if fitted.columns is None else fitted.columns.entries,
        concerns=fitted.concerns,
        **_about_the_fit(fitted, scored),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _about_the_fit(fitted: Fitted, scored: ScoredRows) -> dict[str, object]:
    """Gather the parts of the page that differ between an ensemble and a single model."""
    if not isinstance(fitted, Ensemble):
        name = model_name(fitted.model)
        return {
            "summary": None,
            "name": name,
            "suspects": listings.suspects_of_one(fitted, scored),
            "fits": [Diagnostics(name, fitted)],
        }
    summary = fitted.summary()
    return {
        "summary": summary,
        "verdict": summary.verdict_in_words(),
        "weights": [(n, w, fitted._members[n].assumption) for n, w in fitted.weights.items()],
        "suspects": (listings.suspects(summary.suspect_labels, scored), True),
        "far": listings.listing(scored, summary.far_rows, summary.far_rows),
        "fits": [Diagnostics(name, fitted.members[name]) for name in summary.weights],
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ssl_ppl.app.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "grouped": "{:,}".format, "brief": listings.brief}
    environment.globals |= {"colour": charts.colour, "shade": charts.shade}
    return environment.get_template("page.html")


def _percent(share: float) -> str:
    """Write a share as a percentage, without rounding it to 0% or 100%."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
