"""A content-keyed store of array rows that survives interruption and can be shared."""

import logging
import os
import shutil
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from tqdm import tqdm

from benchmark._common import Array, InputError, atomic_path, digest
from benchmark._inputs.tables import assemble

_SECONDS_PER_SHARD = 15
_BYTES_PER_SHARD = 64 * 2**20
_log = logging.getLogger("benchmark")


def default_cache() -> Path:
    return Path(os.environ.get("CBM_CACHE_DIR") or platformdirs.user_cache_dir("cbm-benchmark"))


class MissingRowsError(LookupError):
    """Rows were never stored, or their shard has turned out to be damaged."""


def _is_sound(path: Path) -> bool:
    """By the archive's own CRCs, which take no memory to check."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            return archive.namelist() == ["keys.npy", "rows.npy"] and archive.testzip() is None
        except MemoryError:
            raise
        except Exception:  # Damage shows as many kinds of error, by where it lies.
            return False


def _read_part(path: Path, part: str) -> Array | None:
    """None if the shard is gone, or damaged and now removed."""
    with suppress(FileNotFoundError):
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as shard:
                return np.asarray(shard[part])
        except Exception:
            if _is_sound(path):
                raise  # The machine is at fault: it is out of memory, say.
        _log.warning("%s is damaged; its rows are computed again", path)
        path.unlink()
    return None


@lru_cache(maxsize=4_096)
def _keys(path: Path, *stamp: int) -> tuple[str, ...]:
    """Read once for an unchanged shard, since every look-up goes through all of them."""
    keys = _read_part(path, "keys")
    return () if keys is None else tuple(keys.tolist())


class RowCache:
    """Rows by key, in shards that are written whole and checked by their CRC when read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsaved: dict[str, Array] = {}
        self._saved_at = time.monotonic()

    def _shards(self) -> Iterator[tuple[Path, tuple[str, ...]]]:
        for path in sorted(self.folder.glob("[!.]*.npz")):
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            yield path, _keys(path, status.st_size, status.st_mtime_ns)

    def missing(self, keys: Sequence[str]) -> Array:
        """The positions of the keys that have no row, each key once."""
        positions = {key: position for position, key in enumerate(keys)}
        absent = set(positions)
        for _, stored in self._shards():
            absent.difference_update(stored)
            if not absent:
                break
        return np.array(sorted(positions[key] for key in absent), dtype=np.intp)

    def _blocks(self, keys: Sequence[str]) -> Iterator[tuple[Array, Array]]:
        wanted = defaultdict[str, list[int]](list)
        for position, key in enumerate(keys):
            wanted[key].append(position)
        for path, stored in self._shards():
            if not wanted:
                return
            if wanted.keys().isdisjoint(stored) or (rows := _read_part(path, "rows")) is None:
                continue
            pairs = [(to, row) for row, key in enumerate(stored) for to in wanted.pop(key, [])]
            positions, sources = np.array(pairs).T
            yield positions, rows[sources]
        if wanted:
            raise MissingRowsError(f"{self.folder}: lacks {len(wanted)} rows")

    def read(self, keys: Sequence[str]) -> Array:
        """A row for each key; there must be one key at least. A large result is memory-mapped."""
        _, first = next(self._blocks(keys[:1]))
        return assemble(self.folder, digest(keys), len(keys), first[0], lambda: self._blocks(keys))

    @contextmanager
    def writing(self, keys: Sequence[str]) -> Iterator[None]:
        """A second run for the same keys waits here, then finds the first one's rows."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.parent / f".{digest(self.folder.name, keys)}.lock"):
            try:
                yield
            finally:
                self.save()

    def add(self, keys: Sequence[str], rows: Array, title: str) -> None:
        if not np.isfinite(rows).all():
            raise InputError(f"{title}: the model gave NaN; try --precision fp32")
        if not self._unsaved:
            self._saved_at = time.monotonic()
        self._unsaved |= zip(keys, rows, strict=True)
        is_full = len(self._unsaved) * rows[:1].nbytes > _BYTES_PER_SHARD
        if is_full or time.monotonic() - self._saved_at > _SECONDS_PER_SHARD:
            self.save()

    def save(self) -> None:
        rows, self._unsaved = self._unsaved, {}
        if rows:
            with atomic_path(self.folder / f"{digest(list(rows))}.npz") as scratch:
                np.savez(scratch, keys=np.array(list(rows)), rows=np.stack(list(rows.values())))

    def set_aside(self) -> None:
        """Start empty. The rows so far may have taken hours, so they are kept under a new name."""
        stale = self.folder.with_suffix(".stale")
        shutil.rmtree(stale, ignore_errors=True)
        with suppress(FileNotFoundError):
            self.folder.rename(stale)

    def fill(
        self, keys: Sequence[str], compute: Callable[[Array], Iterable[Array]], title: str
    ) -> int:
        """Store the missing rows, and count them.

        `compute` gets the positions of the missing keys and yields their rows in batches.
        """
        if not len(self.missing(keys)):
            return 0
        with self.writing(keys):
            missing = self.missing(keys)
            done = 0
            with tqdm(total=len(missing), desc=title, disable=None, leave=False) as progress:
                for batch in compute(missing) if len(missing) else ():
                    self.add([keys[at] for at in missing[done : done + len(batch)]], batch, title)
                    done += len(batch)
                    progress.update(len(batch))
        return done

    def fetch(
        self, keys: Sequence[str], compute: Callable[[Array], Iterable[Array]], title: str
    ) -> tuple[Array, int]:
        """A row per key, and how many had to be computed."""
        return read_or_compute(lambda: self.read(keys), lambda: self.fill(keys, compute, title))


def read_or_compute(read: Callable[[], Array], compute: Callable[[], int]) -> tuple[Array, int]:
    """What `read` gives once `compute` has stored all that it lacks, and `compute`'s count."""
    computed = 0
    # A reading can stop at a missing row before it meets a damaged one, so it may take a few.
    for _ in range(3):
        with suppress(MissingRowsError):
            return read(), computed
        computed += compute()
    return read(), computed
