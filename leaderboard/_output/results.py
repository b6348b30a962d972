"""Records as flat rows: results.csv and the other CSV files of a report."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark._common import spreadsheet
from benchmark._results import Record, Step, prediction_rows
from benchmark.leaderboard._boards.boards import Board, Budget, declared_metrics, make_boards
from benchmark.leaderboard._boards.rows import BUDGET_AREA, INTERVENTION_CURVE, WORST_GROUP, Row

if TYPE_CHECKING:
    import pandas as pd

_IDENTITY = ("dataset", "method", "backbone", "seed", "budget")
_COSTS = ("fit_seconds", "predict_seconds", "labels", "images_opened", "cost")
_CONTEXT = (
    *("variant", "supervision", "annotation_noise", "label_noise"),
    *("solver", "self_reported", "error"),
)
_SETUP = ("config", "models", "selected_on", "bypasses_concepts", "table", "row", "published")


def _cells(boards: Sequence[Board]) -> list[tuple[Record, list[Any]]]:
    """Every record, with its `_SETUP` columns."""

    def setup(board: Board, row: Row) -> list[Any]:
        declared = row.first.selected_on, row.first.bypasses_concepts
        names = board.title, str(row.name)
        return [row.name.settings, row.name.models, *declared, *names, row.first.is_published]

    def order(cell: tuple[Record, list[Any]]) -> tuple[Any, ...]:
        record, columns = cell
        return record.title, record.method, record.backbone, columns, record.seed

    cells = [
        (record, setup(board, row))
        for board in boards
        for row in board.measured
        for record in row.records
    ]
    return sorted(cells, key=order)


def _identity(record: Record, budget: int | None) -> list[Any]:
    return [record.dataset.name, record.method, record.backbone, record.seed, budget]


def _metric_columns(boards: Sequence[Board]) -> list[str]:
    return [name for name in declared_metrics(boards) if name != BUDGET_AREA]


def _rows(boards: Sequence[Board]) -> Iterator[list[Any]]:
    metrics = _metric_columns(boards)
    yield [*_IDENTITY, *metrics, *_COSTS, *_CONTEXT, *_SETUP]
    for record, setup in _cells(boards):
        for step in record.steps or [Step(budget=0)]:
            yield [
                *_identity(record, step.budget if record.steps else None),
                *map(step.value, metrics),
                *(getattr(step, cost) for cost in _COSTS),
                record.dataset.variant,
                record.supervision,
                record.protocol.annotation_noise,
                record.protocol.label_noise,
                step.details.get("solver"),
                record.self_reported,
                record.error,
                *setup,
            ]


def results_csv(boards: Sequence[Board]) -> str:
    return spreadsheet(_rows(boards))


def results_frame(records: Sequence[Record]) -> "pd.DataFrame":
    import pandas as pd

    boards = make_boards(records)
    header, *rows = _rows(boards)
    numbers = [*_metric_columns(boards), "cost"]
    return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(numbers, float))


def concepts_csv(boards: Sequence[Board]) -> str:
    """Every metric that has a value per activation, at each cell's last budget."""
    ends = [(record, record.steps[-1], setup) for record, setup in _cells(boards) if record.steps]
    scores = (item for _, step, _ in ends for item in step.metrics.items())
    metrics = list(dict.fromkeys(name for name, score in scores if score.per_concept))
    header = [*_IDENTITY, "variant", "concept", "positives_seen", *metrics, *_SETUP]
    rows: list[list[Any]] = [header]
    for record, step, setup in ends:
        columns = [step.positives_seen]
        columns += [step.metrics[m].per_concept if m in step.metrics else None for m in metrics]  # type: ignore[misc]
        identity = [*_identity(record, step.budget), record.dataset.variant]
        for index, name in enumerate(record.dataset.activations):
            values = [column[index] if column else None for column in columns]
            rows.append([*identity, name, *values, *setup])
    return spreadsheet(rows)


def interventions_csv(boards: Sequence[Board]) -> str:
    """Every point of every stored curve of task F1 against the share of concepts corrected."""
    header = [*_IDENTITY, "variant", "policy", "share_corrected", "f1_task", "version", *_SETUP]
    header.append("worst_group_accuracy")
    rows: list[list[Any]] = [header]
    for record, setup in _cells(boards):
        for step in record.steps:
            identity = [*_identity(record, step.budget), record.dataset.variant]
            for name, curve in step.curves.items():
                policy = name.removeprefix(INTERVENTION_CURVE)
                if name.startswith(INTERVENTION_CURVE) and policy != WORST_GROUP:
                    version = (
                        record.metric_info[name].version if name in record.metric_info else None
                    )
                    of_group = step.curves.get(INTERVENTION_CURVE + WORST_GROUP)
                    worst = of_group[1] if of_group and policy == "random" else []
                    rows += [
                        [*identity, policy, share, f1, version, *setup, accuracy]
                        for share, f1, accuracy in zip_longest(*curve, worst)
                    ]
    return spreadsheet(rows)


def confusion_csv(boards: Sequence[Board]) -> str:
    """Each cell's images by true and predicted class, at its last budget."""
    rows: list[list[Any]] = [[*_IDENTITY, "variant", "true", "predicted", "images", *_SETUP]]
    for record, setup in _cells(boards):
        for step in record.steps[-1:]:
            identity = [*_identity(record, step.budget), record.dataset.variant]
            names = dict(enumerate(record.dataset.classes))
            for *pair, count in zip(*step.curves.get("confusion", ()), strict=True):
                classes = (names.get(int(each), int(each)) for each in pair)
                rows.append([*identity, *classes, int(count), *setup])
    return spreadsheet(rows)


def predictions_csv(boards: Sequence[Board], runs: Sequence[Path], wanted: Budget | None) -> str:
    """A line per cell and image, at the tables' budget."""
    cells = [
        (
            {
                "table": board.title,
                "row": str(row.name),
                "seed": record.seed,
                "budget": step.budget,
            },
            record,
            step.budget,
        )
        for board in boards
        for row in board.measured
        for record, step in row.steps(board.find_budget(wanted))
    ]
    lines = list(prediction_rows(runs, cells))
    header = list(dict.fromkeys(name for line in lines for name in line))
    return spreadsheet([header, *([line.get(name) for name in header] for line in lines)])


def differences_csv(boards: Sequence[Board], wanted: Budget | None) -> str:
    """The pairs of rows, on every metric that has a direction, at the tables' budget."""
    pair = ("table", "budget", "metric", "row", "other_row", "both_ranked", "seeds")
    rows: list[list[Any]] = [[*pair, "difference", "low", "high", "p", "adjusted_p", "verdict"]]
    for board in boards:
        budget = board.find_budget(wanted)
        for metric, info in board.metrics.items():
            if info.higher_is_better is None:
                continue
            column = board.column(metric, budget)
            ranked = set(column.ranking)
            names = {row: str(row.name) for row in column.tested}
            for first, second in column.pairs():
                found = column.difference(first, second)
                assert found is not None
                interval = found.mean - found.margin, found.mean + found.margin
                numbers = found.mean, *interval, found.p_value, found.adjusted_p_value
                rows.append([board.title, budget, metric, names[first], names[second]])
                rows[-1] += [{first, second} <= ranked, found.seeds]
                rows[-1] += [None if math.isnan(each) else round(each, 7) for each in numbers]
                rows[-1].append(found.verdict)
    return spreadsheet(rows)
