"""Writing one file that a user named, never over a file of their own."""

import sys
from collections.abc import Callable
from pathlib import Path

from benchmark._common import InputError, atomic_path, file_digest, is_remembered, remember


def refuse_foreign(path: Path, content: bytes, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.read_bytes() == content or is_ours(path)):
        raise InputError(
            f"{path}: exists, and is not as this program wrote it here; choose another name, "
            "or add --overwrite"
        )


def was_exported(path: Path) -> bool:
    return is_remembered("exported", file_digest(path))


def holds_records(path: Path) -> bool:
    from benchmark._results import read_records

    try:
        return bool(read_records([path]))
    except InputError:
        return False


def write_file(path: Path, content: bytes) -> None:
    if path.exists():
        print(f"Replaced {path}.", file=sys.stderr)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    remember("exported", file_digest(path))
