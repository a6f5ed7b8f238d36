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


def entry_of(manifest: Manifest, value: Any) -> Fields:
    """The object that `value` refers to, with its type and its fields. Else the type is None."""
    is_object = isinstance(value, dict) and "object" in value
    return manifest["objects"][value["object"]] if is_object else {"type": None}


def referred(manifest: Manifest, value: Any, tag: str) -> Fields:
    """The fields of the object that `value` refers to, or none if it is no object of this tag."""
    entry = entry_of(manifest, value)
    return entry["fields"] if entry["type"] == tag else {}


def appended(arrays: Arrays, array: Any) -> Fields:
    """Add an array to the file, and give the reference to it."""
    arrays.append(array)
    return {"array": len(arrays) - 1}
