"""Which labels are spellings of one class, such as `Cat`, `cat ` and `cat.`."""

import numbers
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

#: How many rows hold each distinct label, blanks included.
type Counts = Mapping[Hashable, int]

_LONGEST_CODE = 2
_INVISIBLE = str.maketrans("", "", "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}")


def spelling(label: Hashable) -> str:
    """Return the label as text in one Unicode form and spacing, or "" for a missing value."""
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if not isinstance(label, str):
        label = "" if label is None or str(label) in ("nan", "<NA>", "NaT") else str(label)
    text = " ".join(unicodedata.normalize("NFKC", label).translate(_INVISIBLE).split())
    return re.sub(r"^\+?(-?\d+)\.0+$|^\+(\d+)$|(\w)\.$", r"\1\2\3", text)


def label_key(label: Hashable) -> str:
    """Return the text that all spellings of a class share, whatever their letter case."""
    return spelling(label).casefold()


def merge_spellings(counts: Counts) -> dict[Hashable, int]:
    """Count each class's rows under its commonest spelling, and warn of the other spellings."""
    merged = {}
    for labels in _grouped(counts, label_key):
        cases = _grouped({label: counts[label] for label in labels}, spelling)
        sizes = [sum(map(counts.__getitem__, own)) for own in cases]
        # In short codes, such as the genotypes AA and Aa, letter case can be the whole difference.
        is_code = len(label_key(labels[0])) <= _LONGEST_CODE and min(sizes) >= max(
            2, max(sizes) / 2
        )
        if is_code and len(cases) > 1:
            warnings.warn(
                f"The labels {_named(labels)} differ only in letter case, and are taken as "
                "separate classes. If they are one, list each class once in classes=.",
                stacklevel=2,
            )
        for own in cases if is_code else [labels]:
            merged[own[0]] = sum(map(counts.__getitem__, own))
            if len({str(label).strip() for label in own}) > 1:
                warnings.warn(
                    f"The spellings {_named(own)} are taken as one class. "
                    "If they are not, list them all in classes=.",
                    stacklevel=2,
                )
    return merged


def _grouped(counts: Counts, shared: Callable[[Hashable], str]) -> list[list[Hashable]]:
    """Group the labels by `shared`. The commonest in a group leads it, or else the tidiest."""

    def rank(label: Hashable) -> tuple[int, bool, int, str]:
        return -counts[label], not isinstance(label, numbers.Real), len(str(label)), str(label)

    groups = defaultdict(list)
    for label in sorted(counts, key=rank):
        groups[shared(label)].append(label)
    return list(groups.values())


def _named(labels: list[Hashable]) -> str:
    return ", ".join(map(repr, labels))
