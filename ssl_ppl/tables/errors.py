"""An error about one cell, which keeps the number of its row true when rows are read in parts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ssl_ppl.core.arrays import Indices


class BadCell(ValueError):
    def __init__(self, column: str, fault: str, row: int, remedy: str) -> None:
        super().__init__(column, fault, row, remedy)

    def __str__(self) -> str:
        column, fault, row, remedy = self.args
        return f"Column {column!r} {fault} in row {row}. {remedy}"


def infinity_in(column: str, row: int) -> BadCell:
    return BadCell(column, "holds infinity", row, "Leave a missing cell empty.")


@contextmanager
def among_rows(numbers: Indices | Sequence[int]) -> Iterator[None]:
    """The rows that are read within have these `numbers` in their table."""
    try:
        yield
    except BadCell as error:
        column, fault, row, remedy = error.args
        raise BadCell(column, fault, int(numbers[row]), remedy) from None


def listed(items: Iterable[Any], most: int = 12) -> str:
    shown = [repr(item)[:60] for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
