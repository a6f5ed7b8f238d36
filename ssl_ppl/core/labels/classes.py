"""The classes that a column of labels holds, and the class of each label."""

import numbers
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

import numpy as np

from ssl_ppl.core.arrays import ClassesLike, HostArray
from ssl_ppl.core.labels.markers import class_counts, is_marker, named_markers
from ssl_ppl.core.labels.spellings import Counts, label_key, spelling

_MOST_DECIMAL_CLASSES, _FEW_CLASSES, _MANY_LABELS = 50, 5, 1000
_FRACTION = re.compile(r"-?\d*[.,]\d+(e.*)?|-?inf|\de-\d+")


def find_classes(
    counts: Counts, classes: ClassesLike = None, unlabeled: object = "auto"
) -> list[Hashable]:
    """Return the declared `classes`, or else those that the labels show, in sorted order."""
    if classes is not None:
        return list(declared_classes(classes))
    if len(counts) > _MANY_LABELS:  # A long column of measurements is refused without studying it.
        _require_discrete(dict(islice(counts.items(), _MANY_LABELS)))
    found = class_counts(counts, unlabeled)
    _require_discrete(found)
    _require_one_a_row(found)
    try:
        return sorted(found)  # type: ignore[type-var]
    except TypeError:
        raise ValueError(f"The labels mix text and numbers: {list(found)}. Use one kind.") from None


def declared_classes(classes: ClassesLike) -> HostArray:
    names = np.asarray(classes)
    if names.ndim != 1 or len(set(names.tolist())) != len(names):
        raise ValueError(f"classes= must list each class once, but it is {classes!r}.")
    return names


def class_numbers(
    labels: Iterable[Hashable], classes: Sequence[Hashable], unlabeled: object
) -> list[int]:
    """Return each label's place in `classes`: -1 for a marker, or `len(classes)` if unknown."""
    exact = {name: k for k, name in enumerate(classes)}
    exact |= dict.fromkeys(named_markers(unlabeled), -1)
    by_spelling = {spelling(name): k for name, k in exact.items()}
    by_key = {label_key(name): k for name, k in reversed(exact.items())}

    def number(label: Hashable) -> int:
        if not spelling(label) and not isinstance(label, str):
            return -1
        otherwise = -1 if is_marker(label, unlabeled) else len(classes)
        return exact.get(
            label, by_spelling.get(spelling(label), by_key.get(label_key(label), otherwise))
        )

    return list(map(number, labels))


def known_class_numbers(
    labels: Sequence[Hashable], classes: Sequence[Hashable], unlabeled: object
) -> list[int]:
    """Return the `class_numbers` of labels, and refuse any that is neither class nor marker."""
    codes = class_numbers(labels, classes, unlabeled)
    if unknown := [own for own, code in zip(labels, codes, strict=True) if code == len(classes)]:
        raise ValueError(
            f"The labels {unknown[:20]} are not among the classes {np.array(classes).tolist()}. "
            f"Correct them, or pass unlabeled={unknown[0]!r} if that marks unlabelled rows."
        )
    return codes


def several_labels_error(cell: object) -> ValueError:
    return ValueError(
        f"A row takes one label, but {cell!r} is several labels. Keep one, or fit each label as a "
        "question of its own. If this is the name of a class, list all the classes in classes=."
    )


def _require_discrete(classes: Counts) -> None:
    """Refuse measurements. Decimals such as 2.1 count as classes only if they repeat."""
    fractions = [label for label in classes if _FRACTION.fullmatch(label_key(label))]
    if not fractions:
        return
    is_text = not isinstance(fractions[0], numbers.Real)
    if is_text and len(fractions) <= max(_FEW_CLASSES, len(classes) / 2):
        return
    lone = sum(size == 1 for size in classes.values())
    if lone > max(1, len(classes) / 4) or (lone and len(classes) > _MOST_DECIMAL_CLASSES):
        raise ValueError(
            f"Unknown label type: continuous. Labels such as {fractions[0]!r} seem to be "
            "measurements. If they are classes, list them in classes=. Soft labels go in a matrix "
            "with one column a class. For real targets, use SemiSupervisedRegressor, or fit with "
            "task='regression'."
        )


def _require_one_a_row(classes: Counts) -> None:
    """Refuse text such as `cat; dog` or `['cat', 'dog']` beside the classes `cat` and `dog`."""
    parts = {
        own: {p.strip(" '\"[]{}") for p in re.split("[,;|]", label_key(own))} for own in classes
    }
    single = {part for own in parts.values() if len(own) == 1 for part in own}
    for label, own in parts.items():
        if len(own) > 1 and own <= single:
            raise several_labels_error(label)
