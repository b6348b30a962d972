"""Hashes of the code that a cell runs, so that an edit invalidates the cells it can affect."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import benchmark.datasets
import benchmark.methods
import benchmark.metrics
from benchmark._common import digest
from benchmark._plugins.entry import Entry, ObjectEntry, is_file
from benchmark._plugins.modules import (
    content_hash,
    files_of,
    folder_at,
    is_library,
    is_reserved,
    ordinary_spec,
)
from benchmark._plugins.object_hashes import names_in

_METHODS = Path(benchmark.methods.__file__).parent
_CORE = Path(__file__).parent.parent
SHARED_PACKAGES = (
    *(_CORE / name for name in ("_common", "_inputs", "_protocol", "_results", "_runner")),
    Path(benchmark.datasets.__file__).parent,
    Path(benchmark.metrics.__file__).parent,
)
_DATA_SUFFIXES = (
    *(".npy", ".npz", ".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".bin", ".pkl", ".joblib"),
    *(".toml", ".yaml", ".yml"),
)
# In a module that writes text these may be its own logs, which must not invalidate its cells.
_TEXT_SUFFIXES = (".json", ".csv", ".tsv", ".txt")
_WRITING = {"write", "write_text", "writerow", "to_csv", "dump", "savetxt", "touch", "file"}
_LONGEST_FILE_NAME = 250


@dataclass(frozen=True)
class _Source:
    """What one version of a Python file mentions."""

    text_hash: str
    imports: tuple[tuple[int, str], ...]
    """Each with its number of leading dots."""
    imported_by_name: tuple[str, ...]
    data_files: tuple[str, ...]
    attributes: frozenset[str]


def _text_hash(path: Path) -> str:
    # As text, so that a checkout's line endings do not matter.
    return digest(path.read_text("utf-8", "replace"))


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[int, str]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in ("", *(alias.name for alias in node.names)):
                yield node.level, ".".join(filter(None, [node.module, name]))


def _strings(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))


@lru_cache(maxsize=2_000)
def _parsed(path: Path, version: str) -> _Source:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):  # Importing it reports that, with the line.
        nodes = []
    calls = (node for node in nodes if isinstance(node, ast.Call))
    importing = (c for c in calls if ast.unparse(c.func).endswith(("import_module", "__import__")))
    short = (text for text in _strings(nodes) if len(text) < _LONGEST_FILE_NAME)
    attributes = frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute))
    keywords = (node.arg for node in nodes if isinstance(node, ast.keyword))
    suffixes = _DATA_SUFFIXES + (() if _WRITING & {*attributes, *keywords} else _TEXT_SUFFIXES)
    return _Source(
        text_hash=_text_hash(path),
        imports=tuple(_imports(nodes)),
        imported_by_name=tuple(name for call in importing for name in _strings(ast.walk(call))),
        data_files=tuple(text for text in short if text.endswith(suffixes)),
        attributes=attributes,
    )


def _source(path: Path) -> _Source:
    return _parsed(path, content_hash(path))


def _hash(paths: Iterable[Path]) -> str:
    return digest(sorted(_source(path).text_hash for path in paths))


@cache
def shared_code_hash() -> str:
    """Whole packages: all that any cell runs, but for the methods' own short files."""
    parts = [path for path in _METHODS.rglob("*.py") if str(path.relative_to(_METHODS))[0] == "_"]
    files = [*parts, *(path for package in SHARED_PACKAGES for path in package.rglob("*.py"))]
    return digest(sorted(map(_text_hash, files)))


def _followed(start: Path, package: str, roots: dict[str, Path]) -> set[Path]:
    """`start`, and the files under `roots` that its import statements lead to."""
    files, waiting = {start}, [(start, package)]
    while waiting:
        path, package = waiting.pop()
        for level, module in _source(path).imports:
            parents = package.split(".")[: package.count(".") + 2 - level] if level else []
            name = ".".join(filter(None, [*parents, module]))
            for prefix, root in roots.items():
                if not name.startswith(prefix) or name.startswith("benchmark.methods._"):
                    continue
                stem = root.joinpath(*name.removeprefix(prefix).split("."))
                places = {Path(f"{stem}.py"): name.rpartition(".")[0], stem / "__init__.py": name}
                for file, its_package in places.items():
                    if file.is_file() and file not in files:
                        files.add(file)
                        waiting.append((file, its_package))
    return files


def _imported_files(entry: Entry) -> set[Path]:
    module = entry.module()
    start, package = Path(str(module.__file__)), module.__package__ or ""
    top, roots = package.partition(".")[0], {"benchmark.methods.": _METHODS}
    if top and not entry.is_built_in:
        roots[f"{top}."] = Path(next(iter(sys.modules[top].__path__)))
    elif is_file(entry.source):
        roots[""] = start.parent
    return _followed(start, package, roots)


def source_hash(entry: Entry) -> str:
    """The entry's file, and the method files and own files it imports. Saved models hold it."""
    return entry.code_hash if isinstance(entry, ObjectEntry) else _hash(_imported_files(entry))


def _imported_packages(path: Path) -> set[str]:
    source = _source(path)
    names = [*(name for level, name in source.imports if not level), *source.imported_by_name]
    return {top for name in names if not is_reserved(top := name.partition(".")[0])}


def plugin_files(path: Path) -> list[Path]:
    """A plugin's file and the helpers beside it that it imports, packages whole. Runs nothing."""
    folder, files, waiting = folder_at(path.parent), {path}, [path]
    while waiting:
        for spec in filter(None, map(folder.find, _imported_packages(waiting.pop()))):
            new = set(files_of(spec)) - files
            files |= new
            waiting += new
    return sorted(files)


def _own_files(entry: Entry) -> list[Path]:
    """A plugin's code: its file and helpers, or the whole package that registers it."""
    module = entry.module()
    if is_file(entry.source):
        return plugin_files(Path(entry.source))
    spec = sys.modules[module.__name__.partition(".")[0]].__spec__
    assert spec is not None
    return files_of(spec)


def _packages_in_development(own: list[Path]) -> Iterator[Path]:
    """What a plugin imports from neither its folder nor site-packages: editable installs."""
    found = {file.parent.name if file.stem == "__init__" else file.stem for file in own}
    for top in {top for file in own for top in _imported_packages(file)} - found:
        spec = ordinary_spec(top) if top.isidentifier() else None
        if spec is not None and spec.origin and not is_library(spec.origin):
            yield from files_of(spec)


def _data_files(own: list[Path]) -> set[Path]:
    """Files that the code names, beside it or from the working directory."""
    named = ((file, name) for file in own for name in _source(file).data_files)
    places = (place for file, name in named for place in (file.parent / name, Path(name)))
    return {place.resolve() for place in places if place.is_file()}


def code_hash(entry: Entry, *, data: bool = True) -> str:
    """All of an entry's code that `shared_code_hash` leaves out, and the data files it names."""
    if isinstance(entry, ObjectEntry) or entry.is_built_in:
        return source_hash(entry)
    own = _own_files(entry)
    further = {*_packages_in_development(own), *(_data_files(own) if data else ())}
    return digest(source_hash(entry), _hash(own), sorted(map(content_hash, further)))


def mentions(entry: Entry, attribute: str) -> bool:
    """Whether the entry's code reads an attribute of this name."""
    if isinstance(entry, ObjectEntry):
        return attribute in names_in(entry.value)
    own = [] if entry.is_built_in else _own_files(entry)
    return any(attribute in _source(file).attributes for file in {*own, *_imported_files(entry)})
