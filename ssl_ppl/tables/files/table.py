"""A table from a file, with what it takes to find its rows there and to write it back alike."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import polars as pl

from ssl_ppl.core.arrays import Indices

#: A workbook's column of mixed types is held as text. By column, this maps such text back to the
#: numbers and dates that it was.
type Originals = Mapping[str, Mapping[str, object]]


class Table(NamedTuple):
    cells: pl.DataFrame | pl.LazyFrame  #: lazy if the table stays on disk
    #: The number that a spreadsheet shows beside each row. Parquet files have no such numbers.
    numbers: Indices | None = None
    header_number: int = 0
    row_names: Sequence[str] = ()  #: the columns that hold pandas' index or R's row names
    originals: Originals = MappingProxyType({})
    separator: str = ","
    needs_mark: bool = False  #: whether a copy in UTF-8 needs a byte-order mark to open alike

    @property
    def names(self) -> list[str]:
        return self.cells.collect_schema().names()
