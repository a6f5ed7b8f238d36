"""Take a fit apart into JSON values, tagged objects and arrays, and put it together again."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from types import FunctionType
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ssl_ppl.storage.foreign import foreign_forms
from ssl_ppl.storage.forms import DECLARED, Form, record

#: A JSON value: a constant, a list, or a reference to an object, an array or the user's code.
type Node = bool | int | float | str | list[Node] | dict[str, Any] | None


def all_forms() -> dict[str, Form]:
    return foreign_forms() | DECLARED


class Writer:
    """Takes values apart into nodes. A value that several others share is written once."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Node]] = []
        self.arrays: list[NDArray[np.generic]] = []
        self.needs: list[str] = []  #: the names of the user's own code
        self._written: dict[int, tuple[object, Node]] = {}  # Holding a value keeps its id unique.
        self._forms = all_forms()
        self._tags = {id(form.cls): tag for tag, form in self._forms.items()}

    @property
    def written(self) -> list[object]:
        return [value for value, _ in self._written.values()]

    def tag_of(self, value: object) -> str | None:
        """Find the tag of a value's class. A subclass has none, and counts as the user's code."""
        family = next((c for c in (np.generic, jax.Array) if isinstance(value, c)), type(value))
        return self._tags.get(id(value if isinstance(value, FunctionType) else family))

    def node(self, value: object, place: str = "model", is_setting: bool = False) -> Node:
        """Turn `value` into JSON. `place` names the field that holds it, for messages.

        A setting is a value that the user gave, and so can give again to `load`.
        """
        if value is None or type(value) is bool or type(value) is int or type(value) is str:
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is list:
            return [self.node(item, place, is_setting) for item in value]
        if id(value) not in self._written:
            self._written[id(value)] = value, self._reference(value, place, is_setting)
        return self._written[id(value)][1]

    def _reference(self, value: object, place: str, is_setting: bool) -> Node:
        if type(value) is np.ndarray and value.dtype.kind not in "OT":
            self.arrays.append(np.array(value, order="K"))  # The order decides how sums round.
            return {"array": len(self.arrays) - 1}
        if tag := self.tag_of(value):
            return self._object(tag, self._forms[tag], value, place, is_setting)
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

    def _object(self, tag: Node, form: Form, value: object, place: str, is_setting: bool) -> Node:
        if type(value) is dict:  # Code without a name of its own goes by its key.
            for key, item in value.items():
                if type(item) is not list:
                    self.node(item, key if isinstance(key, str) else place, is_setting)
        fields = {
            name: self.node(
                part,
                place if form.is_container else name,
                is_setting if form.settings is None else name in form.settings,
            )
            for name, part in zip(form.fields, form.split(value), strict=True)
        }
        self.objects.append({"type": tag, "fields": fields})
        return {"object": len(self.objects) - 1}

    def _own(self, value: object, place: str) -> Node:
        """Record that `load` needs this value: by its name, its model's class, or its `place`."""
        name = getattr(type(value) if hasattr(value, "program") else value, "__name__", "")
        stem = name = name if name.isidentifier() else place
        count = 1
        while name in self.needs:
            name = f"{stem}_{(count := count + 1)}"
        self.needs.append(name)
        return {"own": name}


def _is_users_record(value: object) -> bool:
    is_record = is_dataclass(value) or (isinstance(value, tuple) and hasattr(value, "_fields"))
    return is_record and not type(value).__module__.startswith("ssl_ppl.")


class Reader:
    """Builds the objects in order. Each refers only to those before it."""

    def __init__(
        self,
        objects: list[dict[str, Any]],
        arrays: list[NDArray[np.generic]],
        own: Mapping[str, object],
    ) -> None:
        self._forms = all_forms()
        self._tables: dict[str, Any] = {"object": [], "array": arrays, "own": own}
        for entry in objects:
            self._tables["object"].append(self._build(entry["type"], entry["fields"]))

    def value(self, node: Node) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if isinstance(node, dict):
            ((table, key),) = node.items()
            return self._tables[table][key]
        return node

    def _build(self, tag: Node, fields: dict[str, Node]) -> object:
        if isinstance(tag, str) and tag not in self._forms:
            raise ValueError(f"this release knows no type {tag!r}. A later one may.")
        form = self._forms[tag] if isinstance(tag, str) else record(self.value(tag))
        if set(fields) != set(form.fields):
            raise ValueError(
                f"{form.cls.__name__} has the fields {list(form.fields)}, not {list(fields)}."
            )
        return form.join(*(self.value(fields[name]) for name in form.fields))
