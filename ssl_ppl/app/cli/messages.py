"""What a command prints: its result, and each warning or error as one plain message."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

# The library's messages name its arguments. Here they name the options.
_AS_OPTIONS = {
    r"\bunlabeled=None": "--unlabeled none",
    r"\bunlabeled=": "--unlabeled ",
    r"\bclasses=": "--classes",
    r"\bas model=": "as --model FILE.py:",
    r"^y holds (no labels|only one class).*": r"\g<0> `ssl-ppl suggest` says which rows to label.",
    r"^y (holds|has)": r"The --label column \1",
    r" Soft labels go in .*": " Otherwise, name another column with --label.",
    r"needs two or more views.*": r"\g<0> Define that in a file, and give --model FILE.py:NAME.",
    r"needs extras=.*": r"\g<0> Only Python can pass extras.",
    r"[Dd]eclare its type": r"\g<0> (--type COLUMN=KIND)",
}


class Console:
    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, message: Warning | str, *_: Any, **__: Any) -> None:
        """Takes the place of `warnings.showwarning`, and says nothing twice."""
        if (text := _with_options(str(message))) not in self.warnings:
            self.warnings.append(text)
            typer.echo(f"Warning: {text}", err=True)

    def show(self, result: tuple[str, Any], as_json: bool) -> None:
        text, data = result
        if isinstance(data, dict):
            data = data | {"warnings": self.warnings}
        typer.echo(json.dumps(data, indent=2, default=str) if as_json else text)


@contextmanager
def plain_messages() -> Iterator[Console]:
    console = Console()
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            # A full disk or an interrupted command can spoil JAX's cache, which only costs time.
            warnings.filterwarnings("ignore", "Error .* persistent compilation cache")
            warnings.showwarning = console.warn
            yield console
    except Exception as error:
        if os.environ.get("SSL_PPL_TRACEBACK"):
            raise
        typer.echo(f"Error: {_with_options(_described(error))}", err=True)
        raise typer.Exit(1) from None


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | TypeError | OSError | MemoryError):
        return str(error)
    return f"{type(error).__name__}: {error}. Set SSL_PPL_TRACEBACK=1 to see where."


def _with_options(text: str) -> str:
    for argument, option in _AS_OPTIONS.items():
        text = re.sub(argument, option, text)
    return text
