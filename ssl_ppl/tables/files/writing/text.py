"""Write delimited text, and spell out the cells that have no form of their own there."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import polars as pl

from ssl_ppl.tables.files.formulas import escape_formulas
from ssl_ppl.tables.files.reading.headers import headings
from ssl_ppl.tables.files.table import Table


def write_text(
    path: Path, blocks: Iterable[pl.DataFrame], style: Table, decimal_comma: bool
) -> None:
    """Write the `blocks` one below the other, with the separator and other habits of `style`."""
    write = partial(pl.DataFrame.write_csv, separator=style.separator, include_header=False)
    if style.numbers is not None:  # A spreadsheet's 3 beside 2.5 is not written as 3.0.
        write = partial(write, float_scientific=False)
    with path.open("wb") as file:
        for number, cells in enumerate(blocks):
            if number == 0:
                header = pl.DataFrame([headings(cells.columns)], orient="row")
                write(escape_formulas(header), file, include_bom=style.needs_mark)
            text = escape_formulas(pl.DataFrame(list(map(flattened, cells))))
            write(text, file, decimal_comma=decimal_comma)


def flattened(cells: pl.Series) -> pl.Series:
    """Spell out lists and records as JSON, and durations as hours, minutes and seconds."""
    if cells.dtype.is_nested():
        encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
        texts = [own if own is None else encode(own) for own in cells.to_list()]
    elif isinstance(cells.dtype, pl.Duration):
        places = {"ms": 3, "us": 6, "ns": 9}[cells.dtype.time_unit]
        texts = [own if own is None else _clock(own, places) for own in cells.to_physical()]
    else:
        return cells
    return pl.Series(cells.name, texts, pl.String)


def _clock(ticks: int, places: int) -> str:
    """Write a duration that is counted to so many decimal `places` of a second as h:mm:ss."""
    seconds, fraction = divmod(abs(ticks), 10**places)
    text = f"{'-' * (ticks < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:0{places}}".rstrip("0") if fraction else text
