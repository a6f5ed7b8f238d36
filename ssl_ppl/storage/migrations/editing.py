"""What a migration uses to edit a manifest."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Manifest: TypeAlias = dict[str, Any]
Arrays: TypeAlias = list[NDArray[np.generic]]


def fields_of(manifest: Manifest, tag: str) -> Iterator[dict[str, Any]]:
    """The fields of each object that has this tag."""
    return (entry["fields"] for entry in manifest["objects"] if entry["type"] == tag)


def add_fields(manifest: Manifest, tag: str, **values: Any) -> None:
    for fields in fields_of(manifest, tag):
        fields.update(values)
