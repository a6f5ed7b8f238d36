"""Copies of a user's code that no later change of a variable can reach.

A function looks up its globals and its closure each time that it runs, and a fit runs its program
again for every new shape of rows. So a fit keeps a copy that has those variables to itself.
"""

import io
import pickle
import sys
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

_TRACED = {"ssl_ppl", "numpyro", "jax", "numpy", "builtins"}
LIBRARIES = {*_TRACED, *sys.stdlib_module_names, "jaxlib", "scipy", "sklearn", "pandas", "polars"}
_LARGEST_COPY = 2**26  # A larger array is a table that the program only takes a shape from.


def snapshot[T](value: T) -> T:
    """A deep copy of `value`, and of every variable that the user's code in it can read.

    Installed packages are shared with the original, and so is whatever cannot be copied.
    """
    return _Copier().copy(value)


def pickle_if_self_contained(value: object) -> bytes | None:
    """Pickle a model if it holds no user code, and so always traces the same. Else give None."""
    buffer = io.BytesIO()
    try:
        _LibraryPickler(buffer).dump(value)
    except pickle.PicklingError, TypeError, AttributeError:
        return None
    return buffer.getvalue()


class _LibraryPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        is_code = isinstance(value, FunctionType | type)
        if is_code and str(value.__module__).partition(".")[0] not in _TRACED:
            raise pickle.PicklingError
        return NotImplemented


class _Copier:
    """A deep copy in which pickle walks the objects, and hands over any code or array it meets."""

    def __init__(self) -> None:
        self._copies: dict[
            int, tuple[object, object]
        ] = {}  # Holding an original keeps its id unique.

    def copy[T](self, value: T) -> T:
        buffer = io.BytesIO()
        writer, reader = pickle.Pickler(buffer), pickle.Unpickler(buffer)
        writer.persistent_id = self._set_aside  # type: ignore[method-assign]
        reader.persistent_load = lambda key: self._copies[key][1]  # type: ignore[method-assign]
        try:
            writer.dump(value)
            buffer.seek(0)
            return reader.load()
        except Exception:  # An object may raise anything when it is pickled.
            return value

    def _set_aside(self, value: Any) -> int | None:
        """Copy or share `value` and give its key, or give None to let pickle take it apart."""
        if id(value) in self._copies:
            return id(value)
        match value:
            case FunctionType() if value.__closure__ or _is_own(value.__globals__):
                self._function(value)
            case ModuleType() if _is_own(vars(value)):
                self._fill(value, ModuleType(value.__name__), vars(value))
            case type() if _is_own_class(value):
                self._class(value)
            case np.ndarray() if value.nbytes <= _LARGEST_COPY and not value.dtype.hasobject:
                self._keep(value, value.copy("K"))
            case _ if type(value) is _JITTED and _is_own_function(value.__wrapped__):
                self._keep(value, self.copy(value.__wrapped__))
            case FunctionType() | ModuleType() | type() | np.ndarray() | jax.Array():
                self._keep(value, value)
            case _ if not _can_be_pickled(value):
                self._keep(value, value)
            case _:
                return None
        return id(value)

    def _keep[T](self, original: object, copy: T) -> T:
        self._copies[id(original)] = original, copy
        return copy

    def _function(self, original: FunctionType) -> None:
        """Copy a closure, and the globals too unless they are a library's, as after `jax.vmap`."""
        code, outer, cells = original.__code__, original.__globals__, original.__closure__ or ()
        names = {"__name__", "__package__", *_global_names(code)} if _is_own(outer) else set()
        closure = tuple(CellType() for _ in cells)
        copy = self._keep(original, FunctionType(code, {} if names else outer, None, None, closure))
        copy.__globals__.update({name: self.copy(outer[name]) for name in names & outer.keys()})
        for name, new, old in zip(code.co_freevars, closure, cells, strict=True):
            with suppress(ValueError):  # The cell is empty.
                value = old.cell_contents
                new.cell_contents = value if name == "__class__" else self.copy(value)
        for name in ("__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__"):
            setattr(copy, name, self.copy(getattr(original, name)))

    def _class(self, original: type) -> None:
        """Copy a class as a subclass that overrides each of the user's methods and attributes."""
        owners = {name: base for base in reversed(original.__mro__) for name in vars(base)}
        own = {name: vars(base)[name] for name, base in owners.items() if _is_own_class(base)}
        header = {"__slots__": (), "__module__": original.__module__}
        self._fill(original, type(original)(original.__name__, (original,), header), own)

    def _fill(self, original: object, copy: object, attributes: dict[str, object]) -> None:
        self._keep(original, copy)
        for name, value in list(attributes.items()):
            if name == "__call__" or not name.startswith(("__", "_abc_")):
                setattr(copy, name, self.copy(value))


_JITTED: Any = type(jax.jit(abs))


def _can_be_pickled(value: object) -> bool:
    """Ask of the object alone, so that the holder of a lock or an open file is still copied."""
    try:
        value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:  # An object may raise anything when it is pickled.
        return False
    return True


def _is_own(namespace: dict[str, object]) -> bool:
    """Whether a module's globals are those of the user's script, notebook or project."""
    package = str(namespace.get("__name__")).partition(".")[0]
    folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    is_installed = package in LIBRARIES or {"site-packages", "dist-packages"} & set(folders)
    return package == "__main__" or not is_installed


def _is_own_function(value: object) -> bool:
    return isinstance(value, FunctionType) and _is_own(value.__globals__)


def _is_own_class(cls: type) -> bool:
    """Whether it is the user's, and plain enough that a subclass behaves as it does."""
    hooks = (base for base in cls.__mro__[:-1] if "__init_subclass__" in vars(base))
    if type(cls) not in (type, ABCMeta) or any(hooks) or jax.tree_util.is_tree_node(cls):
        return False
    return cls.__module__ in sys.modules and _is_own(vars(sys.modules[cls.__module__]))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
