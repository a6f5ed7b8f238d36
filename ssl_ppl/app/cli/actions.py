"""`fit`, `predict`, `compare` and `models`. JAX loads only once the inputs have proved sound."""

import json
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from ssl_ppl.app.cli.inputs import (
    Source,
    TrainingTable,
    load_model,
    program_file,
    require_safe,
    say,
)
from ssl_ppl.app.cli.predicting import write_predictions
from ssl_ppl.tables.files.reading.formats import read_table, table_name
from ssl_ppl.tables.files.row_numbers import RowNumbers
from ssl_ppl.tables.files.writing.formats import require_writable, takes_blocks

Output: TypeAlias = tuple[str, Any]

_COMPARED = ("auto", "logistic", "gp", "joint-mixture", "cluster-kernel", "graph-prior")


def fit(
    source: Source,
    model: str,
    method: str,
    seed: int,
    out: Path | None,
    save: Path | None,
    report: Path | None,
) -> Output:
    out = out or _default_output(source.path)
    require_safe([out, save, report], [source.path, source.unlabeled_file, program_file(model)])
    training = source.read(may_stream=takes_blocks(out) and report is None)
    require_writable(out, training.table.cells, 2 + len(training.labels.classes))
    fitted = fit_aloud(training, model, method, seed)
    text, data = write_predictions(out, training.table, training.row_numbers, fitted)
    if save is not None:
        fitted.save(save)
        say(f"Wrote {save}.")
    if report is not None:
        from ssl_ppl.app.report.page import write_report

        X, y, numbers = training.X, training.labels.y, training.row_numbers
        write_report(
            report, fitted, X, y, title=source.path.name, unlabeled=None, row_numbers=numbers
        )
        say(f"Wrote {report}.")
    findings, summary = _summarised(fitted, training.row_numbers)
    return f"{findings}\n{text}", data | {
        "model": model,
        "labels": training.labels.counts,
        "columns": fitted.columns.types,
        "concerns": fitted.concerns,
        **summary,
    }


def _summarised(fitted: Any, numbers: RowNumbers) -> Output:
    """The fit's summary, if it has one, with the rows as they are numbered in their files."""
    from ssl_ppl.auto.ensemble import Ensemble

    if not isinstance(fitted, Ensemble):
        return repr(fitted), {"summary": None, "places": {}}
    summary = fitted.summary()

    def renumbered(number: Callable[[Iterable[int]], list[Any]]) -> Any:
        suspects = summary.suspect_labels
        suspects = dict(zip(number(suspects), suspects.values(), strict=True))
        return replace(summary, suspect_labels=suspects, far_rows=number(summary.far_rows))

    rows = [*summary.suspect_labels, *summary.far_rows]
    text = f"{renumbered(numbers.names)}" + (f"\n{numbers.legend}" if rows else "")
    return text, {"summary": renumbered(numbers.offsets).to_dict(), "places": numbers.places(rows)}


def fit_aloud(training: TrainingTable, model: str, method: str, seed: int) -> Any:
    from ssl_ppl.app import api

    X, y = training.X, training.labels.y
    say(f"Fitting {model}...")
    with training.row_numbers.in_errors():
        fitted = api.fit(load_model(model), X, y, method=method, seed=seed, **training.options)
    say(f"Columns:\n{textwrap.indent(str(fitted.columns), '  ')}")
    return fitted


def predict(
    saved: Path, path: Path, model: str | None, out: Path | None, encoding: str, sheet: str | None
) -> Output:
    out = out or _default_output(path)
    require_safe([out], [saved, path, program_file(model)])
    from ssl_ppl.app.loading import load

    loaded: Any = load(saved, None if model is None else load_model(model))
    fitted = getattr(loaded, "posterior_", loaded)
    if fitted.columns is None:
        raise ValueError(f"{saved} was fitted on an array, so it has no column names to match.")
    expected = [entry.name for entry in fitted.columns.in_use]
    table = read_table(path, expected, encoding, sheet, takes_blocks(out))
    require_writable(out, table.cells, 2 + len(fitted.classes))
    return write_predictions(out, table, RowNumbers([(path, table)]), fitted)


def compare(
    source: Source, names: Sequence[str] | None, methods: Sequence[str] | None, seed: int
) -> Output:
    training = source.read()
    from ssl_ppl.advice import evaluation

    chosen = {name: load_model(name) for name in _split(names or _COMPARED)}
    say(f"Comparing {', '.join(chosen)}...")
    options = {"methods": _split(methods or ["auto"]), "seed": seed, **training.options}
    with training.row_numbers.in_errors():
        ranking = evaluation.compare(chosen, training.X, training.labels.y, **options).reset_index()
    scores = ranking.drop(columns="failure")
    text = scores.to_string(index=False, float_format="{:.3f}".format, na_rep="-")
    records = json.loads(ranking.to_json(orient="records"))
    failed = (own for own in records if own["failure"])
    reasons = (f"{own['model']} ({own['method']}) failed with {own['failure']}" for own in failed)
    return "\n".join([text, *reasons]), records


def models() -> Output:
    from ssl_ppl.auto.candidates import Auto
    from ssl_ppl.models import ZOO, Model

    entries = [
        {
            "name": name,
            "assumption": str(entry.__doc__).partition("\n")[0],
            "back_ends": list(getattr(entry, "back_ends", Model.back_ends)),
        }
        for name, entry in {"auto": Auto, **ZOO}.items()
    ]
    lines = (f"{e['name']} ({', '.join(e['back_ends'])})\n    {e['assumption']}" for e in entries)
    return "\n".join(lines), entries


def _split(groups: Sequence[str]) -> list[str]:
    return [name.strip() for group in groups for name in group.split(",")]


def _default_output(table: Path) -> Path:
    return Path(f"{table_name(table)}-predictions.csv")
