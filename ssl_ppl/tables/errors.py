"""Errors about a table's cells, and the wording that messages share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from ssl_ppl.core.arrays import Indices


class BadCell(ValueError):
    """A fault in one cell. It keeps its row apart from its text, for `among_rows` to correct."""

    def __init__(self, column: str, fault: str, row: int, remedy: str) -> None:
        super().__init__(column, fault, row, remedy)

    def __str__(self) -> str:
        column, fault, row, remedy = self.args
        return f"Column {column!r} {fault} in row {row}. {remedy}"


def infinity_error(column: str, row: int) -> BadCell:
    return BadCell(column, "holds infinity", row, "Leave a missing cell empty.")


@contextmanager
def among_rows(numbers: Indices | Sequence[int]) -> Iterator[None]:
    """Make errors about a part of a table name their row by its number in the whole, `numbers`."""
    try:
        yield
    except BadCell as error:
        column, fault, row, remedy = error.args
        raise BadCell(column, fault, int(numbers[row]), remedy) from None


def listed(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items for a message, and say how many more there are."""
    shown = [repr(item)[:60] for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
