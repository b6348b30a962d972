"""Stored embeddings, which stay memory-mapped and are read a block at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmark._common import Array, InputError, reading

_BLOCK_NUMBERS = 2**20


def blocks(embeddings: Array) -> Iterator[Array]:
    """Consecutive rows as contiguous float32, a few megabytes at a time."""
    step = max(1, _BLOCK_NUMBERS // max(1, embeddings.shape[1]))
    for start in range(0, len(embeddings), step):
        with np.errstate(over="ignore"):
            block = np.ascontiguousarray(embeddings[start : start + step], dtype="<f4")
        yield block


def read_embeddings(path: Path) -> Array:
    """(images, dimensions) finite numbers, mapped read-only in the file's own type."""
    with reading(path, "save a whole array of numbers with numpy.save"):
        stored = np.lib.format.open_memmap(path, mode="r")
    if stored.ndim != 2 or not stored.size or stored.dtype.kind not in "biuf":
        raise InputError(
            f"{path}: holds {stored.dtype} in the shape {stored.shape}; "
            "it needs a row of real numbers per image"
        )
    if stored.nbytes > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"{path}: {stored.nbytes / 2**30:,.1f} GB is more than this machine's "
            f"{memory / 2**30:,.1f} GB of memory; keep fewer rows or dimensions"
        )
    finite = np.concatenate([np.isfinite(block).all(axis=1) for block in blocks(stored)])
    if not finite.all():
        raise InputError(f"{path}: row {finite.argmin() + 1} holds NaN or infinity; embed it again")
    return stored
