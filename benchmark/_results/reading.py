"""Reading runs, snapshots and stores, of any format version."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic_core import from_json

from benchmark._common import InputError, reading
from benchmark._results.currency import marked_if_outdated
from benchmark._results.records import FORMAT_VERSION, Record, RunLog, Snapshot
from benchmark._results.upgrades import upgrade

STORE_SUFFIX = ".gz"
_Model = TypeVar("_Model", Record, RunLog, Snapshot)


class LaterFormatError(InputError):
    """A file is from a later release, and so is never ours to replace."""


def read_stored(path: Path, model: type[_Model]) -> _Model:
    with reading(path, "restore it, or delete it and run again"):
        content = path.read_bytes()
        stored = from_json(gzip.decompress(content) if path.suffix == STORE_SUFFIX else content)
        version = stored.get("format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise LaterFormatError(f"{path}: has format {version}, from a later release; upgrade")
        if model is not RunLog:
            for record in stored["records"] if model is Snapshot else [stored]:
                upgrade(record, record.get("format_version", version))
        return model.model_validate(stored)


def record_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("cells/*/record.json"))


def read_records(sources: Iterable[Path]) -> list[Record]:
    """From runs, snapshots and stores. Of a cell that several hold, the last sound one counts."""
    records: dict[tuple[str, int], Record] = {}
    for source in sources:
        if source.is_file():
            found = read_stored(source, Snapshot).records
        elif source.is_dir():
            found = marked_if_outdated([read_stored(path, Record) for path in record_paths(source)])
        else:
            raise InputError(f"{source}: no such folder; give the --out folder of a run")
        for record in found:
            if record.error is None or (record.setup_hash, record.seed) not in records:
                records[record.setup_hash, record.seed] = record
    return list(records.values())


def read_run_log(folder: Path) -> RunLog:
    return read_stored(folder / "run.json", RunLog) if (folder / "run.json").exists() else RunLog()
