"""Hashes of the code that a cell runs and of the files that it declares."""

import sys
from collections.abc import Collection
from functools import cache
from itertools import islice
from pathlib import Path

import benchmark.datasets
import benchmark.methods
import benchmark.metrics
from benchmark._common import content_hash, digest
from benchmark._plugins.entry import Entry, ObjectEntry, import_source
from benchmark._plugins.helpers import text_hash
from benchmark._plugins.modules import PluginError, load_source

_MOST_FILES = 10_000
_CORE = Path(__file__).parent.parent
_SHARED = ("_backbones", "_common", "_inputs", "_protocol", "_results", "_runner")


@cache
def shared_code_hash() -> str:
    """Whole packages: all that any cell runs, but for the methods' own short files."""
    methods = Path(benchmark.methods.__file__).parent
    packages = [_CORE / name for name in _SHARED]
    packages += [
        Path(str(each.__file__)).parent for each in (benchmark.datasets, benchmark.metrics)
    ]
    parts = [path for path in methods.rglob("*.py") if str(path.relative_to(methods))[0] == "_"]
    return text_hash([*parts, *(path for package in packages for path in package.rglob("*.py"))])


def source_hash(entry: Entry) -> str:
    """The entry's own code, and the files of the built-in classes that it extends."""
    bases = getattr(entry.load(), "__mro__", ())
    ours = (sys.modules[b.__module__] for b in bases if b.__module__.startswith("benchmark."))
    has_source = not (entry.is_built_in or isinstance(entry, ObjectEntry))
    own = load_source(entry.source).contents.values() if has_source else ()
    return digest(sorted(own), text_hash(Path(str(module.__file__)) for module in ours))


def contents_hash(path: Path) -> str:
    """Of a file, or of all the files in a folder at any depth."""
    if not path.is_dir():
        return content_hash(path)
    inside = (file for file in path.rglob("*") if file.is_file() and file.suffix != ".pyc")
    files = sorted(islice(inside, _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        raise PluginError(f"{path}: has over {_MOST_FILES:,} files; name a smaller folder")
    return digest([(file.relative_to(path).as_posix(), content_hash(file)) for file in files])


def folder_of(entry: Entry) -> Path:
    """The one that the paths in its `files` start from."""
    return Path(str(import_source(entry.source).__file__)).parent


def files_hash(entry: Entry) -> str | None:
    """Of what a plugin declares in `files`. None if nothing vouches for all that it reads."""
    if entry.is_built_in:
        return ""
    declared = None if isinstance(entry, ObjectEntry) else getattr(entry.load(), "files", None)
    if declared is None:
        return None
    names = [declared] if isinstance(declared, str | Path) else declared
    if not (isinstance(names, Collection) and all(isinstance(n, str | Path) for n in names)):
        raise PluginError(f'{entry.source}: `files` lists paths, as in files = ["weights.npy"]')
    paths = [folder_of(entry) / Path(name).expanduser() for name in names]
    if missing := [path for path in paths if not path.exists()]:
        raise PluginError(f"{entry.source}: its `files` has {missing[0]}, which is not there")
    return digest([contents_hash(path) for path in sorted(paths)])


def code_hash(entry: Entry) -> str:
    """All that decides an entry's results, and that `shared_code_hash` leaves out."""
    return digest(source_hash(entry), files_hash(entry))


def why_not_reused(entry: Entry) -> str:
    """Empty if its finished cells can be reused."""
    if isinstance(entry, ObjectEntry):
        return "it has no file to be known by; give it as a file that declares its `files`"
    if files_hash(entry) is None:
        return "it does not say what it reads; list that in its class, or else write: files = ()"
    return ""
