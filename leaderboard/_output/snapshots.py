"""Records in one small file: a snapshot for the gate, or a store to rebuild tables from."""

import gzip
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._common import InputError
from benchmark._results import FORMAT_VERSION, Record, Score, Step, read_records
from benchmark.leaderboard._boards.boards import Board, make_boards
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._boards.selection import ColumnName, Selection

_VALUE_DIGITS, _RESAMPLE_DIGITS, _CONCEPT_DIGITS = 6, 4, 3
_CALIBRATION = ("reliability", "cumulative")


def as_json(records: Iterable[Record], **fields: Any) -> str:
    """A line per record, so that a diff shows which changed."""
    lines = (record.model_dump_json(exclude_defaults=True, **fields) for record in records)
    return f'{{"format_version": {FORMAT_VERSION}, "records": [\n' + ",\n".join(lines) + "\n]}\n"


def _rounded(values: Iterable[float | None], digits: int) -> list[float | None]:
    return [None if each is None or np.isnan(each) else round(each, digits) for each in values]


def snapshot_json(records: Sequence[Record]) -> str:
    """What `compare` reads of the records, small enough to commit."""

    def reduced(record: Record, step: Step) -> Step:
        scores = {}
        for name, score in step.metrics.items():
            is_gated = record.metric_info[name].gated_by_concept and step is record.steps[-1]
            by_concept = score.per_concept if is_gated else None
            by_concept = by_concept and _rounded(by_concept, _CONCEPT_DIGITS)
            if score.value is not None:
                scores[name] = Score(
                    value=round(score.value, _VALUE_DIGITS), per_concept=by_concept
                )
        seconds = step.fit_seconds and round(step.fit_seconds, 2)
        return Step(budget=step.budget, fit_seconds=seconds, metrics=scores)

    def kept(record: Record) -> Record:
        steps = [reduced(record, step) for step in record.steps]
        scored = {name for step in steps for name in step.metrics}
        info = {
            name: each
            if each.source_hash
            else each.model_copy(update={"description": "", "tables": ()})
            for name, each in record.metric_info.items()
            if name in scored
        }
        return record.model_copy(update={"steps": steps, "metric_info": info})

    of_one_run = (
        "config",
        "sources",
        "description",
        "citation",
        "notes",
        "environment",
        "finished",
    )
    measured = ("load_seconds", "peak_memory_mb", "peak_gpu_memory_mb")
    return as_json(
        (kept(r) for r in records if not r.is_outdated), exclude={*of_one_run, *measured}
    )


def pooled_step(row: Row, record: Record, step: Step, metrics: Collection[str]) -> Step:
    """Tables need only the resamples' mean over the seeds, so the first seed carries that."""
    scores = {}
    for name, score in step.metrics.items():
        if metrics and name not in metrics:
            continue
        sample = row.sample(name, step.budget)
        resampled = None
        if sample.test_noise is not None and record.seed == min(sample.values):
            resampled = _rounded(sample.test_noise.tolist(), _RESAMPLE_DIGITS)
        scores[name] = score.model_copy(update={"per_concept": None, "resampled": resampled})
    left_out = ("importance", "confusion", *(() if step is record.steps[-1] else _CALIBRATION))
    curves = {name: curve for name, curve in step.curves.items() if name not in left_out}
    update = {"metrics": scores, "curves": curves, "positives_seen": None, "details": {}}
    return step.model_copy(update=update)


def store_bytes(boards: Iterable[Board], selection: Selection) -> bytes:
    """Aggregates only, gzipped: nothing of single images or concepts."""
    metrics = {ColumnName.parse(text).name for text in selection.columns}
    metrics |= {"task_gain"} if metrics else set()  # It decides a row's mark.
    records = (
        record.model_copy(
            update={"steps": [pooled_step(row, record, step, metrics) for step in record.steps]}
        )
        for board in boards
        for row in board.measured
        for record in row.records
    )
    return gzip.compress(as_json(records).encode(), mtime=0)


def read_boards(sources: Sequence[Path], due: Collection[str] = ()) -> list[Board]:
    """The cells that a run has yet to finish, by their keys in `due`, have not failed yet."""
    records = [each for each in read_records(sources) if not (each.error and each.key in due)]
    if not records:
        raise InputError(f"{sources[0]}: holds no records; give the --out folder of a run")
    return make_boards(records)
