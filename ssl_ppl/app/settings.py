"""The fields of a frozen model under scikit-learn's nested names, such as `family__covariance`."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any

from ssl_ppl.auto.candidates import Auto
from ssl_ppl.models import ZOO
from ssl_ppl.models.parts.densities.components import FAMILIES

_NAMED: dict[str, object] = {"auto": Auto, **FAMILIES, **ZOO}


def nested_fields(model: object, prefix: str = "") -> dict[str, object]:
    """List every field, and every field of those. A name stands for its entry at the defaults."""
    found = {}
    for name, value in _fields(_resolved(model)).items():
        found[prefix + name] = value
        if name == "family" or not isinstance(value, str):
            found |= nested_fields(value, f"{prefix}{name}__")
    return found


def with_fields(model: object, values: Mapping[str, object]) -> Any:
    """Copy `model` with these values in its fields, or in theirs."""
    entry = _resolved(model)
    known, direct, nested = _fields(entry), {}, defaultdict[str, dict[str, object]](dict)
    for path, value in values.items():
        name, _, rest = path.partition("__")
        if name not in known:
            raise ValueError(f"Invalid parameter {name!r} for {entry!r}. It has {list(known)}.")
        if rest:
            nested[name][rest] = value
        else:
            direct[name] = value
    for name, own in nested.items():
        direct[name] = with_fields(direct.get(name, known[name]), own)
    return replace(entry, **direct)


def _resolved(model: object) -> Any:
    """Make an instance of a name or a class, unless it needs arguments."""
    entry = _NAMED.get(model, model) if isinstance(model, str) else model
    if isinstance(entry, type) and is_dataclass(entry):
        with suppress(TypeError, ValueError):
            return entry()
    return entry


def _fields(model: object) -> dict[str, object]:
    if not is_dataclass(model) or isinstance(model, type):
        return {}
    return {field.name: getattr(model, field.name) for field in fields(model) if field.init}
