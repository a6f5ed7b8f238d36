"""Tell which labels mark a row as unlabelled, and refuse one that could as well be a class."""

import re
import warnings
from collections.abc import Hashable

from ssl_ppl.core.labels.spellings import Counts, label_key, merge_spellings

BLANK_WORDS = frozenset({"", "?", "na", "n/a", "nan", "<na>"})

_NEARLY_ALL = 0.8

# No class is ever written like this. The last form is a spreadsheet's error, such as #REF!.
_EMPTY = re.compile(r"\?*|<na>|#n/a|#[a-z/0]+[!?]")
# These stand for a missing value, unless they are among the classes.
_MISSING = BLANK_WORDS | {"null"}
# By default these mark unlabelled rows too.
_USUAL = re.compile(
    r"[-. \u2010-\u2015\u2212]+|\\n|n\.a|tb[acd]|no ?label|(un|not (yet )?)label+ed"
)
# These are classes in some tables, and mark the unlabelled rows in others.
_UNSURE = re.compile(
    r"(un|not (yet )?)(annotated|assigned|available|categori[sz]ed|checked|classified|coded|decided"
    r"|defined|determined|known|marked|rated|reviewed|set|specified|sure|tagged)"
    r"|(to ?(be )?|needs )(label|review|check|classif|determin|decid)\w*|no (class|data|value)"
    r"|unk|unl|todo|missing|blank|empty|null|nat|k\.a|unbekannt|inconnu|desconocido"
)
# These are mostly classes, and are doubted only where they outnumber the rest.
_UNLIKELY = re.compile(r"none|nil|pending|to do|skip|n[./]?d|x+|\*|-?99+|-[2-9]|-100|255")


def is_blank(label: Hashable) -> bool:
    return label_key(label) in _MISSING or bool(_EMPTY.fullmatch(label_key(label)))


def is_placeholder(label: Hashable) -> bool:
    """Whether people write this where they have no value."""
    word = _word(label)
    return is_blank(label) or any(own.fullmatch(word) for own in (_USUAL, _UNSURE, _UNLIKELY))


def _is_auto(unlabeled: object) -> bool:
    return isinstance(unlabeled, str) and unlabeled == "auto"


def named_markers(unlabeled: object) -> list[Hashable]:
    """Return the markers that the user named in the argument `unlabeled`."""
    if unlabeled is None or _is_auto(unlabeled):
        return []
    return list(unlabeled) if isinstance(unlabeled, list | tuple | set) else [unlabeled]


def is_marker(label: Hashable, unlabeled: object) -> bool:
    """Whether a label that is none of the known classes marks an unlabelled row."""
    if _is_auto(unlabeled):
        is_unlikely = _UNLIKELY.fullmatch(_word(label))
        return label_key(label) == "-1" or (is_placeholder(label) and not is_unlikely)
    return is_blank(label) or label_key(label) in map(label_key, named_markers(unlabeled))


def class_counts(counts: Counts, unlabeled: object) -> dict[Hashable, int]:
    """Set the markers aside, and count the rows of each class that the other labels show."""
    named = set(map(label_key, named_markers(unlabeled)))
    sure = {
        label for label in counts if label_key(label) in named or _EMPTY.fullmatch(label_key(label))
    }
    likely = {label for label in counts.keys() - sure if label_key(label) in _MISSING}
    if _is_auto(unlabeled):
        if not any(label_key(label).startswith("+") for label in counts):  # Beside +, - is a class.
            likely |= {label for label in counts if _USUAL.fullmatch(_word(label))}
        sure |= _minus_ones(counts, sure | likely)
    markers = sure | likely
    classes = merge_spellings({own: size for own, size in counts.items() if own not in markers})
    num_unlabeled = sum(counts.values()) - sum(classes.values())
    for label in likely:
        _require_no_class(label, counts[label], classes, num_unlabeled - counts[label])
    if _is_auto(unlabeled):
        _require_no_marker(classes, num_unlabeled)
    return classes


