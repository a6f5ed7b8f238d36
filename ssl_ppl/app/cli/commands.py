"""The command line. Heavy imports wait for the command that needs them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer
from typer import Argument, Option

from ssl_ppl.app.cli.messages import Console, plain_messages
from ssl_ppl.app.cli.signals import ending_at_once
from ssl_ppl.storage.files import atomic_path

app = typer.Typer(add_completion=False, no_args_is_help=True)

_TABLE, _MODEL = "Reading the table", "A name from `ssl-ppl models`, or FILE.py:FUNCTION."
_METHOD = "auto, em, map, laplace, svi, nuts or gibbs."

_STRATEGY = "variance, committee, information, density, margin or random."


def _table_option(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel=_TABLE, show_default=False)


TableFile = Annotated[
    Path, Argument(metavar="TABLE", help="A CSV, TSV, Excel or Parquet file, or a Parquet folder.")
]
Label = Annotated[str, Option(metavar="COLUMN", help="The labels, empty where unknown.")]
Pool = Annotated[Path | None, Option(metavar="TABLE", help="More rows, which need no labels.")]
Ignore = Annotated[
    list[str] | None, _table_option("--ignore", "COLUMNS", "Leave these out, as in a,b.")
]
Types = Annotated[
    list[str] | None,
    _table_option(
        "--type", "COLUMN=KIND", "real, count, category, date, text, vector or identifier."
    ),
]
Classes = Annotated[
    str | None, _table_option("--classes", "NAMES", "All the classes, if some have no label.")
]
Unlabeled = Annotated[
    list[str] | None,
    _table_option("--unlabeled", "VALUE", "What besides a blank is no label, or `none`."),
]
Encoding = Annotated[str, _table_option("--encoding", "NAME", "Of a text file, if not UTF-8.")]
Sheet = Annotated[str | None, _table_option("--sheet", "NAME", "Of a workbook with several.")]
Out = Annotated[
    Path | None,
    Option(metavar="FILE", help="The rows with predictions.", show_default="TABLE-predictions.csv"),
]
Model = Annotated[str, Option(metavar="NAME", help=_MODEL)]
Method = Annotated[str, Option(metavar="NAME", help=_METHOD)]
Seed = Annotated[int, Option(min=0, help="Of everything random.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@app.callback()
def main() -> None:
    """Classify with a few labels and many unlabelled rows."""
    _keep_compiled_code()


def _keep_compiled_code() -> None:
    """Each command is a new process, so JAX's cache on disk spares most of its compiling."""
    folder = platformdirs.user_cache_path("ssl-ppl")
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder)) == str(folder):
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**28))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@app.command()
def fit(
    table: TableFile,
    label: Label,
    unlabeled_file: Pool = None,
    model: Model = "auto",
    method: Method = "auto",
    out: Out = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Keep it for `predict`.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    ignore: Ignore = None,
    types: Types = None,
    classes: Classes = None,
    unlabeled: Unlabeled = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Fill in the labels of a partly labelled table."""
    with _console() as console:
        from ssl_ppl.app.cli import actions, inputs

        source = inputs.Source(
            table, label, unlabeled_file, ignore, types, classes, unlabeled, encoding, sheet
        )
        console.show(actions.fit(source, model, method, seed, out, save, report), as_json)


@app.command()
def predict(
    saved: Annotated[Path, Argument(metavar="MODEL", help="A file from `fit --save`.")],
    table: TableFile,
    out: Out = None,
    model: Annotated[
        str | None, Option(metavar="FILE.py:FUNCTION", help="Your own program, if it had one.")
    ] = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Label a table's rows with a saved model."""
    with _console() as console:
        from ssl_ppl.app.cli import actions

        console.show(actions.predict(saved, table, model, out, encoding, sheet), as_json)


@app.command()
def suggest(
    table: TableFile,
    label: Label,
    k: Annotated[int, Option("-k", min=1, metavar="COUNT", help="How many rows.")] = 10,
    strategy: Annotated[str, Option(metavar="NAME", help=_STRATEGY)] = "variance",
    unlabeled_file: Pool = None,
    model: Model = "auto",
    method: Method = "auto",
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write these rows.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    ignore: Ignore = None,
    types: Types = None,
    classes: Classes = None,
    unlabeled: Unlabeled = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Say which rows to label next, or first if the label column is still empty."""
    with _console() as console:
        from ssl_ppl.app.cli import inputs, suggestions

        source = inputs.Source(
            table, label, unlabeled_file, ignore, types, classes, unlabeled, encoding, sheet
        )
        console.show(suggestions.suggest(source, k, strategy, model, method, seed, out), as_json)


@app.command()
def compare(
    table: TableFile,
    label: Label,
    unlabeled_file: Pool = None,
    model: Annotated[list[str] | None, Option(metavar="NAMES", help=f"{_MODEL} Repeat it.")] = None,
    method: Annotated[list[str] | None, Option(metavar="NAMES", help=_METHOD)] = None,
    seed: Seed = 0,
    as_json: Json = False,
    ignore: Ignore = None,
    types: Types = None,
    classes: Classes = None,
    unlabeled: Unlabeled = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Rank models and back ends by how well they predict held-out labels."""
    with _console() as console:
        from ssl_ppl.app.cli import actions, inputs

        source = inputs.Source(
            table, label, unlabeled_file, ignore, types, classes, unlabeled, encoding, sheet
        )
        console.show(actions.compare(source, model, method, seed), as_json)


@app.command()
def models(as_json: Json = False) -> None:
    """List the models, with what each assumes and its back ends."""
    with _console() as console:
        from ssl_ppl.app.cli import actions

        console.show(actions.models(), as_json)


@app.command()
def example(file: Annotated[Path, Argument(help="A new CSV file.")] = Path("wines.csv")) -> None:
    """Write a partly labelled table to try: 178 wines of three cultivars."""
    with _console():
        if file.exists() or file.suffix.lower() != ".csv":
            raise ValueError(f"Cannot write {file}: name a new file that ends in .csv.")
        with atomic_path(file) as temporary:
            shutil.copyfile(Path(__file__).parents[1] / "wines.csv", temporary)
    typer.echo(
        f"Wrote {file}: the UCI Wine data (Forina et al.) from scikit-learn.\n"
        f"Try: ssl-ppl fit {file} --label cultivar"
    )


@app.command()
def demo(
    labels_per_class: Annotated[int, typer.Option(min=1, max=150, help="Labels to keep.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the labelled images.")] = 0,
) -> None:
    """Classify handwritten digits from a few labels, with and without the unlabelled images."""
    with _console():
        from ssl_ppl.app.demo import digits

        typer.echo(digits(labels_per_class, seed))


@contextmanager
def _console() -> Iterator[Console]:
    with ending_at_once(), plain_messages() as console:
        yield console
