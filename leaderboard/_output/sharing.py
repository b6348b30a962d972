"""Rows without anything of single images or of the machine: a file that is safe to post.

Every field is copied by name, so that one which is added to `Record` later stays private.
"""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

from benchmark._common import InputError
from benchmark._results import BUILT_IN_METRICS, DatasetInfo, MetricInfo, Record, Score, Step
from benchmark.leaderboard._boards.boards import Board, make_boards
from benchmark.leaderboard._boards.rows import INTERVENTION_CURVE, Row
from benchmark.leaderboard._output.snapshots import as_json, pooled_step
from benchmark.metrics import NO_WITHIN_CLASS_VARIATION

_OF_RECORD = (
    *("method", "seed", "supervision", "self_reported", "setup_hash", "row_hash", "role"),
    *("family", "acquisition", "choices", "selected_on", "bypasses_concepts"),
    *("predicts_concepts", "protocol", "intervention_error", "precision", "metrics_version"),
    *("description", "citation"),
)
_OF_DATASET = (
    *("name", "variant", "data_hash", "labels_hash", "split_hash", "scoring_hash", "sizes"),
    *("dci_depth", "second_annotator", "credit", "note"),
)
_OF_STEP = ("budget", "labels", "images_opened", "cost", "policies", "dci_ceiling")
_OF_MODEL = ("revision", "precision", "whole_picture", "size", "images")
_OF_CURVES = (INTERVENTION_CURVE, "coverage")
_WITHHELD = "withheld"
_DIGITS = 6


def _copied(source: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _model_name(name: str, record: Record) -> str:
    """A hub's `owner/model` whole, and of a path only its last part."""
    path = PureWindowsPath(name)  # It takes both kinds of slash.
    is_path = name in record.local_models or path.anchor or len(path.parts) > 2
    return path.name if is_path else name


def _settings(settings: dict[str, Any], record: Record) -> dict[str, Any]:
    """Free text or a list may be a path, an id or labels."""
    return {
        key: value if key in record.choices or isinstance(value, int | float | None) else _WITHHELD
        for key, value in settings.items()
    }


def _step(row: Row, record: Record, step: Step) -> Step:
    pooled = pooled_step(row, record, step, ())
    scores = {
        name: Score(
            value=None if score.value is None else round(score.value, _DIGITS),
            # A plugin's reason may quote anything.
            reason=score.reason if score.reason == NO_WITHIN_CLASS_VARIATION else None,
            left_out=score.left_out,
            resampled=score.resampled,
        )
        for name, score in pooled.metrics.items()
    }
    # A calibration curve follows the sorted predictions, so a small test split shows through it.
    curves = {k: curve for k, curve in pooled.curves.items() if k.startswith(_OF_CURVES)}
    seconds = step.fit_seconds and round(step.fit_seconds, 2)
    return Step(**_copied(step, _OF_STEP), fit_seconds=seconds, metrics=scores, curves=curves)


def _metric_info(name: str, info: MetricInfo) -> MetricInfo:
    is_built_in = name in BUILT_IN_METRICS and not info.source_hash
    return info if is_built_in else info.model_copy(update={"description": ""})


def _record(row: Row, record: Record) -> Record:
    models = {
        role: {"name": _model_name(model["name"], record)}
        | {k: model[k] for k in _OF_MODEL if k in model}
        for role, model in record.models.items()
    }
    # Concepts' names may be a project's secret, and the tables need only their number.
    activations = [""] * len(record.dataset.activations)
    return Record(
        **_copied(record, _OF_RECORD),
        dataset=DatasetInfo(**_copied(record.dataset, _OF_DATASET), activations=activations),
        backbone=_model_name(record.backbone, record),
        models=models,
        config=_settings(record.config, record),
        changed=_settings(record.changed, record),
        metric_info={name: _metric_info(name, info) for name, info in record.metric_info.items()},
        steps=[_step(row, record, step) for step in record.steps],
        environment={k: v for k, v in record.environment.items() if k not in ("cpu", "device")},
    )


def _contents(records: Sequence[Record]) -> Iterator[str]:
    for board in make_boards(records):
        yield f"{board.title}: {'; '.join(str(row.name) for row in board.measured)}"


def is_shareable(boards: Sequence[Board]) -> bool:
    """Whether `shared_file` would take nothing from them."""
    rows = [row for board in boards for row in board.measured]
    return all(_record(row, record) == record for row in rows for record in row.records)


def shared_file(boards: Sequence[Board], *, compressed: bool) -> tuple[bytes, list[str]]:
    """The file, and a line for each dataset with the names that it gives away."""
    rows = [row for board in boards for row in board.measured if not row.first.is_outdated]
    records = [_record(row, record) for row in rows for record in row.done]
    if not records:
        raise InputError("no cell has finished, so there is nothing to share")
    content = as_json(records).encode()
    return gzip.compress(content, mtime=0) if compressed else content, list(_contents(records))
