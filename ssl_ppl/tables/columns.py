"""Fitted encodings of columns. They hold only text, numbers and arrays, so they save as data."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.clustering import unit_rows
from ssl_ppl.tables.cells import (
    PLAIN,
    Reading,
    as_keys,
    cells_of,
    names_of,
    read_dates,
    read_numbers,
)
from ssl_ppl.tables.frames import find_column, is_frame, listed

MAX_LEVELS, _MAX_WORDS, _MAX_TOPICS = 16, 20_000, 32


@dataclass(frozen=True)
class Quantity:
    """A real number, a count or a date, as one feature. Numbers keep their units."""

    name: str
    kind: str
    format: str = PLAIN
    is_declared: bool = False  #: if so, a cell that cannot be read counts as missing

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def description(self) -> str:
        return "" if self.format == PLAIN else f"written as {self.format}"

    def read(self, cells: pl.Series) -> Reading:
        """Refuses cells that could be misread. An empty `format` is found from the cells."""
        reading = (read_dates if self.kind == "date" else read_numbers)(cells, self.format or None)
        if reading.rival is not None:
            other, cell = reading.rival
            raise ValueError(
                f"Column {self.name!r} is ambiguous: {cell!r} could be written as {reading.format} "
                f"or as {other}. When fitting, declare its type as '{self.kind}:{reading.format}' "
                f"or '{self.kind}:{other}'."
            )
        if len(reading.unread) and not (self.is_declared and reading.values.count()):
            raise ValueError(
                f"Column {self.name!r} is of type {self.kind}, but it holds "
                f"{listed(reading.unread.unique(maintain_order=True), 3)}. Correct or empty those "
                f"cells, or declare its type when fitting: as '{self.kind}' they count as missing."
            )
        if reading.values.is_infinite().any():
            raise ValueError(f"Column {self.name!r} holds infinity. Leave a missing cell empty.")
        if self.kind == "count" and self.is_declared and (reading.values < 0).any():
            raise ValueError(f"Column {self.name!r} holds negative counts. Declare it as 'real'.")
        return reading

    def encode(self, cells: pl.Series) -> Floats:
        return self.read(cells).values.to_numpy()[:, None]


@dataclass(frozen=True, eq=False)
class Category:
    """One indicator for each common level, of which a blank may be one."""

    kind: ClassVar[str] = "category"
    name: str
    levels: tuple[str, ...]
    #: [level, feature], and a last row for any other level: zeros if the fit pooled rare levels
    #: there, and otherwise the average row.
    table: Floats

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        counts = as_keys(cells).alias("level").value_counts().rows()
        least = np.clip(len(cells) // 100, 1 if len(counts) <= MAX_LEVELS else 2, 50)
        ranked = sorted(counts, key=lambda pair: (-pair[1], pair[0]))[:MAX_LEVELS]
        common = dict(sorted(pair for pair in ranked if pair[1] >= least) or ranked[:1])
        table = np.eye(len(common) + 1, len(common))
        if len(common) == len(counts):
            table[-1] = np.array(list(common.values())) / len(cells)
        is_flag = len(counts) == 2 and list(common) == ["false", "true"]  # as in a numeric frame
        return cls(cells.name, tuple(common), table[:, 1:] if is_flag else table)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={level}" for level in self.levels[-self.table.shape[1] :])

    @property
    def description(self) -> str:
        pooled = "" if self.table[-1].any() else "; rare ones pooled"
        return listed(self.levels, 5) + pooled

    def encode(self, cells: pl.Series) -> Floats:
        count = len(self.levels)
        codes = as_keys(cells).replace_strict(self.levels, range(count), default=count)
        return self.table[codes.to_numpy()]


@dataclass(frozen=True, eq=False)
class Text:
    """Word counts. Beside other columns, which they would swamp, a few tf-idf topics instead."""

    kind: ClassVar[str] = "text"
    name: str
    words: tuple[str, ...]
    idf: Floats | None = None
    topics: Floats | None = None  #: [word, topic]

    @classmethod
    def of(cls, cells: pl.Series, is_alone: bool) -> Self:
        found = _words(cells).unique()["word"].value_counts()
        shared = found.filter(pl.col("count") > 1)
        if shared.is_empty():
            raise ValueError(f"No two cells of column {cells.name!r} share a word. Ignore it.")
        kept = shared.sort("count", "word", descending=True).head(_MAX_WORDS).sort("word")
        plain = cls(cells.name, tuple(kept["word"]))
        if is_alone:
            return plain
        from sklearn.utils.extmath import randomized_svd

        counts = plain.encode(cells)
        idf = np.log(len(cells) / kept["count"].to_numpy()) + 1
        size = int(np.clip(counts.sum() / len(cells) / 2, 1, _MAX_TOPICS))  # Long texts say more.
        axes = randomized_svd(_tf_idf(counts, idf), min(size + 1, *counts.shape), random_state=0)[2]
        return cls(cells.name, plain.words, idf, axes.T)

    @property
    def feature_names(self) -> tuple[str, ...]:
        if self.topics is None:
            return tuple(f"{self.name}:{word}" for word in self.words)
        return tuple(f"{self.name}:topic {i}" for i in range(self.topics.shape[1]))

    @property
    def description(self) -> str:
        use = "counts" if self.topics is None else f"{self.topics.shape[1]} topics"
        return f"{use} of {len(self.words):,} words"

    def encode(self, cells: pl.Series) -> Matrix:
        numbers = pl.col("word").replace_strict(self.words, range(len(self.words)), default=None)
        row, word = _words(cells).with_columns(numbers).drop_nulls().to_numpy().astype(np.int32).T
        counts = sparse.csr_array((np.ones(len(row)), (row, word)), (len(cells), len(self.words)))
        return counts if self.idf is None else _tf_idf(counts, self.idf) @ self.topics


def _words(cells: pl.Series) -> pl.DataFrame:
    """Each use of a word, with its row. In scripts without spaces each character is a word."""
    word = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]{2,}"
    words = as_keys(cells).str.extract_all(word).to_frame("word")
    return words.with_row_index().explode("word").drop_nulls()


def _tf_idf(counts: Matrix, idf: Floats) -> Matrix:
    return unit_rows(counts.log1p() @ sparse.diags_array(idf))


@dataclass(frozen=True)
class LeftOut:
    name: str
    kind: str  #: "identifier", "ignored" or "empty"
    description: ClassVar[str] = "left out"


Feature: TypeAlias = Quantity | Category | Text


@dataclass(frozen=True, eq=False, repr=False)
class Columns:
    """How each column of the training table becomes features. Print it to see the choices."""

    entries: tuple[Feature | LeftOut, ...]

    @property
    def types(self) -> dict[str, str]:
        return {entry.name: entry.kind for entry in self.entries}

    @property
    def in_use(self) -> list[Feature]:
        return [entry for entry in self.entries if not isinstance(entry, LeftOut)]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for entry in self.in_use for name in entry.feature_names)

    def encode(self, X: Any) -> Matrix:
        """The features of a frame's rows. Columns are matched by name, and others are ignored."""
        wanted = [entry.name for entry in self.in_use]
        if not is_frame(X):
            raise ValueError(f"X must be a data frame with the columns {listed(wanted)}.")
        names = names_of(X)
        found = {name: own for name in wanted if (own := find_column(name, names)) is not None}
        if absent := [name for name in wanted if name not in found]:
            raise ValueError(f"The table lacks the columns {listed(absent)}, which the fit had.")
        parts = [entry.encode(cells_of(X, found[entry.name])) for entry in self.in_use]
        return sparse.hstack(parts, "csr") if sparse.issparse(parts[0]) else np.hstack(parts)

    def __repr__(self) -> str:
        width = max(len(entry.name) for entry in self.entries)
        return "\n".join(
            f"{entry.name:{width}}  {entry.kind:10}  {entry.description}".rstrip()
            for entry in self.entries
        )
