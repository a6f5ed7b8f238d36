"""How a class declares its saved form.

A class that a fit may hold is marked with `@saved(tag)` where it is defined. The tag never changes,
wherever the class moves. A change to its fields needs a step in `migrations`.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Form(NamedTuple):
    """How the values of one class are taken apart, and put together again."""

    cls: Any
    fields: tuple[str, ...]  #: the names of the parts in the file
    split: Callable[[Any], Iterable[object]]  #: gives a value for each field
    join: Callable[..., object]  #: builds the value from its parts, in that order
    #: the fields that the user set and that may hold their code; None to follow the owner
    settings: tuple[str, ...] | None = None
    is_container: bool = False  #: whether its contents go by the name of the owner's field


#: The form of each class of the library that has been imported, by its tag.
DECLARED: dict[str, Form] = {}


def attributes(cls: Any, *names: str) -> Form:
    """Make the form of a class whose constructor takes the attributes that it keeps."""
    return Form(
        cls,
        tuple(name.lstrip("_") for name in names),
        lambda value: [getattr(value, name) for name in names],
        lambda *parts: cls(**dict(zip(names, parts, strict=True))),
    )


def record(cls: Any) -> Form:
    """Make the form of a dataclass or named tuple: all its fields, except the `transient` ones."""
    if not dataclasses.is_dataclass(cls):
        return attributes(cls, *cls._fields)
    kept = (f for f in dataclasses.fields(cls) if f.init and not f.metadata.get("transient"))
    return attributes(cls, *(field.name for field in kept))


def constant(function: object) -> Form:
    """Make the form of one of the library's functions, for which the tag alone stands."""
    return Form(function, (), lambda _: [], lambda: function)


def transient(default: object = None) -> Any:
    """Declare a dataclass field that is not saved, and so has its default in a loaded fit."""
    return dataclasses.field(default=default, metadata={"transient": True})


def saved[T](
    tag: str, form: Callable[[Any], Form] = record, settings: tuple[str, ...] | None = None
) -> Callable[[T], T]:
    """Declare that files hold this class under `tag`. `settings` are as in `Form`."""

    def declare(cls: T) -> T:
        DECLARED[tag] = form(cls) if settings is None else form(cls)._replace(settings=settings)
        return cls

    return declare
