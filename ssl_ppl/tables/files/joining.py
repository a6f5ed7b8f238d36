"""Put one file's table below another's, though their formats or their columns' types differ."""

from collections import Counter
from itertools import permutations

import polars as pl

from ssl_ppl.tables.disk import is_on_disk
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.files.writing.text import flattened
from ssl_ppl.tables.notations.numbers import COMMA, POINT, read_numbers

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 1000, 50
_SWAPPED_MARKS = {
    f"{old}{digit}": f"{new}{digit}" for old, new in permutations(".,") for digit in range(10)
}


def join_tables(first: Table, second: Table) -> Table:
    """Stack two tables. A column takes a type that holds the cells of both, or else is text."""
    parts = [first.cells.lazy(), _with_decimal_mark_of(first.cells.lazy(), second.cells.lazy())]
    schemas = [part.collect_schema() for part in parts]
    for name, dtype in schemas[0].items():
        if schemas[1].get(name, dtype) == dtype:
            continue
        is_empty = [not part.select(pl.col(name).count()).collect().item() for part in parts]
        if any(is_empty):
            change = [pl.lit(None).alias(name) if own else pl.col(name) for own in is_empty]
        else:
            is_exact = _have_a_common_type([part.select(name) for part in parts])
            change = [_widened(name, own[name]) if is_exact else _as_text(name) for own in schemas]
        parts = [part.with_columns(own) for part, own in zip(parts, change, strict=True)]
    cells = pl.concat(parts, how="diagonal_relaxed")
    is_lazy = is_on_disk(first.cells) or is_on_disk(second.cells)
    originals = {**second.originals, **first.originals}
    return first._replace(cells=cells if is_lazy else cells.collect(), originals=originals)


def _with_decimal_mark_of(first: pl.LazyFrame, cells: pl.LazyFrame) -> pl.LazyFrame:
    """Give `cells` the decimal mark of `first`, because a column is read in one format."""
    theirs, ours = (part.head(_SAMPLED_ROWS).collect() for part in (first, cells))
    wanted, found = _evident_format(theirs), _evident_format(ours)
    if wanted is None or found in (None, wanted):
        return cells
    return cells.with_columns(
        pl.col(own.name).cast(pl.String).str.replace_many(_SWAPPED_MARKS)
        for own in ours
        if own.name in theirs and wanted in _formats(theirs[own.name])
        if found in _formats(own) and not own.dtype.is_integer()
    )


def _evident_format(cells: pl.DataFrame) -> str | None:
    counts = Counter(own[0] for own in map(_formats, cells[:, :_SAMPLED_COLUMNS]) if len(own) == 1)
    return max(counts, key=counts.__getitem__, default=None)


def _formats(cells: pl.Series) -> list[str]:
    """List which of a decimal point and a decimal comma can read all of the column."""
    if cells.dtype != pl.String:
        return [POINT, COMMA] if cells.dtype.is_integer() else [POINT] * cells.dtype.is_numeric()
    readings = {format: read_numbers(cells, format) for format in (POINT, COMMA)}
    return [name for name, own in readings.items() if own.format == name and own.unread.is_empty()]


def _have_a_common_type(columns: list[pl.LazyFrame]) -> bool:
    dtypes = [own.collect_schema().dtypes()[0] for own in columns]
    if all(own.is_integer() for own in dtypes) or all(own.is_nested() for own in dtypes):
        return True
    if all(own.is_integer() or own.is_float() for own in dtypes):
        whole = columns[0] if dtypes[0].is_integer() else columns[1]
        return not whole.select((pl.first().abs() > 2**53).any()).collect().item()
    are_days = all(own in (pl.Date, pl.Datetime) for own in dtypes)
    return are_days and len({getattr(own, "time_zone", None) for own in dtypes}) == 1


def _widened(name: str, dtype: pl.DataType) -> pl.Expr:
    """Widen a float32 by way of text, so that it keeps its short form: 0.1, not 0.10000000149."""
    return pl.col(name).cast(pl.String).cast(pl.Float64) if dtype == pl.Float32 else pl.col(name)


def _as_text(name: str) -> pl.Expr:
    return pl.col(name).map_batches(
        lambda cells: flattened(cells).cast(pl.String), pl.String, is_elementwise=True
    )
