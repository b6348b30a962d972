"""Large arrays as memory-mapped files. All cells and workers share those in the cache."""

import mmap
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock

from benchmark._common import Array, atomic_path, digest

MAPPED_FROM_BYTES = 128 * 2**20
SPILLED_FROM_BYTES = 8 * 2**20
_BLOCK_BYTES = 32 * 2**20
_KEPT_BYTES = 8 * 2**30
_TABLES = "*/*/table-*.npy"
_IN_USE_SECONDS = 15 * 60
Blocks = Iterable[tuple[Array, Array]]
"""Row numbers, with the rows that belong there."""


def assemble(
    folder: Path, name: str, count: int, like: Array, blocks: Callable[[], Blocks]
) -> Array:
    """`count` rows with the shape and type of the row `like`, filled from `blocks`.

    A small array is held in memory. A large one is written once, in a folder two levels below the
    cache, and mapped copy-on-write: it is an ordinary array, and a change to it stays private.
    """
    shape = (count, *like.shape)
    if count * like.nbytes < MAPPED_FROM_BYTES:
        return _filled(np.empty(shape, like.dtype), blocks())
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".table-{name}.lock"):
        for path in folder.glob(f"table-{name}-*.npy"):
            # Another process may remove a long unused one at any moment. It is then written again.
            with suppress(FileNotFoundError):
                status = path.stat()
                os.utime(path, ns=(time.time_ns(), status.st_mtime_ns))
                if path.stem.endswith(_checksum(path, status.st_size, status.st_mtime_ns)):
                    return _mapped(path)
                path.unlink()
        _remove_oldest(folder.parent.parent)
        unchecked = folder / f"table-{name}-unchecked.npy"
        with atomic_path(unchecked) as scratch:
            _write(scratch, shape, like, blocks())
        return _mapped(
            unchecked.rename(folder / f"table-{name}-{_checksum.__wrapped__(unchecked)}.npy")
        )


def mapped_table_bytes(cache: Path, sizes: Iterable[int]) -> int:
    """How far the cache's tables grow, as a run uses arrays of these sizes one after the other."""
    mapped = sorted(size for size in sizes if size >= MAPPED_FROM_BYTES)
    most = min(sum(mapped), max(_KEPT_BYTES, sum(mapped[-2:])))
    return max(most - sum(path.stat().st_size for path in cache.glob(_TABLES)), 0)


def rows_of(table: Array, rows: Array, folder: Path) -> Array:
    """`table[rows]` in float32, without ever holding a large result in memory.

    `folder` must be named by the table's content.
    """
    like = np.zeros(table.shape[1:], np.float32)
    step = max(_BLOCK_BYTES // max(like.nbytes, 1), 1)

    def blocks() -> Iterator[tuple[Array, Array]]:
        for positions in np.split(np.arange(len(rows)), range(step, len(rows), step)):
            yield positions, table[rows[positions]]

    selected = assemble(folder, digest(rows.tolist()), len(rows), like, blocks)
    _release_pages(table)
    return selected


def spilled(values: Array, folder: Path) -> Array:
    """`values` or, if they are large, a map of them in a nameless file that lasts as long."""
    if values.nbytes < SPILLED_FROM_BYTES:
        return values
    order: Literal["C", "F"] = "F" if values.flags.f_contiguous else "C"
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(values.ravel(order).data)
        file.flush()
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, values.dtype).reshape(values.shape, order=order)


def _filled(table: Array, blocks: Blocks) -> Array:
    for positions, rows in blocks:
        table[positions] = rows
    return table


def _write(path: Path, shape: tuple[int, ...], like: Array, blocks: Blocks) -> None:
    """Not through a map, where a full disk kills the process instead of raising."""
    with path.open("wb") as file:
        header = np.lib.format.header_data_from_array_1_0(like)
        np.lib.format.write_array_header_1_0(
            file, header | {"shape": shape, "fortran_order": False}
        )
        start = file.tell()
        for positions, rows in blocks:
            gaps = np.flatnonzero(np.diff(positions) != 1) + 1
            for run, values in zip(np.split(positions, gaps), np.split(rows, gaps), strict=True):
                file.seek(start + int(run[0]) * like.nbytes)
                file.write(values.astype(like.dtype, copy=False).tobytes())


def _mapped(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="c"))


@lru_cache(maxsize=64)
def _checksum(path: Path, *stamp: int) -> str:
    """A worker reads an unchanged table once, and not for each of its cells."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _remove_oldest(cache: Path) -> None:
    """Tables are quick to write again, so only the most recently used ones are kept.

    Those that cells are using stay, whatever their size, or each cell would write them again.
    """
    # Another process may be removing them too, and Windows refuses to remove a mapped file.
    with suppress(OSError):
        tables = {path: path.stat() for path in cache.glob(_TABLES)}
        total = 0
        for path in sorted(tables, key=lambda path: -tables[path].st_atime):
            total += tables[path].st_size
            if total > _KEPT_BYTES and time.time() - tables[path].st_atime > _IN_USE_SECONDS:
                path.unlink()


def _release_pages(table: Array) -> None:
    """Stop counting a read-only mapped file towards this process's memory."""
    owner: object = table
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise") and memoryview(owner).readonly:
        owner.madvise(mmap.MADV_DONTNEED)
