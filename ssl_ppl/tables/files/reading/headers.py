"""Find a table's header below any titles, and name its columns."""

import re
from collections.abc import Sequence

import polars as pl

from ssl_ppl.tables.cells import require_usable_names
from ssl_ppl.tables.errors import listed
from ssl_ppl.tables.frames import did_you_mean, folded

TOP_ROWS = 200


def header_position(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int | None:
    """Find the first row that names an `expected` column and is not a title."""
    wanted, filled = set(map(folded, expected)), [_filled(row) for row in rows]
    naming = [i for i, cells in enumerate(filled) if wanted & set(map(folded, cells))]
    if not naming:
        return None
    # A title, or a line such as `Target: label`, may name the column too, but it has few cells.
    most = max(len(filled[i]) for i in naming)
    first = next(i for i in naming if len(filled[i]) > most / 2)
    is_title = most == 1 and any(len(cells) > 2 for cells in filled) and len(rows[first]) > 1
    return None if is_title else first


def require_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """Return the `header_position`, or say why no row can be the header."""
    if (position := header_position(rows, expected)) is not None:
        return position
    filled = [_filled(row) for row in rows]
    if not any(filled):
        raise ValueError("It holds no table.")
    first = next(cells for cells in filled if len(cells) > max(map(len, filled)) / 2)
    if any(cell.replace(".", "", 1).strip().isdigit() for cell in first):
        raise ValueError(
            f"It seems to have no header: no row names the column {expected[0]!r}, and the table "
            f"starts with {listed(first, 5)}. Add a first row of column names."
        )
    raise ValueError(f"No column is named {expected[0]!r}. {did_you_mean(expected[0], first)}")


def with_header(cells: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Name the columns by the `header`, and drop any that has neither a name nor a cell."""
    names = [name if name.strip() else f"unnamed {i}" for i, name in enumerate(header, 1)]
    require_usable_names(names)
    columns = zip(cells, header, names, strict=True)
    return pl.DataFrame(
        [own.alias(name) for own, cell, name in columns if cell.strip() or own.count()]
    )


def row_names(cells: pl.DataFrame) -> list[str]:
    """Find the columns, with no heading, in which pandas or R wrote the names of the rows."""
    unnamed = (own for own in cells if re.fullmatch(r"unnamed 1|Unnamed: 0(\.\d+)?", own.name))
    return [own.name for own in unnamed if own.dtype != pl.Duration and _are_row_names(own)]


def _are_row_names(cells: pl.Series) -> bool:
    """Whether cells are distinct words, or whole numbers, which repeat if frames were joined."""
    text = cells.cast(pl.String)
    if text.str.contains(r"^\d+$").all():
        return text.n_unique() > len(text) / 10
    return text.is_unique().all() and text.cast(pl.Float64, strict=False).is_null().all()


def headings(names: Sequence[str]) -> list[str | None]:
    """Return the header as it was read, with an empty cell over each unnamed column."""
    return [None if re.fullmatch(r"unnamed \d+", name) else name for name in names]


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]
