"""A column as indicators of its levels."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from ssl_ppl.core.arrays import Floats
from ssl_ppl.tables.cells import BLANKS, as_keys
from ssl_ppl.tables.drift import BLANK, Shares, allowance, are_many, has_gone_blank
from ssl_ppl.tables.frames import listed
from ssl_ppl.tables.notations.numbers import TRUTHS

MAX_LEVELS = 16


@dataclass(frozen=True, eq=False)
class Category:
    """One indicator for each common level, of which a blank may be one."""

    kind: ClassVar[str] = "category"
    name: str
    levels: tuple[str, ...]
    #: [level, feature], and a last row for any other level: zeros if the fit pooled rare levels
    #: there, and otherwise the average row.
    table: Floats
    rare: tuple[str, ...] = ()  #: the levels that were pooled
    by_stem: bool = False  #: whether a cell's level is its `stems`
    usual: Shares | None = None

    @classmethod
    def of(cls, cells: pl.Series, by_stem: bool = False) -> Self:
        counts = dict(_keys(cells, by_stem).alias("level").value_counts().rows())
        least = np.clip(len(cells) // 100, 1 if len(counts) <= MAX_LEVELS else 2, 50)
        ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:MAX_LEVELS]
        common = dict(sorted(pair for pair in ranked if pair[1] >= least) or ranked[:1])
        table = np.eye(len(common) + 1, len(common))
        if len(common) == len(counts):
            table[-1] = np.array(list(common.values())) / len(cells)
        # Levels that were hardly seen tell how many were not seen at all (Good and Turing).
        scarce = sum(count for level, count in counts.items() if level and count <= 4)
        blank = counts.get("", 0)
        usual = Shares(allowance(blank, len(cells)), 2 * scarce / max(len(cells) - blank, 1))
        rare = tuple(sorted(counts.keys() - common.keys()))
        return cls(cells.name, tuple(common), table, rare, by_stem, usual)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={level}" for level in self.levels[-self.table.shape[1] :])

    @property
    def description(self) -> str:
        pooled = "" if self.table[-1].any() else "; rare ones pooled"
        return listed(self.levels, 5) + pooled

    @property
    def has_numbers_as_levels(self) -> bool:
        return all(isinstance(_meaning(level), float) for level in self.levels if level)

    def encode(self, cells: pl.Series) -> Floats:
        numbers = self._numbers(_keys(cells, self.by_stem))
        return self.table[numbers.fill_null(len(self.levels)).clip(0, len(self.levels)).to_numpy()]

    def change(self, cells: pl.Series) -> str | None:
        if self.usual is None:
            return None
        keys = _keys(cells, self.by_stem)
        filled = keys.filter(keys != "")
        if has_gone_blank(len(keys) - len(filled), len(keys), self.usual.blank):
            return BLANK
        new = filled.filter(self._numbers(filled).is_null())
        if not are_many(len(new), len(filled), self.usual.unknown, least=0.02):
            return None
        return f"has the new levels {listed(new.unique(maintain_order=True), 3)}"

    def _numbers(self, keys: pl.Series) -> pl.Series:
        """Each cell's place among the common and then the rare levels, or null if it is new."""
        known = {level: number for number, level in enumerate((*self.levels, *self.rare))}
        numbers = keys.replace_strict(known, default=None, return_dtype=pl.Int32)
        if not numbers.has_nulls():
            return numbers
        are_truths = all(_meaning(level, True) in (0, 1, "") for level in known)
        meant = {_meaning(level, are_truths): number for level, number in known.items()}
        others = keys.filter(numbers.is_null()).unique()
        known |= {key: meant[own] for key in others if (own := _meaning(key, are_truths)) in meant}
        return keys.replace_strict(known, default=None, return_dtype=pl.Int32)


def stems(keys: pl.Series) -> pl.Series:
    """Codes without their numbers: "b-#" for "b-1042"."""
    return keys.str.replace_all(r"\d+", "#")


def _keys(cells: pl.Series, by_stem: bool) -> pl.Series:
    return stems(as_keys(cells)) if by_stem else as_keys(cells)


def _meaning(key: str, is_truth: bool = False) -> str | float:
    """What stays of a level when its column changes type: "02134" becomes 2134, and "None" NaN."""
    if is_truth and key in TRUTHS:
        return TRUTHS[key]
    if key in (*BLANKS, "none"):
        return ""
    with suppress(ValueError):
        number = float(key.replace(",", "."))
        return number if number.is_integer() else float(f"{number:.7g}")
    return re.sub(r"[ t]00:00:00(\.0+)?$|(?<=:\d\d)\.0+\b", "", key)
