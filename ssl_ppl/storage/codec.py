"""A fit as JSON values, a list of tagged objects and a list of arrays; and back."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssl_ppl.core.model import Model
from ssl_ppl.storage.kind import Kind, record
from ssl_ppl.storage.kinds import KINDS, tag_of


class Writer:
    """Takes values apart. What several of them share is written once."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[NDArray[Any]] = []
        self.needs: list[str] = []  #: the names of the user's own code
        self._written: dict[int, tuple[Any, Any]] = {}  # Holding a value keeps its id unique.

    def node(self, value: Any, place: str = "model", is_setting: bool = False) -> Any:
        """`value` as JSON. A setting is what the user gave, and so can give again at load."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is list:
            return [self.node(item, place, is_setting) for item in value]
        if id(value) not in self._written:
            self._written[id(value)] = value, self._reference(value, place, is_setting)
        return self._written[id(value)][1]

    def _reference(self, value: Any, place: str, is_setting: bool) -> dict[str, Any]:
        if type(value) is np.ndarray and value.dtype.kind not in "OT":
            self.arrays.append(np.array(value, order="K"))  # The order decides how sums round.
            return {"array": len(self.arrays) - 1}
        if tag := tag_of(value):
            return self._object(tag, KINDS[tag], value, place, is_setting)
        if is_setting:
            return self._own(value, place)
        if _is_users_record(value):
            owner = self.node(type(value), place, is_setting=True)
            return self._object(owner, record(type(value)), value, place, False)
        raise TypeError(
            f"The fit cannot be saved, because its {place} holds a {type(value).__name__}. "
            "Labels and what a model learns must be made of numbers, text, arrays, tuples, lists, "
            "dictionaries and dataclasses."
        )

    def _object(
        self, tag: Any, kind: Kind, value: Any, place: str, is_setting: bool
    ) -> dict[str, Any]:
        if type(value) is dict:  # Code without a name of its own goes by its key.
            for key, item in value.items():
                if type(item) is not list:
                    self.node(item, key if isinstance(key, str) else place, is_setting)
        fields = {
            name: self.node(
                part,
                place if kind.is_container else name,
                is_setting if kind.settings is None else name in kind.settings,
            )
            for name, part in zip(kind.fields, kind.split(value), strict=True)
        }
        self.objects.append({"type": tag, "fields": fields})
        return {"object": len(self.objects) - 1}

    def _own(self, value: Any, place: str) -> dict[str, Any]:
        name = getattr(type(value) if isinstance(value, Model) else value, "__name__", "")
        stem = name = name if name.isidentifier() else place
        count = 1
        while name in self.needs:
            name = f"{stem}_{(count := count + 1)}"
        self.needs.append(name)
        return {"own": name}


def _is_users_record(value: Any) -> bool:
    is_record = is_dataclass(value) or (isinstance(value, tuple) and hasattr(value, "_fields"))
    return is_record and not type(value).__module__.startswith("ssl_ppl.")


class Reader:
    """Builds the objects in order. Each refers only to those before it."""

    def __init__(
        self, objects: list[dict[str, Any]], arrays: list[NDArray[Any]], own: Mapping[str, Any]
    ) -> None:
        self._tables: dict[str, Any] = {"object": [], "array": arrays, "own": own}
        for entry in objects:
            self._tables["object"].append(self._build(entry["type"], entry["fields"]))

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if isinstance(node, dict):
            ((table, key),) = node.items()
            return self._tables[table][key]
        return node

    def _build(self, tag: Any, fields: dict[str, Any]) -> Any:
        if isinstance(tag, str) and tag not in KINDS:
            raise ValueError(f"this release knows no type {tag!r}. A later one may.")
        kind = KINDS[tag] if isinstance(tag, str) else record(self.value(tag))
        if set(fields) != set(kind.fields):
            raise ValueError(
                f"{kind.cls.__name__} has the fields {list(kind.fields)}, not {list(fields)}."
            )
        return kind.join(*(self.value(fields[name]) for name in kind.fields))
