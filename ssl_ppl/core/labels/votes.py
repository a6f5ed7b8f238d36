"""Votes are several sources' opinions of each row's class, in a table `[row, source]`."""

import warnings
from collections.abc import Hashable

import numpy as np
from scipy import sparse

from ssl_ppl.core.arrays import Floats, HostArray, Indices, Matrix
from ssl_ppl.core.labels.classes import class_numbers, find_classes
from ssl_ppl.core.labels.reading import Labels, codes_among, count_labels
from ssl_ppl.core.labels.spellings import Counts, spelling

_MOST_LONE_VOTES = 20  # More values than this with one vote each are identifiers or free text.


def voted_classes(votes: Matrix, known: HostArray) -> HostArray:
    """Add the classes that only the votes show to those that are `known` from `y`."""
    counts = count_labels(_as_table(votes).ravel())
    places = dict(zip(counts, class_numbers(counts, list(known), "auto"), strict=True))
    _warn_of_several_blanks([vote for vote, k in places.items() if k < 0])
    new = {_whole(vote): counts[vote] for vote, k in places.items() if k == len(known)}
    if not new:
        return known
    if len(known) > 1 and not any(0 <= k < len(known) for k in places.values()):
        raise ValueError(
            f"The votes {list(new)[:20]} share no class with y, which has {known.tolist()}. "
            "Write the classes in one way, or list them all in classes=."
        )
    return _as_classes(dict.fromkeys(known.tolist(), 2) | new)


def read_votes(votes: Matrix, classes: HostArray) -> Indices:
    """Give each vote's place among the classes, or -1 where a source gave none."""
    table = _as_table(votes)
    codes = codes_among(table.ravel(), classes).reshape(table.shape)
    if len(unknown := np.argwhere(codes == len(classes))):
        row, source = unknown[0]
        raise ValueError(
            f"The vote {table[row].tolist()[source]!r} in column {source} of the votes is not "
            f"among the classes {classes.tolist()}. Correct it, or leave it blank."
        )
    return codes.astype(np.int16)


def with_voted_rows(labels: Labels, classes: HostArray, votes: Indices) -> Labels:
    """Count each row that has a vote as labelled, though with a likelihood that says nothing.

    Samples of the table then keep it. Its class number, from which fits start, is the plurality's.
    """
    place = np.array([*codes_among(labels.classes, classes), -1], np.int32)
    codes, soft = place[labels.codes], np.zeros((len(votes), len(classes)))
    given = np.flatnonzero(codes >= 0)
    if labels.soft is None:
        soft[given, codes[given]] = 1
    else:
        soft[:, place[:-1]] = labels.soft
    voted = np.flatnonzero((codes < 0) & (votes >= 0).any(1))
    codes[voted], soft[voted] = _plurality(votes[voted], len(classes)), 1
    return Labels(codes, classes, soft)


def _plurality(votes: Indices, num_classes: int) -> Indices:
    """Find each row's commonest vote. The classes take turns to win ties."""
    counts: Floats = np.column_stack([(votes == k).sum(1) for k in range(num_classes)])
    turn = (np.arange(len(votes))[:, None] + np.arange(num_classes)) % num_classes
    return (counts + turn / num_classes).argmax(1)


def _as_table(votes: Matrix) -> HostArray:
    if sparse.issparse(votes) or votes.ndim > 2 or not votes.size:
        raise ValueError(
            "The votes must be a dense table with a column for each source, and blanks where it "
            f"gave none, but their type is {type(votes).__name__} and their shape {votes.shape}."
        )
    return votes.reshape(len(votes), -1)


def _as_classes(counts: Counts) -> HostArray:
    lone = [vote for vote, count in counts.items() if count == 1]
    if len(lone) > max(_MOST_LONE_VOTES, len(counts) / 2):
        raise ValueError(
            f"The votes hold {len(lone):,} values that occur only once, such as {lone[0]!r}. Each "
            "column must hold one source's choice of a class, not identifiers, scores or comments."
        )
    try:
        classes = find_classes(counts, None, None)
    except ValueError as error:
        raise ValueError(f"The votes cannot be read as classes. {error}") from None
    if len(classes) < 2:
        raise ValueError(
            f"Every vote is for the class {classes[0]!r}. List all the classes in classes=, "
            "which is also how to make a class of -1."
        )
    return np.array(classes)


def _whole(vote: Hashable) -> Hashable:
    """Make 3 of 3.0, because one blank turns a column of whole numbers into floats."""
    return int(vote) if isinstance(vote, float) and vote.is_integer() else vote


def _warn_of_several_blanks(blanks: list[Hashable]) -> None:
    """Where something else already marks the gaps, a vote such as -1 or NA may be a class."""
    written = [_whole(vote) for vote in blanks if spelling(vote)]
    if written and len(set(map(spelling, blanks))) > 1:
        warnings.warn(
            f"The votes {written} are taken as blanks. If one is a class, list all the classes "
            "in classes=.",
            stacklevel=2,
        )
