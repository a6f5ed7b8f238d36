"""An error about one cell, which keeps the number of its row true when rows are read in parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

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
