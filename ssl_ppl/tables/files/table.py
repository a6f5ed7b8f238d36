"""A table from a file, with what it takes to find its rows there and to write it back alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ssl_ppl.core.arrays import Indices


class Table(NamedTuple):
    cells: Any  #: a Polars frame; a lazy one if the table stays on disk
    #: The number that a spreadsheet shows beside each row. Parquet files have no such numbers.
    numbers: Indices | None = None
    header_number: int = 0
    row_names: Sequence[str] = ()  #: the columns that hold pandas' index or R's row names
    #: For each workbook column of mixed types, which `cells` holds as text, what that text was.
    originals: Mapping[str, Mapping[str, Any]] = {}
    separator: str = ","
    needs_mark: bool = False  #: whether a copy in UTF-8 needs a byte-order mark to open alike

    @property
    def names(self) -> list[str]:
        return self.cells.collect_schema().names()