def _word(label: Hashable) -> str:
    """Return the label as plain words, such as `no label` for `<NO_LABEL>`."""
    return re.sub(r"_|(?<=\w)-(?=\w)", " ", label_key(label).strip("()[]<>_") or label_key(label))


def _minus_ones(counts: Counts, blanks: set[Hashable]) -> set[Hashable]:
    """Return the spellings of -1 if it marks the unlabelled rows, and none if it is a class."""
    minus_ones = {label for label in counts if label_key(label) == "-1"}
    others = set(map(label_key, counts.keys() - blanks - minus_ones))
    if not (minus_ones and others):
        return minus_ones
    num_zeros = sum(size for label, size in counts.items() if label_key(label) == "0")
    if not blanks and others == {"0", "1"} and num_zeros >= _NEARLY_ALL * sum(counts.values()):
        raise ValueError(
            "The labels are ambiguous: they hold -1 and 1, but mostly 0. "
            "Pass unlabeled=0 or unlabeled=-1, whichever marks the unlabelled rows."
        )
    if bool(blanks) != (others == {"1"}):
        situation = "blanks as well as -1" if blanks else "only -1 and 1"
        raise ValueError(
            f"The labels are ambiguous: they hold {situation}, so -1 may or may not be a class. "
            "Pass unlabeled=-1 if it marks unlabelled rows, or unlabeled=None if it is a class."
        )
    return set() if blanks else minus_ones


def _require_no_class(marker: Hashable, size: int, classes: Counts, num_unlabeled: int) -> None:
    """Refuse a marker such as NA that shows two signs of being a class, and warn of one sign.

    The signs are that something else marks most of the unlabelled rows, that it has as many rows as
    a class, and that the classes are codes like it.
    """
    if not classes:
        return
    signs = [
        num_unlabeled >= 2 * size,
        min(classes.values()) / 2 <= size <= 2 * max(classes.values()),
        all(re.fullmatch("[A-Z]{2,5}", str(own)) for own in (marker, *classes)),
    ]
    if sum(signs) > 1:
        raise ValueError(
            f"The labels are ambiguous: {marker!r} may or may not be a class. {_remedy(marker)}"
        )
    if any(signs):
        warnings.warn(
            f"The label {marker!r} is taken to mark unlabelled rows. "
            "If it is a class, list all the classes in classes=.",
            stacklevel=2,
        )


def _require_no_marker(classes: Counts, num_unlabeled: int) -> None:
    """Warn of a class such as Unknown that has more rows than are unlabelled.

    It may be the marker. It is refused if it is also larger than the average class.
    """
    total, runner_up = sum(classes.values()), sorted([0, 0, *classes.values()])[-2]
    has_one_number = sum(label_key(label).isdigit() for label in classes) == 1
    for label, size in classes.items():
        word = _word(label)
        is_dominant = len(classes) > 2 and size >= max(total / 3, 2 * runner_up)
        # A spreadsheet's lookup of an empty cell gives 0.
        is_unlikely = _UNLIKELY.fullmatch(word) or (word == "0" and has_one_number)
        if size > num_unlabeled and (_UNSURE.fullmatch(word) or (is_dominant and is_unlikely)):
            doubt = f"{label!r}, in {size:,} rows, may or may not be a class. {_remedy(label)}"
            if size * len(classes) > 1.2 * total:
                raise ValueError(f"The labels are ambiguous: {doubt}")
            warnings.warn(f"Every label is taken as a class, but {doubt}", stacklevel=2)
        elif not num_unlabeled and len(classes) > 2 and size >= _NEARLY_ALL * total:
            warnings.warn(
                f"Every row has a label, and {size / total:.0%} have {label!r}. {_remedy(label)}",
                stacklevel=2,
            )


def _remedy(label: Hashable) -> str:
    return (
        f"Pass unlabeled={label!r} if it marks unlabelled rows, "
        "or list all the classes in classes= if it is one."
    )
