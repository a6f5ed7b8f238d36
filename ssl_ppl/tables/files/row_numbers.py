"""Where the rows of a table are in the files that they came from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ssl_ppl.core.arrays import Indices
from ssl_ppl.tables.files.table import Table


class Place(NamedTuple):
    file: Path
    row: int  #: as a spreadsheet shows it, or from zero in a Parquet file
    #: From zero at the first row under the first file's header. Rows that were skipped count too.
    offset: int


class _Part(NamedTuple):
    file: Path
    numbers: Indices | range
    first: int  #: the number of the first row under the header


class RowNumbers:
    """Numbers the rows of stacked tables: by `names` for people, and `offsets` for programs."""

    def __init__(self, tables: Sequence[tuple[Path, Table]]) -> None:
        self._parts = [
            _Part(file, range(table.cells.lazy().select(pl.len()).collect().item()), 0)
            if table.numbers is None
            else _Part(file, table.numbers, table.header_number + 1)
            for file, table in tables
        ]

    @property
    def legend(self) -> str:
        """Explain the `names` in a sentence or two."""
        files = defaultdict(list)
        for part in self._parts:
            files["as in a spreadsheet" if part.first else "from 0"].append(part.file.name)
        ways = (f"Rows of {' and '.join(own)} are numbered {way}." for way, own in files.items())
        return " ".join(ways)

    def place(self, position: int) -> Place:
        offset = 0
        for file, numbers, first in self._parts:
            if position < len(numbers):
                return Place(file, int(numbers[position]), offset + int(numbers[position]) - first)
            position, offset = position - len(numbers), offset + int(numbers[-1]) + 1 - first
        raise IndexError(position)

    def offsets(self, positions: Iterable[int]) -> list[int]:
        return [self.place(position).offset for position in positions]

    def names(self, positions: Iterable[int]) -> list[str]:
        """Give the number of each row, after its file's name if that is not the first file."""
        first = self._parts[0].file
        return [
            str(row) if file == first else f"{file.name}:{row}"
            for file, row, _ in map(self.place, positions)
        ]

    def places(self, positions: Iterable[int]) -> dict[int, dict[str, str | int]]:
        """Give the file and the number of each row, by its offset."""
        places = map(self.place, positions)
        return {offset: {"file": str(file), "row": row} for file, row, offset in places}

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        """Rewrite errors that give a row's position so that they give its number and file."""

        def placed(match: re.Match[str]) -> str:
            with suppress(IndexError):
                file, row, _ = self.place(int(match[2]))
                return f"{match[1]} row {row} of {file.name}"
            return match[0]

        try:
            yield
        except ValueError as error:
            message, count = re.subn(r"\b(in|for) row (\d+)\b", placed, str(error))
            if not count:
                raise
            raise ValueError(message) from error
