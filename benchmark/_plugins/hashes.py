"""Hashes of the code that a cell runs, so that an edit invalidates the cells it can affect."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import benchmark.methods
from benchmark._common import digest
from benchmark._plugins.registry import Entry

_METHODS = Path(benchmark.methods.__file__).parent
_PROTOCOL = Path(__file__).parent.parent / "_protocol"


def _hash(paths: list[Path]) -> str:
    # As text, so that a checkout's line endings do not matter.
    return digest(sorted(digest(path.read_text("utf-8", "replace")) for path in paths))


@cache
def shared_code_hash() -> str:
    shared = [path for path in _METHODS.rglob("*.py") if str(path.relative_to(_METHODS))[0] == "_"]
    return _hash([*shared, *_PROTOCOL.glob("*.py")])


def _imports(path: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = (
                package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            )
            module = ".".join(filter(None, [*parents, node.module]))
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def source_hash(entry: Entry) -> str:
    """The entry's file, and the method files and the plugin's own files that it imports."""
    module = entry.module()
    start = Path(str(module.__file__))
    top = (module.__package__ or "").partition(".")[0]
    roots = {"benchmark.methods.": _METHODS}
    if top and not entry.is_built_in:
        roots[f"{top}."] = Path(next(iter(sys.modules[top].__path__)))
    elif entry.source.endswith(".py"):
        roots[""] = start.parent
    files, waiting = {start}, [(start, module.__package__ or "")]
    while waiting:
        for name in _imports(*waiting.pop()):
            for prefix, root in roots.items():
                if not name.startswith(prefix) or name.startswith("benchmark.methods._"):
                    continue
                stem = root.joinpath(*name.removeprefix(prefix).split("."))
                places = {Path(f"{stem}.py"): name.rpartition(".")[0], stem / "__init__.py": name}
                for file, package in places.items():
                    if file.is_file() and file not in files:
                        files.add(file)
                        waiting.append((file, package))
    return _hash(list(files))
