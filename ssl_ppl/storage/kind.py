"""`Kind`: how the values of one class are taken apart and put together again."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Kind(NamedTuple):
    cls: Any
    fields: tuple[str, ...]  #: as the file names them
    split: Callable[[Any], Iterable[Any]]  #: gives a value for each field
    join: Callable[..., Any]  #: takes them, in that order
    #: the fields that the user set and that may hold their code; None to follow the owner
    settings: tuple[str, ...] | None = None
    is_container: bool = False  #: whether its contents go by the name of the owner's field


def attributes(cls: Any, *names: str) -> Kind:
    """For a class whose constructor takes the attributes that it keeps."""
    return Kind(
        cls,
        tuple(name.lstrip("_") for name in names),
        lambda value: [getattr(value, name) for name in names],
        lambda *parts: cls(**dict(zip(names, parts, strict=True))),
    )


def record(cls: Any) -> Kind:
    """For a dataclass or a named tuple."""
    if dataclasses.is_dataclass(cls):
        return attributes(cls, *(field.name for field in dataclasses.fields(cls) if field.init))
    return attributes(cls, *cls._fields)
