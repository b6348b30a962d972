"""Importing plugins, so that each gets its own helper modules, as they are on disk now.

Two plugins may each have a `utils.py`. A plugin's modules therefore get an `__import__` that first
puts their own folder's module of that name into `sys.modules`. Installed libraries come first.
"""

import builtins
import importlib
import pkgutil
import sys
import sysconfig
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from benchmark._common import digest, file_digest

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def content_hash(path: Path) -> str:
    """Empty if the file is gone. An unchanged file is read once."""
    if not path.is_file():
        return ""
    status = path.stat()
    return _content_hash(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=10_000)
def _content_hash(path: Path, *stamp: int) -> str:
    return file_digest(path)


def is_library(origin: str) -> bool:
    path = Path(origin)
    installed = not _LIBRARY_FOLDERS.isdisjoint(path.parts)
    return installed or not path.is_absolute() or path.is_relative_to(_STANDARD_LIBRARY)


def is_reserved(top: str) -> bool:
    """Whether a top-level name can never be a plugin's helper."""
    return top in sys.stdlib_module_names or top in ("", "benchmark", "__main__")


def ordinary_spec(top: str) -> ModuleSpec | None:
    """Where Python itself would find a top-level module."""
    specs = (finder.find_spec(top, None) for finder in sys.meta_path if finder is not _IMPORTS)
    return next(filter(None, specs), None)


def files_of(spec: ModuleSpec) -> list[Path]:
    """A module's file, or every source file of a package."""
    if spec.submodule_search_locations is None:
        return [Path(str(spec.origin))]
    return [file for place in spec.submodule_search_locations for file in Path(place).rglob("*.py")]


def _take_out(top: str) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == top]
    return {name: sys.modules.pop(name) for name in names}


class Folder:
    """The place of one or more plugin files, and the helper modules that they can import."""

    def __init__(self, path: Path) -> None:
        self._roots = [str(path)]
        self._specs: dict[str, ModuleSpec | None] = {}
        self._path_before: Counter[str] | None = None
        self.builtins = vars(builtins) | {"__import__": self._import}

    def find(self, top: str) -> ModuleSpec | None:
        """This folder's own module of that name."""
        own = None if is_reserved(top) else PathFinder.find_spec(top, self._roots)
        other = own and ordinary_spec(top)
        # A mere folder, without `__init__.py`, gives way to any real module.
        if own and other and other.origin and (is_library(other.origin) or not own.origin):
            return None
        return own

    def _adopt_added_paths(self) -> None:
        """What a plugin adds to `sys.path` while it loads holds helpers too."""
        added = Counter(sys.path) - self._path_before if self._path_before else {}
        for place in added:
            if (root := str(Path(place).resolve())) not in self._roots and not is_library(root):
                self._roots.insert(0, root)
                self._specs.clear()

    def _claim(self, top: str) -> bool:
        if top not in self._specs:
            self._specs[top] = self.find(top)
        if self._specs[top] is not None:
            _IMPORTS.hand_over(top, self)
        return self._specs[top] is not None

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = (globals["__package__"] or "" if level else name).partition(".")[0]
        self._adopt_added_paths()
        _IMPORTS.active, own = self, self._claim(top)
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if not own:
            _IMPORTS.watch(top, libraries=False)
        return module

    def load(self, path: Path) -> ModuleType:
        name = f"_cbm_plugin_{digest(path)}"
        _IMPORTS.active = self
        if name not in sys.modules:
            importlib.invalidate_caches()
            self._specs.clear()
        # For `importlib.import_module`, which does not go through `__import__`.
        for helper in pkgutil.iter_modules(self._roots):
            if helper.name in sys.modules:
                self._claim(helper.name)
        if name not in sys.modules:
            self._execute(name, path)
        return sys.modules[name]

    def _execute(self, name: str, path: Path) -> None:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # For processes that the plugin starts.
        loader = _Loader(name, str(path), self)
        spec = spec_from_file_location(name, path, loader=loader, submodule_search_locations=None)
        assert spec is not None
        _IMPORTS.hand_over(name, self)
        sys.modules[name], self._path_before = module_from_spec(spec), Counter(sys.path)
        try:
            loader.exec_module(sys.modules[name])
            self._adopt_added_paths()
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            self._path_before = None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def get_code(self, fullname: str) -> CodeType:
        # Never from a .pyc, which misses an edit of the same length within the same second.
        _IMPORTS.executed[Path(self.path)] = content_hash(Path(self.path))
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._folder.builtins
        super().exec_module(module)


class _Imports:
    """A finder on `sys.meta_path`, which knows whose modules are in `sys.modules`."""

    def __init__(self) -> None:
        self.active: Folder | None = None
        self.executed: dict[Path, str] = {}
        self._holders: dict[str, Folder] = {}
        self._shelved: dict[tuple[str, Folder], dict[str, ModuleType]] = {}
        self._watched: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folder = self.active if path is None else self._holders.get(name.partition(".")[0])
        if folder is None:
            return None
        spec = folder.find(name) if path is None else PathFinder.find_spec(name, path)
        if spec is not None and path is None:
            self._holders[name] = folder
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, str(spec.origin), folder)
        return spec

    def hand_over(self, top: str, folder: Folder) -> None:
        """Make `top` mean this folder's module, and shelve another folder's."""
        holder = self._holders.get(top)
        if holder is not folder:
            others = _take_out(top)
            if holder is not None:
                self._shelved[top, holder] = others
            sys.modules.update(self._shelved.pop((top, folder), {}))
            self._holders[top] = folder

    def watch(self, top: str, *, libraries: bool) -> None:
        """Notice edits to a package that Python found by itself, such as an editable install."""
        spec = getattr(sys.modules.get(top), "__spec__", None)
        if top in self._watched or is_reserved(top) or spec is None or not spec.origin:
            return
        if libraries or not is_library(spec.origin):
            self._watched.add(top)
            self.executed |= {file: content_hash(file) for file in files_of(spec)}

    def forget_if_edited(self) -> None:
        """After any edit all plugin code is loaded again, since one module may hold another's."""
        if any(content_hash(path) != known for path, known in self.executed.items()):
            for top in {*self._holders, *self._watched}:
                _take_out(top)
            for remembered in (self.executed, self._holders, self._shelved, self._watched):
                remembered.clear()


_IMPORTS = _Imports()


@cache
def folder_at(path: Path) -> Folder:
    return Folder(path)


def import_file(path: Path) -> ModuleType:
    if _IMPORTS not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTS)
    _IMPORTS.forget_if_edited()
    return folder_at(path.parent).load(path)


def import_installed(name: str) -> ModuleType:
    top = name.partition(".")[0]
    if not is_reserved(top):
        _IMPORTS.forget_if_edited()
    module = importlib.import_module(name)
    _IMPORTS.watch(top, libraries=True)
    return module
