"""Comparing and showing the names that people give to files, columns and values."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmark._common import InputError

_UNDECODED = re.compile("[\udc80-\udcff]+")


def fold(text: str) -> str:
    """The form in which two spellings of a name are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def trim(text: str) -> str:
    """Without the spaces and invisible marks that copying and exporting leave at its ends."""
    return text.strip().strip("\0\ufeff\u200b\u200e\u200f\u2060").strip()


def printable(file_name: str) -> str:
    """A file's name as text. Bytes that the file system left undecoded come from Windows' zips."""
    return _UNDECODED.sub(lambda raw: os.fsencode(raw[0]).decode("cp1252", "replace"), file_name)


def path_key(path: str) -> str:
    """Equal for the spellings of a relative path that some system takes for the same file."""
    parts = printable(path).replace("\\", "/").split("/")
    return posixpath.normpath("/".join(map(fold, parts)))


def file_named(paths: Iterable[Path], *names: str) -> Path | None:
    """The file with one of `names`, in any letter case, or with the .txt that Notepad adds."""
    spellings = {*names, *(f"{name}.txt" for name in names)}
    found = sorted(path for path in paths if fold(path.name) in spellings)
    if len(found) > 1:
        held = " and ".join(path.name for path in found)
        raise InputError(f"{found[0].parent}: holds {held}; keep one")
    return found[0] if found else None


def listing(names: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(printable(str(name)) for name in names[:most]) + rest


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
