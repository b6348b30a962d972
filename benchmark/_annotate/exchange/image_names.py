"""An image's id, from the name that a spreadsheet or Label Studio gives back."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath
from urllib.parse import unquote

from benchmark._common import InputError
from benchmark.datasets import fold, path_key

_UPLOADED = re.compile(r"(^|/)upload/\d+/[0-9a-f]{8}-(?P<file>[^/]+)$")


class ImageNames:
    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_file: dict[str, list[str]] = defaultdict(list)
        for image in sorted(self._ids):
            self._by_path[path_key(image)].append(image)
            self._by_file[_file_key(image)].append(image)

    def matches(self, name: str) -> list[str]:
        """`name` is an id, an absolute path or address that ends in one, or a file's name alone."""
        for spelling in _spellings(name):
            if spelling in self._ids:
                return [spelling]
            if found := self._by_path.get(path_key(spelling)):
                return found
        return [] if "/" in (path := _path(name)) else self._by_file.get(_file_key(path), [])

    def find(self, name: str) -> str:
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(f"{name!r} may be {found[0]!r} or {found[1]!r}; give its folder too")
        if not found:
            raise InputError(f"the dataset has no image {name!r}")
        return found[0]


def is_address(name: str) -> bool:
    return "://" in name or "/local-files/?d=" in name or bool(_UPLOADED.search(name))


def _path(name: str) -> str:
    """Label Studio serves /data/local-files/?d=PATH and /data/upload/PROJECT/HASH-FILE."""
    if is_address(name):
        name = unquote(name.partition("?d=")[2] or name.partition("?")[0])
    path = name.replace("\\", "/")
    uploaded = _UPLOADED.search(path)
    return uploaded["file"] if uploaded else path


def _spellings(name: str) -> Iterator[str]:
    yield name
    parts = _path(name).split("/")
    if is_address(name) or PureWindowsPath(name).root:
        yield from ("/".join(parts[start:]) for start in range(len(parts)))


def _file_key(path: str) -> str:
    """An upload to Label Studio turns spaces into underscores, and drops other marks."""
    return re.sub(r"[^-\w.]", "", fold(path.rpartition("/")[2]).replace(" ", "_"))
