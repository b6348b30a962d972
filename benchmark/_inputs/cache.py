"""A content-keyed store of array rows that survives interruption and can be shared."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from tqdm import tqdm

from benchmark._common import Array, InputError, atomic_path, digest

_SECONDS_PER_SHARD = 15
_log = logging.getLogger("benchmark")


def default_cache() -> Path:
    return Path(os.environ.get("CBM_CACHE_DIR") or platformdirs.user_cache_dir("cbm-benchmark"))


class RowCache:
    """Rows by key, in shards that are written whole and checked by their CRC when read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _read(self, keys: Iterable[str]) -> dict[str, Array]:
        wanted, found = set(keys), dict[str, Array]()
        for path in sorted(self._folder.glob("[!.]*.npz")):
            try:
                with path.open("rb") as file, np.lib.npyio.NpzFile(file) as shard:
                    stored = shard["keys"].tolist()
                    if not wanted.isdisjoint(stored):
                        pairs = zip(stored, shard["rows"], strict=True)
                        found |= {key: row for key, row in pairs if key in wanted}
            except FileNotFoundError:
                continue
            except Exception:  # Damage shows as many kinds of error, by where it lies.
                _log.warning("%s is damaged; its rows are computed again", path)
                path.unlink(missing_ok=True)
        return found

    def _write(self, rows: dict[str, Array]) -> None:
        if rows:
            with atomic_path(self._folder / f"{digest(list(rows))}.npz") as scratch:
                np.savez(scratch, keys=np.array(list(rows)), rows=np.stack(list(rows.values())))

    def fetch(
        self, keys: Sequence[str], compute: Callable[[Array], Iterable[Array]], title: str
    ) -> tuple[Array, int]:
        """A row per key, and how many had to be computed.

        `compute` gets the positions of the missing keys and yields their rows in batches.
        """
        found, computed = self._read(keys), 0
        if len(found) < len(set(keys)):
            self._folder.mkdir(parents=True, exist_ok=True)
            # A second run waits here, then finds the rows that the first one has made.
            with FileLock(self._folder / f".{digest(keys)}.lock"):
                found = self._read(keys)
                missing = {key: row for row, key in enumerate(keys) if key not in found}
                computed = len(missing)
                if missing:
                    batches = compute(np.array(list(missing.values())))
                    found |= self._fill(list(missing), batches, title)
        return np.stack([found[key] for key in keys]), computed

    def _fill(self, keys: list[str], batches: Iterable[Array], title: str) -> dict[str, Array]:
        done: dict[str, Array] = {}
        unsaved: dict[str, Array] = {}
        saved_at = time.monotonic()
        with tqdm(total=len(keys), desc=title, disable=None, leave=False) as progress:
            for batch in batches:
                if not np.isfinite(batch).all():
                    raise InputError(f"{title}: the model gave NaN; try --precision fp32")
                fresh = dict(zip(keys[len(done) : len(done) + len(batch)], batch, strict=True))
                done |= fresh
                unsaved |= fresh
                progress.update(len(batch))
                if time.monotonic() - saved_at > _SECONDS_PER_SHARD:
                    self._write(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        self._write(unsaved)
        return done
