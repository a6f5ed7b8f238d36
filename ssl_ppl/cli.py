"""The command line. Heavy imports wait for the command that needs them."""

from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def main() -> None:
    """Classify with a few labels and many unlabelled rows."""


@app.command()
def demo(
    labels_per_class: Annotated[int, typer.Option(min=1, max=150, help="Labels to keep.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the labelled images.")] = 0,
) -> None:
    """Classify handwritten digits from a few labels, with and without the unlabelled images."""
    from ssl_ppl.demo import digits

    typer.echo(digits(labels_per_class, seed))
