"""A hash of a class or an object that may have no file, as in a notebook."""

import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from benchmark._common import digest
from benchmark._plugins.modules import content_hash, is_library

# What Python and dataclasses keep in a class, beside what its author wrote.
_BOOKKEEPING = (
    *("_abc_impl", "__dict__", "__weakref__", "__doc__", "__module__", "__slotnames__"),
    "__firstlineno__",
)
_DATACLASS_BOOKKEEPING = "__dataclass_"


def _names_used(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function, or one inside it, refers to."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used(constant)


def _own_file(module: str | None) -> str | None:
    """The hash of a user's module, which is empty in a notebook. None for a library's."""
    if module == "__main__" or module not in sys.modules:
        return ""
    file = getattr(sys.modules[module], "__file__", None)
    ours = module.partition(".")[0] == "benchmark"
    return None if ours or file is None or is_library(file) else content_hash(Path(file))


def _built_in_file(value: type | FunctionType) -> str:
    """The hash of our own file that defines it, for a class that extends a built-in method."""
    ours = value.__module__.startswith("benchmark.")
    return content_hash(Path(str(sys.modules[value.__module__].__file__))) if ours else ""


class _Describer:
    """Turns code, and all the user's own values that it refers to, into nested lists."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}
        self.names: set[str] = set()

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | bytes):
            return repr(value)
        if isinstance(value, ModuleType):
            return value.__name__, _own_file(value.__name__)
        if isinstance(value, CodeType):
            self.names.update(value.co_names)
            return value.co_code.hex(), value.co_names, self(value.co_consts)
        if isinstance(value, set | frozenset):
            return sorted(digest(self(item)) for item in value)
        if isinstance(value, tuple):
            return [self(item) for item in value]
        if isinstance(value, staticmethod | classmethod):
            return self(value.__func__)
        if isinstance(value, property):
            return self(value.fget)
        if id(value) in self._seen:
            return getattr(value, "__qualname__", "again")
        self._seen[id(value)] = value  # Kept alive, or its id could be used again.
        return self._first_visit(value)

    def _first_visit(self, value: Any) -> Any:
        if isinstance(value, list | dict):
            return self(tuple(value.items() if isinstance(value, dict) else value))
        if hasattr(value, "__wrapped__"):
            return self(value.__wrapped__)
        if isinstance(value, type | FunctionType):
            if (file := _own_file(value.__module__)) is None:
                return value.__module__, value.__qualname__, _built_in_file(value)
            return file, self._class(value) if isinstance(value, type) else self._function(value)
        if hasattr(value, "__dict__") and (
            dataclasses.is_dataclass(value) or hasattr(value, "func")
        ):
            parts = (getattr(value, name, None) for name in ("func", "args", "keywords"))
            return self((type(value), *parts, *vars(value).items()))
        try:
            return joblib.hash(value)
        except Exception:  # A lock or an open file has no value, only a type.
            return type(value).__qualname__

    def _class(self, value: type) -> Any:
        members = tuple(
            (name, member)
            for name, member in vars(value).items()
            if name not in _BOOKKEEPING and not name.startswith(_DATACLASS_BOOKKEEPING)
        )
        return value.__qualname__, self(value.__bases__), self(members)

    def _function(self, value: FunctionType) -> Any:
        names = sorted(set(_names_used(value.__code__)) & value.__globals__.keys())
        referred = tuple(value.__globals__[name] for name in names)
        enclosed = tuple(cell.cell_contents for cell in value.__closure__ or ())
        return self((value.__code__, value.__defaults__, value.__kwdefaults__, referred, enclosed))


def object_hash(value: Any) -> str:
    """Changes with the object's code, and with the functions and constants that the code uses."""
    return digest(_Describer()(value))


def names_in(value: Any) -> set[str]:
    """The globals and attributes that the object's code refers to."""
    describer = _Describer()
    describer(value)
    return describer.names
