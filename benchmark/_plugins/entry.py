"""A plugin or a built-in, in a form that can be sent to a worker and loaded there."""

import dataclasses
import importlib
import io
import pickle
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from benchmark._common import one_line
from benchmark._plugins.modules import PluginError, load_source

_OWN_PACKAGE = "benchmark."


def is_file(source: str) -> bool:
    return source.endswith(".py")


def split_file(name: str) -> tuple[Path | None, str]:
    """The two parts of `FILE.py` or `FILE.py:NAME`. No file for any other name."""
    file, _, wanted = (name, "", "") if is_file(name) else name.rpartition(":")
    return (Path(file).expanduser() if is_file(file) else None), wanted


def place_of(error: BaseException, source: str) -> str:
    """The last line of the file `source` that the error passed through, as "line N"."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == source]
    return f"line {lines[-1]}" if lines else ""


def import_source(source: str) -> ModuleType:
    try:
        if source.startswith(_OWN_PACKAGE):
            return importlib.import_module(source)
        return load_source(source).module
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        place = ", ".join(filter(None, [source, place_of(error, source)]))
        raise PluginError(f"{place}: {type(error).__name__}: {one_line(error)}") from error


@dataclass(frozen=True)
class Entry:
    name: str
    source: str
    """A module's name, or the absolute path of a file."""
    attribute: str

    @property
    def is_built_in(self) -> bool:
        return self.source.startswith(_OWN_PACKAGE)

    def load(self) -> Any:
        try:
            return getattr(import_source(self.source), self.attribute)
        except AttributeError as error:
            raise PluginError(f"{self.source}: has no {self.attribute!r}") from error


@dataclass(frozen=True)
class ObjectEntry(Entry):
    """A class or an object that was handed to `benchmark.run`, perhaps from a notebook."""

    value: Any = field(compare=False)

    def load(self) -> Any:
        return self.value

    def __reduce__(self) -> tuple[Any, ...]:
        pickled = io.BytesIO()
        _Pickler(pickled).dump(self.value)
        return _received, (self.name, self.source, self.attribute, pickled.getvalue())


def _no_default() -> Any:
    return dataclasses.MISSING


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A copy of this marker would give each field of a `Config` a default factory.
        if value is dataclasses.MISSING:
            return _no_default, ()
        return super().reducer_override(value)


def _received(name: str, source: str, attribute: str, pickled: bytes) -> ObjectEntry:
    return ObjectEntry(name, source, attribute, pickle.loads(pickled))
