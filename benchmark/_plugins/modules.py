"""Importing a plugin with importlib, and again after an edit."""

import importlib.util
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import benchmark
from benchmark._common import InputError, content_hash, digest
from benchmark._plugins.helpers import Helper, files_of, helpers_of, ordinary_spec, plugin_files


class PluginError(InputError):
    """A plugin's own code cannot be loaded."""


@dataclass(frozen=True)
class Loaded:
    module: ModuleType
    helpers: list[Helper]
    contents: dict[Path, str]
    """The hash of each of its source files, as it was imported."""


_loaded: dict[str, Loaded] = {}
_added_to_path: dict[Path, list[str]] = {}
"""For each plugin folder, the entries of `sys.path` that are there for its sake."""


def _forget(is_outdated: Callable[[Path], bool]) -> None:
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if spec is not None and spec.origin and is_outdated(Path(spec.origin)):
            del sys.modules[name]
            # A namespace package would hand the module out again as an attribute.
            parent, _, own = name.rpartition(".")
            getattr(sys.modules.get(parent), "__dict__", {}).pop(own, None)
            with suppress(OSError):  # It would hide an edit of the same length in the same second.
                Path(spec.cached or "").unlink()
    importlib.invalidate_caches()


def _refuse_hidden_helpers(path: Path, roots: Sequence[str]) -> None:
    for helper in helpers_of([path], roots, anywhere=False):
        found = None if helper.is_relative else ordinary_spec(helper.name)
        if found and not set(helper.files) <= set(files_of(found)):
            raise PluginError(helper.clash(found.origin))


def _execute(path: Path) -> tuple[ModuleType, list[Helper]]:
    """As a module of a package that stands for its folder, so that `from . import x` works."""
    folder = path.parent
    added = _added_to_path.setdefault(folder, [])
    if not any(Path(entry).resolve() == folder for entry in sys.path):
        sys.path.append(str(folder))
        added.append(str(folder))
    # Its helpers come before those of earlier plugins, and before the folders of a checkout.
    others = {entry for key, own in _added_to_path.items() if key != folder for entry in own}
    others -= {str(folder), *added}
    sys.path.sort(key=lambda entry: entry in others or entry in benchmark.__path__)
    named = {helper.name for helper in helpers_of([path], [str(folder)], anywhere=True)}
    theirs = [Path(entry, name + end) for entry in others for name in named for end in ("", ".py")]
    _forget(lambda file: any(map(file.is_relative_to, theirs)))
    _refuse_hidden_helpers(path, [str(folder)])

    package = ModuleSpec(f"_cbm_plugin_{digest(folder)}", None, is_package=True)
    package.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(package.name, importlib.util.module_from_spec(package))
    name = f"{package.name}.{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path, submodule_search_locations=None)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    before = set(sys.path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        _forget(plugin_files(path).__contains__)
        raise
    added += [entry for entry in sys.path if entry not in before]
    roots = [*reversed(added), str(folder)]
    _refuse_hidden_helpers(path, roots)
    return module, helpers_of([path], roots, anywhere=True)


def load_source(source: str) -> Loaded:
    """A plugin's file, or the module of an installed package, as it is on disk now."""
    if earlier := _loaded.get(source):
        if all(content_hash(file) == known for file, known in earlier.contents.items()):
            return earlier
        _forget(_loaded.pop(source).contents.__contains__)
    if source.endswith(".py"):
        module, helpers = _execute(Path(source))
        files = [Path(source)]
    else:
        module = importlib.import_module(source)
        package = ordinary_spec(source.partition(".")[0])
        assert package is not None
        files = list(files_of(package))
        helpers = helpers_of(files, [], anywhere=True)
    files += (file for helper in helpers for file in helper.files)
    _loaded[source] = Loaded(module, helpers, {file: content_hash(file) for file in files})
    return _loaded[source]


def refuse_shared_helper_names(sources: Iterable[str]) -> None:
    """Python has one module of a name, so a late import could get another plugin's."""
    every = [h for source in set(sources) for h in load_source(source).helpers if not h.is_relative]
    for late in (helper for helper in every if helper.is_late):
        if other := next((h for h in every if h.name == late.name and h.files != late.files), None):
            raise PluginError(late.clash(f"one of {other.importer}"))
