"""The modules of its author's own that a plugin's import statements name."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from benchmark._common import digest

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


@dataclass(frozen=True)
class Helper:
    """A module or a whole package, as one import statement names it."""

    name: str
    files: tuple[Path, ...]
    importer: Path
    is_relative: bool
    is_late: bool
    """Whether the statement is indented, and so may run long after the plugin has loaded."""

    def clash(self, other: object) -> str:
        return (
            f"{self.importer}: its helper {self.name!r} has the same name as {other}; import it "
            f"with: from . import {self.name}"
        )


def is_library(spec: ModuleSpec) -> bool:
    path = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or not path.is_absolute() or path.is_relative_to(_STANDARD_LIBRARY)


def files_of(spec: ModuleSpec) -> tuple[Path, ...]:
    """A module's file, or every source file of a package."""
    if spec.submodule_search_locations is None:
        return (Path(str(spec.origin)).resolve(),)
    places = spec.submodule_search_locations
    return tuple(sorted(file for place in places for file in Path(place).resolve().rglob("*.py")))


def ordinary_spec(name: str) -> ModuleSpec | None:
    """What `import name` gives now."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    return importlib.util.find_spec(name)


def _statements(file: Path) -> Iterator[tuple[str, ast.Import | ast.ImportFrom]]:
    """Each import statement, with the first part of each module's name in it."""
    with suppress(SyntaxError, ValueError):  # Importing the file reports these, with the line.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                names = [module] if module else [alias.name for alias in node.names]
                yield from ((name.partition(".")[0], node) for name in names)


def _find(name: str, roots: Sequence[str], anywhere: bool) -> ModuleSpec | None:
    if name in sys.stdlib_module_names or name in ("benchmark", "__main__"):
        return None
    own = PathFinder.find_spec(name, roots)
    other = ordinary_spec(name)
    # Installed libraries come first, and a folder without `__init__.py` gives way to any module.
    if own and not (other and other.origin and (is_library(other) or not own.origin)):
        return own
    return other if anywhere and other and not is_library(other) else None


def helpers_of(files: Iterable[Path], roots: Sequence[str], *, anywhere: bool) -> list[Helper]:
    """Those that lie in `roots` or, if `anywhere`, in any place but an installed library's."""
    helpers = []
    waiting = list(files)
    seen = set(waiting)
    while waiting:
        file = waiting.pop()
        for name, statement in _statements(file):
            is_relative = bool(getattr(statement, "level", 0))
            if is_relative:  # Within a package, all of which counts anyway, nothing is found.
                spec = PathFinder.find_spec(name, [r for r in roots if Path(r) == file.parent])
            else:
                spec = _find(name, roots, anywhere)
            if spec is not None:
                helper = Helper(name, files_of(spec), file, is_relative, statement.col_offset > 0)
                helpers.append(helper)
                waiting += set(helper.files) - seen
                seen |= set(helper.files)
    return helpers


def text_hash(files: Iterable[Path]) -> str:
    """As text, so that a checkout's line endings do not matter. Saved models hold it."""
    return digest(sorted(digest(file.read_text("utf-8", "replace")) for file in set(files)))


def plugin_files(path: Path) -> set[Path]:
    """A plugin's file and the helpers beside it. Runs nothing."""
    helpers = helpers_of([path], [str(path.parent)], anywhere=False)
    return {path, *(file for helper in helpers for file in helper.files)}
