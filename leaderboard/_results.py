"""Records as flat rows: results.csv and concepts.csv."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from benchmark._common import spreadsheet
from benchmark._results import Record, Step
from benchmark.metrics import BUILT_IN

if TYPE_CHECKING:
    import pandas as pd

_IDENTITY = ("dataset", "method", "backbone", "seed", "budget")
_COSTS = ("fit_seconds", "predict_seconds", "labels", "images_opened")
_CONTEXT = ("variant", "supervision", "annotation_noise", "solver", "self_reported", "error")


def metric_names(records: Sequence[Record]) -> list[str]:
    built_in = [metric.name for metric in BUILT_IN]
    return list(dict.fromkeys([*built_in, *(name for r in records for name in r.metric_info)]))


def _identity(record: Record, budget: int | None) -> list[Any]:
    return [record.dataset.name, record.method, record.backbone, record.seed, budget]


def _rows(records: Sequence[Record]) -> Iterator[list[Any]]:
    metrics = metric_names(records)
    yield [*_IDENTITY, *metrics, *_COSTS, *_CONTEXT]
    for record in sorted(records, key=lambda r: (r.title, r.method, r.backbone, r.seed)):
        for step in record.steps or [Step(budget=0)]:
            yield [
                *_identity(record, step.budget if record.steps else None),
                *(step.value(metric) for metric in metrics),
                *(getattr(step, cost) for cost in _COSTS),
                record.dataset.variant,
                record.supervision,
                record.protocol.annotation_noise,
                step.details.get("solver"),
                record.self_reported,
                record.error,
            ]


def results_csv(records: Sequence[Record]) -> str:
    return spreadsheet(_rows(records))


def results_frame(records: Sequence[Record]) -> "pd.DataFrame":
    import pandas as pd

    header, *rows = _rows(records)
    return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(metric_names(records), float))


def concepts_csv(records: Sequence[Record]) -> str:
    """Every metric that has a value per activation, at each cell's last budget."""
    ends = [(record, record.steps[-1]) for record in records if record.steps]
    scores = (item for _, step in ends for item in step.metrics.items())
    metrics = list(dict.fromkeys(name for name, score in scores if score.per_concept))
    rows: list[list[Any]] = [[*_IDENTITY, "variant", "concept", "positives_seen", *metrics]]
    for record, step in ends:
        columns = [
            step.positives_seen,
            *(m in step.metrics and step.metrics[m].per_concept for m in metrics),
        ]
        rows += [
            [
                *_identity(record, step.budget),
                record.dataset.variant,
                name,
                *(c[index] if c else None for c in columns),
            ]
            for index, name in enumerate(record.dataset.activations)
        ]
    return spreadsheet(rows)
