"""Which of the rows under a header are records, and which are headings, notes or totals."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ssl_ppl.core.arrays import Indices, Mask
from ssl_ppl.tables.errors import listed
from ssl_ppl.tables.files.reading.profile import Profile, Row, as_row, is_number, is_wordy
from ssl_ppl.tables.files.reading.totals import adds_up, is_named_as_total, is_statistic

_MOST_HEADINGS, _MOST_CHECKED, _SAMPLED_CELLS = 4, 1000, 20_000
_FILLED = r"[^\s:=\x1a-]"  # A rule of dashes is as good as empty.
_COMMENT = re.compile(r"#(?![A-Fa-f]+$|\S*\d\S*$|[\w/]+[!?]$|N/A$)|//|```")
_FOOTNOTE = re.compile(r"(?i)[*(©]|[\w ]{1,20}:(?!//)|(source|notes?|generated|exported)\b")


def find_records(
    cells: pl.DataFrame, header: Sequence[str], numbers: Indices
) -> tuple[Mask, list[str]]:
    """Flag the records, with a note on the other rows, which have these `numbers` in the file."""
    rows = _Rows(cells, numbers)
    rows.skip_repeats(as_row(header), "repeating the header")
    if rows.is_record.any():
        profile = rows.profile()
        _skip_headings(rows, profile)
        _skip_notes(rows, profile)
        _require_no_totals(rows, profile)
        _require_one_table(rows, profile)
    return rows.is_record, rows.notes


class _Rows:
    """The rows under the header. Each counts as a record until some check skips it."""

    def __init__(self, cells: pl.DataFrame, numbers: Indices) -> None:
        self.cells, self.numbers = cells, numbers
        is_filled = (
            pl.nth(i).str.contains(_FILLED) if dtype == pl.String else pl.nth(i).is_not_null()
            for i, dtype in enumerate(cells.dtypes)
        )
        self.sizes = cells.select(pl.sum_horizontal(is_filled)).to_series().to_numpy()
        self.is_record = self.sizes > 0
        self.usual_size = np.median(self.sizes[self.is_record]) if self.is_record.any() else 0
        self.follows_gap = np.r_[False, self.sizes[:-1] == 0][: len(cells)]
        self.notes: list[str] = []

    @property
    def records(self) -> Indices:
        return np.flatnonzero(self.is_record)

    def at(self, positions: Indices) -> Iterator[tuple[int, Row]]:
        return zip(positions.tolist(), map(as_row, self.cells[positions].iter_rows()), strict=True)

    def profile(self) -> Profile:
        """Study the first records, where the labels often are, and others at even steps."""
        full = np.flatnonzero(self.is_record & (self.sizes > self.usual_size / 2))
        count = int(np.clip(_SAMPLED_CELLS // self.cells.width, 10, 100))
        sample = np.union1d(full[:count], full[:: 1 + len(full) // count])
        return Profile.of([row for _, row in self.at(sample)])

    def skip(self, found: dict[int, Row], reason: str) -> None:
        if found:
            self.is_record[list(found)] = False
            which = "row" if len(found) == 1 else "rows"
            numbers, first = self.numbers[sorted(found)].tolist(), found[min(found)].values()
            self.notes.append(
                f"Skipped {which} {listed(numbers, 5)} as {reason}: {listed(first, 3)}."
            )

    def skip_repeats(self, heading: Row, reason: str) -> None:
        """Skip copies of a heading, which joined files and pasted pages each bring along."""
        heading = _comparable(heading)
        text = [i for i in heading if self.cells.dtypes[i] == pl.String]
        is_alike = self.is_record & bool(text)
        for i in text[:2]:
            if is_alike.any():
                own = self.cells[:, i].str.strip_chars(' "\ufeff').str.to_lowercase()
                is_alike &= own.is_in([*heading.values()]).fill_null(False).to_numpy()
        repeats = {}
        for i, row in self.at(np.flatnonzero(is_alike)):
            if _comparable(row) == heading:
                repeats[i] = row
            elif {*_comparable(row).values()} == {*heading.values()}:
                raise ValueError(
                    f"Row {self.numbers[i]} repeats the header in another order. "
                    "Put the columns below it in the first header's order."
                )
        self.skip(repeats, reason)


def _comparable(row: Row) -> Row:
    return {i: cell.strip(' "\ufeff').lower() for i, cell in row.items() if cell.strip(' "\ufeff')}


def _skip_headings(rows: _Rows, profile: Profile) -> None:
    for position, row in rows.at(rows.records[:_MOST_HEADINGS]):
        if not profile.is_heading(row):
            return
        rows.skip({position: row}, "a second header")
        rows.skip_repeats(row, "repeating a second header")


def _skip_notes(rows: _Rows, profile: Profile) -> None:
    """Skip comments and footnotes: rows of few cells, whose words are also out of place."""
    is_sparse = rows.sizes <= min(2, rows.usual_size / 2)
    last_full = np.flatnonzero(rows.is_record & ~is_sparse).max(initial=-1)
    first_gap = np.flatnonzero(rows.follows_gap[last_full + 1 :]).min(initial=len(is_sparse))
    found = {}
    for position, row in rows.at(np.flatnonzero(rows.is_record & is_sparse)):
        column, cell = next(iter(row.items()))
        if is_number(cell) or is_statistic(cell) or profile.num_fitting({column: cell}):
            continue
        is_out_of_place = is_wordy(cell) and column not in profile.wordy
        if position > last_full:
            is_apart = position > last_full + first_gap
            is_note = is_apart or _FOOTNOTE.match(cell) or (is_out_of_place and len(row) == 1)
        else:
            is_note = is_out_of_place and column in profile.numeric and len(row) == 1
        is_hashtag = column in profile.wordy and cell[1:2].isalpha()
        if is_note or (_COMMENT.match(cell) and not is_hashtag):
            found[position] = row
    rows.skip(found, "notes" if len(found) > 1 else "a note")


def _require_no_totals(rows: _Rows, profile: Profile) -> None:
    records = rows.records
    short = records[rows.sizes[records] < rows.usual_size][-_MOST_CHECKED:]
    for position, row in rows.at(np.union1d(short, records[-_MOST_HEADINGS:])):
        is_at_end = position in records[-_MOST_HEADINGS:]
        if is_named_as_total(row, profile, is_at_end) or (
            position == records[-1] and adds_up(row, rows.cells, records, profile)
        ):
            raise ValueError(
                f"Row {rows.numbers[position]}, which holds {listed(row.values(), 3)}, seems to "
                "sum up other rows as their total or average. Delete it."
            )


def _require_one_table(rows: _Rows, profile: Profile) -> None:
    after_gaps = np.flatnonzero(rows.is_record & rows.follows_gap)
    for position, row in rows.at(after_gaps[-_MOST_CHECKED:]):
        if len(row) > 1 and profile.is_heading(row):
            raise ValueError(
                f"Row {rows.numbers[position]}, which holds {listed(row.values(), 3)}, seems to be "
                "the header of another table. Move that table to a file or a sheet of its own."
            )
