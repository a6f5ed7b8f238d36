"""Versions of the format. Whatever a release saved must open, whole, in every later release.

To add, drop or rename a field of a class in `kinds`, or to change what one means, append a step to
`MIGRATIONS` that edits the previous version's manifest and arrays in place. Then add files of the
new version beside the old ones, with `python tests/saved_fits.py`.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray


def _add_targets_and_statistics(manifest: dict[str, Any], arrays: list[NDArray[Any]]) -> None:
    added = {"dataset": "target", "encoder": "target_summary", "result": "statistics"}
    for entry in manifest["objects"]:
        if isinstance(entry["type"], str) and entry["type"] in added:
            entry["fields"][added[entry["type"]]] = None
        if entry["type"] == "state.radial-basis":
            entry["fields"]["least_width"] = 0


#: The first step turns version 1 into version 2, and so on.
MIGRATIONS: list[Callable[[dict[str, Any], list[NDArray[Any]]], None]] = [
    _add_targets_and_statistics
]


def current() -> int:
    return 1 + len(MIGRATIONS)


def upgrade(manifest: dict[str, Any], arrays: list[NDArray[Any]]) -> None:
    for step in MIGRATIONS[manifest["version"] - 1 :]:
        step(manifest, arrays)
