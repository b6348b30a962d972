"""Names to import paths, lazily. Built-ins, entry points and single files all end as an `Entry`."""

import importlib
import importlib.metadata
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark._common import InputError, digest, file_digest, one_line, suggestion
from benchmark._plugins import built_in


class PluginError(InputError):
    """A plugin's own code cannot be loaded."""


def _is_file(source: str) -> bool:
    return source.endswith(".py")


def _import(source: str) -> types.ModuleType:
    try:
        return _import_file(Path(source)) if _is_file(source) else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == source
        ]
        place = f"{source}, line {lines[-1]}" if lines else source
        raise PluginError(f"{place}: {type(error).__name__}: {one_line(error)}") from error


def _import_file(path: Path) -> types.ModuleType:
    # Named by content and compiled afresh, so an edit is never served from a stale copy.
    name = f"_cbm_plugin_{digest(path, file_digest(path))}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@dataclass(frozen=True)
class Entry:
    name: str
    source: str
    """A module's name, or the absolute path of a file."""
    attribute: str

    @property
    def is_built_in(self) -> bool:
        return self.source.startswith("benchmark.")

    def module(self) -> types.ModuleType:
        return _import(self.source)

    def load(self) -> Any:
        try:
            return getattr(self.module(), self.attribute)
        except AttributeError as error:
            raise PluginError(f"{self.source}: has no {self.attribute!r}") from error


@dataclass(frozen=True)
class Registry:
    kind: str
    base: str
    """Plugins are subclasses, or instances, of this class."""
    built_in: Mapping[str, str]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        points = importlib.metadata.entry_points(group=f"cbm_benchmark.{self.kind}s")
        outside = {point.name: point.value for point in points if point.name not in self.built_in}
        return {
            name: Entry(name, *target.partition(":")[::2])
            for name, target in {**self.built_in, **outside}.items()
        }

    def in_file(self, path: Path) -> Iterator[Entry]:
        """Every plugin of this kind that the file itself defines."""
        if not path.is_file():
            raise InputError(f"{path}: no such file; check the path of the {self.kind} plugin")
        module, base = _import(str(path.resolve())), Entry("", *self.base.split(":")).load()
        for attribute, value in vars(module).items():
            defined = isinstance(value, type) and value.__module__ == module.__name__
            if not attribute.startswith("_") and (
                issubclass(value, base) if defined else isinstance(value, base)
            ):
                name = str(vars(value).get("name", path.stem))
                if name in self.built_in:
                    raise PluginError(f"{path}: the name {name!r} is a built-in's; choose another")
                yield Entry(name, str(path.resolve()), attribute)

    def resolve_all(self, name: str) -> list[Entry]:
        """A registered name, `FILE.py` for all that it defines, or `FILE.py:NAME` for one."""
        file, _, wanted = (name, "", "") if _is_file(name) else name.rpartition(":")
        if _is_file(file):
            found = [e for e in self.in_file(Path(file)) if wanted in ("", e.name, e.attribute)]
            if not found:
                base = self.base.partition(":")[2]
                raise PluginError(f"{name}: defines no {base}; see docs/plugins.md")
            return found
        if name not in self.entries:
            raise InputError(f"unknown {self.kind} {name!r}; {suggestion(name, self.entries)}")
        return [self.entries[name]]

    def resolve(self, name: str) -> Entry:
        first, *others = self.resolve_all(name)
        if others:
            raise InputError(f"{name}: defines several; pick one, as in {name}:{first.attribute}")
        return first

    def knows(self, name: str) -> bool:
        return name in self.entries or _is_file(name) or _is_file(name.rpartition(":")[0])


METHODS = Registry("method", "benchmark.methods:Method", built_in.METHODS)
DATASETS = Registry("dataset", "benchmark.datasets:DatasetSpec", built_in.DATASETS)
ACQUISITIONS = Registry("acquisition", "benchmark.methods:Acquisition", built_in.ACQUISITIONS)
ENCODERS = Registry("encoder", "benchmark.methods:Encoder", {})
METRICS = Registry("metric", "benchmark.metrics:Metric", {})
