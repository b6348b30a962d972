"""Names to import paths, lazily. Built-ins, entry points, files and objects end as an `Entry`."""

import importlib.metadata
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark._common import InputError, suggestion
from benchmark._plugins import built_in
from benchmark._plugins.entry import Entry, ObjectEntry, import_source, split_file
from benchmark._plugins.modules import PluginError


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

    def _base_class(self) -> Any:
        return Entry("", *self.base.split(":")).load()

    def _own_name(self, value: Any, otherwise: str, place: object) -> str:
        name = str(vars(value).get("name", otherwise))
        if name in self.built_in:
            raise PluginError(f"{place}: the name {name!r} is a built-in's; choose another")
        return name

    def in_file(self, path: Path) -> Iterator[Entry]:
        """Every plugin of this kind that the file itself defines."""
        if not path.is_file():
            raise InputError(f"{path}: no such file; check the path of the {self.kind} plugin")
        module = import_source(str(path.resolve()))
        base = self._base_class()
        found: dict[int, tuple[str, Any]] = {}
        for attribute, value in list(vars(module).items()):
            defined = isinstance(value, type) and value.__module__ == module.__name__
            if not attribute.startswith("_") and (
                issubclass(value, base) if defined else isinstance(value, base)
            ):
                found.setdefault(id(value), (attribute, value))  # An alias is no second plugin.
        values = [value for _, value in found.values()]
        for attribute, value in found.values():
            if not _is_only_a_base(value, values):
                yield Entry(self._own_name(value, path.stem, path), str(path.resolve()), attribute)

    def _of_object(self, value: Any) -> Entry:
        base = self._base_class()
        is_class = isinstance(value, type)
        if not (issubclass(value, base) if is_class else isinstance(value, base)):
            raise InputError(
                f"{value!r} is no {self.kind}; give a name, a file or a {base.__name__}"
            )
        if not is_class and inspect.isabstract(base):
            raise InputError(f"give the class {type(value).__name__} itself, not an instance")
        defined = value if is_class else type(value)
        for name, target in self.built_in.items():
            if target == f"{defined.__module__}:{defined.__name__}":
                return self.entries[name]
        name = self._own_name(value, defined.__name__, defined.__name__)
        return ObjectEntry(name, f"<{name}>", defined.__name__, value)

    def resolve_all(self, name: Any) -> list[Entry]:
        """A registered name, `FILE.py` for all it defines, `FILE.py:NAME` for one, or an object."""
        if not isinstance(name, str):
            return [self._of_object(name)]
        file, wanted = split_file(name)
        if file is not None:
            defined = list(self.in_file(file))
            if not defined:
                base = self.base.partition(":")[2]
                raise PluginError(f"{name}: defines no {base}; see docs/plugins.md")
            if found := [entry for entry in defined if wanted in ("", entry.name, entry.attribute)]:
                return found
            hint = suggestion(wanted, [entry.attribute for entry in defined])
            raise PluginError(f"{file}: defines no {self.kind} {wanted!r}; {hint}")
        if name not in self.entries:
            raise InputError(f"unknown {self.kind} {name!r}; {suggestion(name, self.entries)}")
        return [self.entries[name]]

    def resolve(self, name: Any) -> Entry:
        first, *others = self.resolve_all(name)
        if others:
            raise InputError(f"{name}: defines several; pick one, as in {name}:{first.attribute}")
        return first

    def knows(self, name: str) -> bool:
        return name in self.entries or split_file(name)[0] is not None


def _is_only_a_base(value: Any, others: list[Any]) -> bool:
    """An abstract class that another one builds on. Alone, it is a mistake to be reported."""
    heirs = (other for other in others if isinstance(other, type) and other is not value)
    unnamed = "name" not in vars(value)
    return inspect.isabstract(value) and any(
        issubclass(heir, value) or (unnamed and not inspect.isabstract(heir)) for heir in heirs
    )


METHODS = Registry("method", "benchmark.methods:Method", built_in.METHODS)
DATASETS = Registry("dataset", "benchmark.datasets:DatasetSpec", built_in.DATASETS)
ACQUISITIONS = Registry("acquisition", "benchmark.methods:Acquisition", built_in.ACQUISITIONS)
ENCODERS = Registry("encoder", "benchmark.methods:Encoder", {})
METRICS = Registry("metric", "benchmark.metrics:Metric", {})
