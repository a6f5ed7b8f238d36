"""What a migration uses to edit a manifest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The JSON of a whole file, and of the fields of one object in it.
type Manifest = dict[str, Any]
type Fields = dict[str, Any]
type Arrays = list[NDArray[np.generic]]


def fields_of(manifest: Manifest, tag: str) -> Iterator[Fields]:
    """The fields of each object that has this tag."""
    return (entry["fields"] for entry in manifest["objects"] if entry["type"] == tag)


def add_fields(manifest: Manifest, tag: str, **values: object) -> None:
    for fields in fields_of(manifest, tag):
        fields.update(values)


def rename_field(manifest: Manifest, tag: str, old: str, new: str) -> None:
    for fields in fields_of(manifest, tag):
        fields[new] = fields.pop(old)
