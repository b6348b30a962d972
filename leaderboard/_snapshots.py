"""Records in one small file: a snapshot for the gate, or a store to rebuild tables from."""

import gzip
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._common import InputError, reading
from benchmark._results import Record, Score, Snapshot, Step, read_records
from benchmark.leaderboard._boards import Board, make_boards
from benchmark.leaderboard._compare import CHECKED_BY_CONCEPT
from benchmark.leaderboard._rows import Row
from benchmark.leaderboard._selection import ColumnName, Selection

STORE_SUFFIX = ".gz"
_VALUE_DIGITS, _RESAMPLE_DIGITS, _CONCEPT_DIGITS = 6, 4, 3


def _as_json(records: Iterable[Record], **fields: Any) -> str:
    """A line per record, so that a diff shows which changed."""
    lines = (record.model_dump_json(exclude_defaults=True, **fields) for record in records)
    version = Snapshot(records=[]).format_version
    return f'{{"format_version": {version}, "records": [\n' + ",\n".join(lines) + "\n]}\n"


def _rounded(values: Iterable[float | None], digits: int) -> list[float | None]:
    return [None if each is None or np.isnan(each) else round(each, digits) for each in values]


def snapshot_json(records: Sequence[Record]) -> str:
    """What `compare` reads of the records, small enough to commit."""

    def reduced(step: Step) -> Step:
        scores = {}
        for name, score in step.metrics.items():
            by_concept = score.per_concept if name in CHECKED_BY_CONCEPT else None
            by_concept = by_concept and _rounded(by_concept, _CONCEPT_DIGITS)
            if score.value is not None:
                scores[name] = Score(
                    value=round(score.value, _VALUE_DIGITS), per_concept=by_concept
                )
        seconds = step.fit_seconds and round(step.fit_seconds, 2)
        return Step(budget=step.budget, fit_seconds=seconds, metrics=scores)

    def kept(record: Record) -> Record:
        steps = [reduced(step) for step in record.steps]
        scored = {name for step in steps for name in step.metrics}
        info = {name: each for name, each in record.metric_info.items() if name in scored}
        return record.model_copy(update={"steps": steps, "metric_info": info})

    of_one_run = ("config", "config_hash", "notes", "environment", "finished")
    measured = ("load_seconds", "peak_memory_mb", "peak_gpu_memory_mb")
    return _as_json(map(kept, records), exclude={*of_one_run, *measured})


def _pooled_step(row: Row, record: Record, step: Step, metrics: Collection[str]) -> Step:
    """Tables need only the resamples' mean over the seeds, so the first seed carries that."""
    scores = {}
    for name, score in step.metrics.items():
        if metrics and name not in metrics:
            continue
        sample, resampled = row.sample(name, step.budget), None
        if sample.test_noise is not None and record.seed == min(sample.values):
            resampled = _rounded(sample.test_noise.tolist(), _RESAMPLE_DIGITS)
        scores[name] = score.model_copy(update={"per_concept": None, "resampled": resampled})
    curves = {name: curve for name, curve in step.curves.items() if name != "importance"}
    update = {"metrics": scores, "curves": curves, "positives_seen": None, "details": {}}
    return step.model_copy(update=update)


def store_bytes(boards: Iterable[Board], selection: Selection) -> bytes:
    """Aggregates only, gzipped: nothing of single images or concepts."""
    metrics = {ColumnName.parse(text).name for text in selection.columns}
    records = (
        record.model_copy(
            update={"steps": [_pooled_step(row, record, step, metrics) for step in record.steps]}
        )
        for board in boards
        for row in board.measured
        for record in row.records
    )
    return gzip.compress(_as_json(records).encode(), mtime=0)


def _read_store(path: Path) -> list[Record]:
    with reading(path, "write it again with `report --store`"):
        store = Snapshot.model_validate_json(gzip.decompress(path.read_bytes()))
    if store.format_version > Snapshot(records=[]).format_version:
        raise InputError(
            f"{path}: has format {store.format_version}, from a later release; upgrade"
        )
    return store.records


def read_results(sources: Iterable[Path]) -> list[Record]:
    """From runs, snapshots and stores. Of a cell that several hold, the last sound one counts."""
    records: dict[tuple[str, int], Record] = {}
    for source in sources:
        is_store = source.suffix == STORE_SUFFIX and source.is_file()
        for record in _read_store(source) if is_store else read_records([source]):
            if record.error is None or (record.setup_hash, record.seed) not in records:
                records[record.setup_hash, record.seed] = record
    return list(records.values())


def read_boards(sources: Sequence[Path]) -> list[Board]:
    records = read_results(sources)
    if not records:
        raise InputError(f"{sources[0]}: holds no records; give the --out folder of a run")
    return make_boards(records)
