"""Learn what a table's records look like, so that a heading, a note or a total stands out."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from ssl_ppl.core.labels.markers import is_placeholder

#: A row's filled cells as text, by the position of their column.
type Row = dict[int, str]

# A number, a date or a time: digits, with no letters but those of 1e-3 and 2024-05-01T12:00Z.
_NUMBER = re.compile(r"[\W_]*\d(?:[\W\dETZe]|[AP]M)*|[+-]?inf", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d].*[\s:]|\s.*[^\W\d]")

_QUESTION = re.compile(r"[?:]$|(\S+\s+){3}\S")


def as_row(cells: Sequence[object]) -> Row:
    texts = ("" if cell is None else str(cell).strip() for cell in cells)
    return {i: text for i, text in enumerate(texts) if text}


def is_wordy(cell: str) -> bool:
    """Whether a cell reads as several words, as a name or a sentence does."""
    return bool(_WORDS.search(cell[:200]))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


class Profile(NamedTuple):
    """The kinds of cell that each column holds in a sample of the records."""

    numeric: set[int]  #: the columns of numbers, dates or times
    levels: dict[int, set[str]]  #: for each other column whose cells repeat, those that do
    wordy: set[int]  #: the columns of names or sentences

    @classmethod
    def of(cls, sample: Sequence[Row]) -> Self:
        profile = cls(set(), {}, set())
        for i in set().union(*sample):
            cells = [row[i] for row in sample if i in row]
            others = Counter(cell for cell in cells if not is_number(cell))
            num_numbers = len(cells) - others.total()
            words = Counter({cell: n for cell, n in others.items() if not is_placeholder(cell)})
            if words.total() < min(num_numbers / 2, 5 + num_numbers / 50):
                profile.numeric.add(i)
                continue
            counts = Counter(cells)
            repeated = {cell for cell, count in counts.items() if count > 1}
            if len(counts) - len(repeated) <= len(cells) / 4:
                profile.levels[i] = repeated
            elif sum(map(is_wordy, cells)) > len(cells) / 4:
                profile.wordy.add(i)
        return profile

    def num_fitting(self, row: Row) -> int:
        """Count the row's cells that are plainly like the others of their column."""
        return sum(
            is_number(cell) if i in self.numeric else cell in self.levels.get(i, ())
            for i, cell in row.items()
        )

    def misfits(self, row: Row) -> Row:
        """Return the row's words among numbers, and its new values among categories."""
        return {
            i: cell
            for i, cell in row.items()
            if (i in self.numeric or i in self.levels)
            and not (self.num_fitting({i: cell}) or is_placeholder(cell))
        }

    def is_heading(self, row: Row) -> bool:
        """Whether the row describes the columns, as one of units or of survey questions does."""
        misfits = self.misfits(row)
        if len(misfits) < 3 * self.num_fitting(row):
            return False
        if misfits.keys() & self.numeric:
            return len(misfits) > 1 or sum(not is_placeholder(cell) for cell in row.values()) == 1
        # A record may have a rare level or two, but they are seldom questions.
        return len(misfits) > 2 or any(map(_QUESTION.search, misfits.values()))
