"""Hashing, text and atomic writes."""

import hashlib
import io
import json
import logging
import os
import platform
import re
import shutil
import time
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from benchmark._common.errors import InputError, reading

MAX_TEXT_BYTES = 512 * 2**20
# What editors and Excel write. Given every code page, a detector misreads short files.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_PARTIAL = re.compile(r"\.(?:(?P<host>[0-9a-f]{8})-(?P<process>\d+)-)?[0-9a-f]{32}\.partial.*")
_ABANDONED_AFTER_SECONDS = 3_600
_log = logging.getLogger("benchmark")


def digest(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def open_text(path: Path, encoding: str | None = None) -> io.TextIOWrapper:
    """A user's text file, by default in UTF-8, UTF-16 or Windows-1252. Lines end in "\\n"."""
    import chardet

    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES >> 20} MB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    if encoding is None:
        encoding = chardet.detect(
            content, max_bytes=MAX_TEXT_BYTES, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    if encoding is None:
        raise InputError(
            f"{path}: not a text file in a known encoding; save it as UTF-8 text or CSV. "
            'For a dataset, a line such as encoding = "cp932" in dataset.toml also does'
        )
    return io.TextIOWrapper(io.BytesIO(content), encoding)


def read_text(path: Path) -> str:
    with open_text(path) as file, reading(path, "save it as UTF-8"):
        return file.read()


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    with reading(path, "correct the TOML"):
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            # Shown as Python writes it, a no-break space or a curly quote can be seen.
            place = re.search(r"at line (\d+)", str(error))
            line = text.split("\n")[int(place[1]) - 1 if place else -1]
            raise ValueError(f"{error} in {line[:100]!r}") from error


def _host() -> str:
    return digest(platform.node())[:8]


def _remove_if_abandoned(path: Path) -> None:
    if not (writer := _PARTIAL.fullmatch(path.name)):
        return
    with suppress(OSError):
        died = writer["host"] == _host() and not psutil.pid_exists(int(writer["process"]))
        if died or time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def remove_partials(folder: Path) -> None:
    """Delete the scratch files that killed writers left, at any depth."""
    for path in folder.rglob(".*.partial*"):
        _remove_if_abandoned(path)


@cache
def _sweep_once(folder: Path) -> None:
    for path in folder.glob(".*.partial*"):
        _remove_if_abandoned(path)


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{_host()}-{os.getpid()}-{uuid.uuid4().hex}.partial{path.suffix}")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is completely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep_once(path.parent)
    scratch = _scratch_beside(path)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_unless_empty(folder: Path) -> None:
    """What a killed writer left does not count."""
    if folder.is_dir():
        _sweep_once(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists already; name a new folder")


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of a new or empty one only once it is whole."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    _sweep_once(folder.parent)
    scratch = _scratch_beside(folder)
    scratch.mkdir()
    try:
        yield scratch
        if folder.exists():
            folder.rmdir()
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


@contextmanager
def unless_held(path: Path) -> Iterator[None]:
    """For a file that can be made again. Windows refuses to replace one that Excel has open."""
    try:
        yield
    except PermissionError:
        if not (path.exists() and os.access(path.parent, os.W_OK)):
            raise
        _log.warning(
            "%s: is out of date, since another program has it open; close it, and repeat the "
            "command",
            path,
        )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"{folder}: another process is using it; wait, or choose another"
        ) from error
    with lock:
        remove_partials(folder)
        yield


def content_hash(path: Path) -> str:
    """`file_digest`, or empty if the file is gone. An unchanged file is read once."""
    if not path.is_file():
        return ""
    status = path.stat()
    return _stamped_digest(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=10_000)
def _stamped_digest(path: Path, *stamp: int) -> str:
    return file_digest(path)
