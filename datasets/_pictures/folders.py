"""Finding picture files, and keeping count of what is passed over."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from benchmark._common import InputError
from benchmark.datasets._names import counted, listing, path_key
from benchmark.datasets._pictures.decoding import IMAGE_SUFFIXES, kind_of

# What file managers, archivers, network drives and Python leave among the pictures.
_LITTER = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
    | {"Thumbs.db", "desktop.ini", "DICOMDIR", "Icon\r"}
)
# A folder that holds all the files of one of these sets is this program's own output.
_OUTPUT_MARKS = (
    {".cbm-benchmark"},
    {"run.json", "cells"},
    {"index.html", "results.csv"},
    {"answers.jsonl"},
    {"model.json"},
    {"predictions.html"},
)


@dataclass
class Found:
    pictures: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)
    repeated: list[Path] = field(default_factory=list)
    """Links to a folder that is read anyway, or that holds the one being searched."""
    folders: list[Path] = field(default_factory=list)


def is_picture(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    # Scanners name their files IM0001, or by a number with dots in it.
    nameless = not path.suffix or path.suffix[1:].isdigit()
    return nameless and path.is_file() and os.access(path, os.R_OK) and kind_of(path) == "dicom"


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; make it readable, or move it") from error


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "~$")) and name not in _LITTER


def _is_output(names: set[str]) -> bool:
    """A class's folder that was also given as `--out` is still a class."""
    marked = any(marks <= names for marks in _OUTPUT_MARKS)
    return marked and not any(Path(name).suffix.lower() in IMAGE_SUFFIXES for name in names)


def search(root: Path) -> Found:
    """Every folder is entered once. Real ones come before links, so they keep their own names."""
    found = Found()
    waiting = deque([root] if root.is_dir() else [])
    seen = set(root.resolve().parents)
    while waiting:
        folder = waiting.popleft()
        if folder.resolve() in seen:
            found.repeated.append(folder)
            continue
        seen.add(folder.resolve())
        entries = _entries(folder)
        if folder != root and _is_output({entry.name for entry in entries}):
            found.outputs.append(folder)
            continue
        found.folders.append(folder)
        for path in (folder / entry.name for entry in entries if _is_shown(entry.name)):
            if not os.path.isdir(path):  # noqa: PTH112 (False, not an error, at a broken link)
                (found.pictures if is_picture(path) else found.other_files).append(path)
            elif path.is_symlink():
                waiting.append(path)
            else:
                waiting.appendleft(path)
    found.pictures.sort()
    return found


def images_under(folder: Path) -> list[Path]:
    """Picture files at any depth, without hidden ones and this program's own output."""
    return search(folder).pictures


def by_suffix(paths: Sequence[Path]) -> str:
    """As in "3 files (2 .pdf, 1 .txt)"."""
    counts = Counter(path.suffix.lower() or "without a suffix" for path in paths).most_common()
    return f"{counted(len(paths), 'file')} ({listing([f'{n:,} {kind}' for kind, n in counts])})"


def locate(paths: Sequence[Path]) -> list[Path]:
    """The files that `paths` mean, where a table spells them as only Windows or macOS forgives."""

    @cache
    def children(folder: Path) -> dict[str, list[Path]]:
        by_key = defaultdict(list)
        with suppress(OSError, ValueError):
            for child in folder.iterdir():
                by_key[path_key(child.name)].append(child)
        return by_key

    def find(path: Path) -> Path:
        if os.path.lexists(path) or path == path.parent:
            return path
        matches = children(find(path.parent)).get(path_key(path.name), [])
        return matches[0] if len(matches) == 1 else path

    return [find(path) for path in paths]


def unlisted_pictures(paths: Sequence[Path]) -> list[Path]:
    """Pictures that lie beside those of `paths`, and are not among them."""
    listed = set(paths)
    folders = sorted({path.parent for path in paths})
    beside = (folder / e.name for folder in folders for e in _entries(folder) if _is_shown(e.name))
    return [path for path in beside if path not in listed and is_picture(path)]
