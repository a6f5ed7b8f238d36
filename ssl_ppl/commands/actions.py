"""`fit`, `predict`, `compare` and `models`. JAX loads only once the inputs have proved sound."""

import json
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

import ssl_ppl
from ssl_ppl.commands.inputs import Source, Training, load_model, program_file, require_safe, say
from ssl_ppl.tables.cells import COMMA
from ssl_ppl.tables.columns import Columns, Quantity
from ssl_ppl.tables.predictions import predictions
from ssl_ppl.tables.reading import read_table, table_name
from ssl_ppl.tables.row_numbers import RowNumbers
from ssl_ppl.tables.sources import RowReader, is_on_disk
from ssl_ppl.tables.table import Table
from ssl_ppl.tables.writing import require_writable, takes_blocks, write_table

Result: TypeAlias = tuple[str, Any]

_COMPARED = ("auto", "logistic", "gp", "joint-mixture", "cluster-kernel", "graph-prior")


def fit(
    source: Source,
    model: str,
    method: str,
    seed: int,
    out: Path | None,
    save: Path | None,
    report: Path | None,
) -> Result:
    out = out or _default_output(source.path)
    require_safe([out, save, report], [source.path, source.unlabeled_file, program_file(model)])
    training = source.read(may_stream=takes_blocks(out) and report is None)
    require_writable(out, training.table.cells, 2 + len(training.labels.classes))
    fitted = fit_aloud(training, model, method, seed)
    text, data = _write_predictions(out, training.table, fitted, fitted.columns)
    if save is not None:
        fitted.save(save)
        say(f"Wrote {save}.")
    if report is not None:
        from ssl_ppl.report import write_report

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


def _summarised(fitted: Any, numbers: RowNumbers) -> Result:
    """The fit's summary, if it has one, with the rows as they are numbered in their files."""
    if not isinstance(fitted, ssl_ppl.Ensemble):
        return repr(fitted), {"summary": None, "places": {}}
    summary = fitted.summary()

    def renumbered(number: Callable[[Iterable[int]], list[Any]]) -> Any:
        suspects = summary.suspect_labels
        suspects = dict(zip(number(suspects), suspects.values(), strict=True))
        return replace(summary, suspect_labels=suspects, far_rows=number(summary.far_rows))

    rows = [*summary.suspect_labels, *summary.far_rows]
    text = f"{renumbered(numbers.names)}" + (f"\n{numbers.legend}" if rows else "")
    return text, {"summary": renumbered(numbers.offsets).to_dict(), "places": numbers.places(rows)}


def fit_aloud(training: Training, model: str, method: str, seed: int) -> Any:
    X, y = training.X, training.labels.y
    say(f"Fitting {model}...")
    with training.row_numbers.in_errors():
        fitted = ssl_ppl.fit(load_model(model), X, y, method=method, seed=seed, **training.options)
    say(f"Columns:\n{textwrap.indent(str(fitted.columns), '  ')}")
    return fitted


def predict(
    saved: Path, path: Path, model: str | None, out: Path | None, encoding: str, sheet: str | None
) -> Result:
    out = out or _default_output(path)
    require_safe([out], [saved, path, program_file(model)])
    from ssl_ppl.storage import load

    loaded: Any = load(saved, None if model is None else load_model(model))
    fitted = getattr(loaded, "posterior_", loaded)
    # A fit from Python on numbers alone knows at most their names.
    names = fitted._schema.columns or getattr(loaded, "feature_names_in_", ())
    if not len(names):
        raise ValueError(f"{saved} was fitted on an array, so it has no column names to match.")
    columns = fitted.columns or Columns(tuple(Quantity(name, "real") for name in names))
    expected = [entry.name for entry in columns.in_use]
    table = read_table(path, expected, encoding, sheet, takes_blocks(out))
    require_writable(out, table.cells, 2 + len(fitted.classes))
    return _write_predictions(out, table, fitted, columns)


def compare(
    source: Source, names: Sequence[str] | None, methods: Sequence[str] | None, seed: int
) -> Result:
    training = source.read()
    chosen = {name: load_model(name) for name in _split(names or _COMPARED)}
    say(f"Comparing {', '.join(chosen)}...")
    options = {"methods": _split(methods or ["auto"]), "seed": seed, **training.options}
    ranking = ssl_ppl.compare(chosen, training.X, training.labels.y, **options).reset_index()
    text = ranking.to_string(index=False, float_format="{:.3f}".format, na_rep="-")
    return text, json.loads(ranking.to_json(orient="records"))


def models() -> Result:
    entries = [
        {
            "name": name,
            "assumption": str(entry.__doc__).partition("\n")[0],
            "back_ends": list(getattr(entry, "back_ends", ssl_ppl.models.Model.back_ends)),
        }
        for name, entry in {"auto": ssl_ppl.Auto, **ssl_ppl.models.ZOO}.items()
    ]
    lines = (f"{e['name']} ({', '.join(e['back_ends'])})\n    {e['assumption']}" for e in entries)
    return "\n".join(lines), entries


def _split(groups: Sequence[str]) -> list[str]:
    return [name.strip() for group in groups for name in group.split(",")]


def _default_output(table: Path) -> Path:
    return Path(f"{table_name(table)}-predictions.csv")


def _write_predictions(out: Path, table: Table, fitted: Any, columns: Columns) -> Result:
    tally, added = np.zeros(len(fitted.classes), int), list[str]()

    def labelled(cells: pl.DataFrame) -> pl.DataFrame:
        p = fitted.predict_proba(cells if fitted.columns else columns.encode(cells))
        own = predictions(fitted.classes, p, cells.columns)
        tally[:], added[:] = tally + np.bincount(p.argmax(1), minlength=len(tally)), own.columns
        return pl.DataFrame([*cells, *own])

    blocks = RowReader(table.cells).blocks() if is_on_disk(table.cells) else [table.cells]
    has_commas = any(isinstance(own, Quantity) and own.format == COMMA for own in columns.entries)
    write_table(out, table, has_commas and table.separator != ",", map(labelled, blocks))
    counts, size = dict(zip(fitted.classes.tolist(), tally.tolist(), strict=True)), int(tally.sum())
    shares = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    text = f"Wrote {size:,} rows to {out}. Column {added[0]!r} holds {shares}."
    return text, {"out": str(out), "rows": size, "added": added, "predicted": counts}
