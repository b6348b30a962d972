"""Handing a loaded dataset to workers, so that none of them reads and hashes it again."""

import pickle
import uuid
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import cloudpickle
import numpy as np

from benchmark._common import Array, InputError, one_line
from benchmark._plugins import Entry
from benchmark._runner.dataset_ref import DatasetRef
from benchmark.datasets import ConceptDataset

_MAPPED_FROM_BYTES = 16 * 2**20


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


@dataclass(frozen=True)
class _MappedArray:
    path: Path
    stamp: tuple[int, int]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def open(self) -> Array:
        if _stamp(self.path) != self.stamp:
            raise InputError(f"{self.path}: has changed since the run began; run again")
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape)


def _already_mapped(array: Array) -> _MappedArray | None:
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not (isinstance(whole, np.memmap) and whole.mode == "r" and array.flags.c_contiguous):
        return None
    path = Path(str(whole.filename))
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    return _MappedArray(path, _stamp(path), offset, array.shape, array.dtype)


class _MappingPickler(cloudpickle.Pickler):
    """Large arrays go by reference to a file, which all workers map."""

    def __init__(self, file: IO[bytes], folder: Path) -> None:
        super().__init__(file)
        self._folder = folder

    def reducer_override(self, value: Any) -> Any:
        large = isinstance(value, np.ndarray) and value.nbytes >= _MAPPED_FROM_BYTES
        if not large or value.dtype.hasobject:
            return super().reducer_override(value)
        mapped = _already_mapped(value)
        if mapped is None:
            path = self._folder / f"{uuid.uuid4().hex}.bin"
            value.tofile(path)
            mapped = _MappedArray(path, _stamp(path), 0, value.shape, value.dtype)
        return _MappedArray.open, (mapped,)


@lru_cache(maxsize=2)
def _read(file: Path) -> ConceptDataset:
    # This very run wrote the file, in a folder that only its user can enter.
    with file.open("rb") as stream:
        dataset, digests = pickle.load(stream)
    if dataset.images is not None:
        vars(dataset.images)["digests"] = digests
    assert isinstance(dataset, ConceptDataset)
    return dataset


@lru_cache(maxsize=2)
def _load_again(ref: DatasetRef, tuning: bool, hashes: tuple[str, str]) -> ConceptDataset:
    dataset = ref.load().for_tuning() if tuning else ref.load()
    if (dataset.data_hash, dataset.split_hash) != hashes:
        raise InputError(f"{dataset.name}: differs from the data that was planned on; run again")
    return dataset


class SharedDataset:
    """The dataset itself in the planner's process, and a way to get it in any other."""

    def __init__(self, dataset: ConceptDataset, ref: DatasetRef, *, tuning: bool) -> None:
        self._dataset: ConceptDataset | None = dataset
        self._file: Path | None = None
        # A plugin's pictures may hold open files, so each worker calls its loader instead.
        is_plugin = isinstance(ref.source, Entry) and not ref.source.is_built_in
        hashes = dataset.data_hash, dataset.split_hash
        self._again = (ref, tuning, hashes) if is_plugin else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dataset": None}

    def share(self, folder: Path) -> None:
        """Call it before a worker needs the dataset."""
        if self._file or self._again:
            return
        dataset = self.get()
        file = folder / f"{uuid.uuid4().hex}.pickle"
        digests = None if dataset.images is None else dataset.images.digests
        with file.open("wb") as stream:
            try:
                _MappingPickler(stream, folder).dump((dataset, digests))
            except (TypeError, pickle.PicklingError) as error:
                raise InputError(
                    f"{dataset.name}: cannot be sent to a worker ({one_line(error)}); pass jobs=0"
                ) from error
        self._file = file

    def get(self) -> ConceptDataset:
        if self._dataset is not None:
            return self._dataset
        return _load_again(*self._again) if self._again else _read(self._file)
