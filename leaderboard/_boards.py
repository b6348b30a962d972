"""Records grouped for comparison: a board per dataset, a row per setup, a value over seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from benchmark._common import Array
from benchmark._results import MetricInfo, Record, Step
from benchmark.leaderboard._naming import RowName, name_rows
from benchmark.metrics import bootstrap_interval, curve_area

BUDGET_AREA = "f1_concept_area"
_SUPERVISION_ORDER = ("full", "budget", "none")
_Key = TypeVar("_Key", bound=Hashable)


def grouped(records: Iterable[Record], key: Callable[[Record], _Key]) -> dict[_Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


@dataclass(frozen=True)
class Sample:
    """One metric of one row: a value per seed, and per seed its values on the resamples."""

    values: dict[int, float]
    resampled: dict[int, Array]

    @property
    def mean(self) -> float:
        return float(np.mean(list(self.values.values()))) if self.values else math.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        whole = self.values and self.resampled.keys() == self.values.keys()
        resampled = list(self.resampled.values()) if whole else None
        return bootstrap_interval(list(self.values.values()), resampled)

    def is_tied_with(self, other: "Sample") -> bool:
        """Whether the paired differences have an interval, and it holds 0."""
        seeds = sorted(self.values.keys() & other.values.keys())
        both = [seed for seed in seeds if seed in self.resampled and seed in other.resampled]
        low, high = Sample(
            {seed: self.values[seed] - other.values[seed] for seed in seeds},
            {seed: self.resampled[seed] - other.resampled[seed] for seed in both},
        ).interval
        return low <= 0 <= high


@dataclass(frozen=True, eq=False)
class Row:
    records: list[Record]
    name: RowName

    @property
    def first(self) -> Record:
        return self.records[0]

    @cached_property
    def done(self) -> list[Record]:
        return [record for record in self.records if record.steps]

    @property
    def method(self) -> str:
        return self.name.method

    @property
    def backbone(self) -> str:
        return self.name.models

    @property
    def is_ranked(self) -> bool:
        return self.first.supervision != "full" and self.first.method != "prior"

    @property
    def budgets(self) -> list[int]:
        return [step.budget for step in self.done[0].steps] if self.done else []

    def last(self, of_step: Callable[[Step], Any]) -> Any:
        """The mean over seeds of something at the last budget, or None."""
        values = [of_step(record.steps[-1]) for record in self.done]
        values = [value for value in values if value is not None]
        return np.mean(np.array(values, dtype=float), axis=0) if values else None

    def sample(self, metric: str, step: int = -1) -> Sample:
        values, resampled = {}, {}
        for record in self.done:
            score = record.steps[step].metrics.get(metric)
            if metric == BUDGET_AREA:
                curve = np.array([each.value("f1_concept") for each in record.steps], dtype=float)
                if not math.isnan(area := curve_area(self.budgets, curve)):
                    values[record.seed] = area
            elif score is not None and score.value is not None:
                values[record.seed] = score.value
                if score.resampled:
                    resampled[record.seed] = np.array(score.resampled, dtype=float)
        return Sample(values, resampled)

    def seconds(self, phase: str) -> float:
        """A cell's mean time in "load", "fit", "predict" or "score", over all its steps."""
        totals = [
            sum(
                getattr(part, f"{phase}_seconds") or 0
                for part in ([r] if phase == "load" else r.steps)
            )
            for r in self.done
        ]
        return float(np.mean(totals)) if totals else math.nan


@dataclass(frozen=True, eq=False)
class Board:
    """Rows on the very same data and split. Nothing is ranked across boards."""

    title: str
    rows: list[Row]

    @property
    def first(self) -> Record:
        return self.rows[0].first

    @cached_property
    def metrics(self) -> dict[str, MetricInfo]:
        stored = {k: v for row in self.rows for r in row.done for k, v in r.metric_info.items()}
        return stored | {BUDGET_AREA: MetricInfo(title="F1(C) area", higher_is_better=True)}

    @property
    def notes(self) -> list[str]:
        sizes = self.first.dataset.sizes
        notes = ["{train:,} training, {val:,} validation and {test:,} test images.".format(**sizes)]
        if self.first.dataset.name in ("shapes-mini", "shapes-shortcut"):
            notes.append("The pictures are this project's own renderings, not DeepMind's.")
        records = [record for row in self.rows for record in row.records]
        notes += dict.fromkeys(note for record in records for note in record.notes)
        ends = [record.steps[-1].metrics.get("f1_concept") for record in records if record.steps]
        if left_out := max((score.left_out for score in ends if score), default=0):
            notes.append(
                f"{left_out} of {len(self.first.dataset.activations)} activations are constant or "
                "unknown in the test split, and left out of F1, AUC and AP."
            )
        ceilings = (record.steps[-1].dci_ceiling for record in records if record.steps)
        if (ceiling := next(filter(None, ceilings), None)) is not None:
            depth = self.first.dataset.dci_depth
            notes.append(f"The true concepts have DIS {ceiling:.3f} at depth {depth}: its ceiling.")
        return notes


def _order(row: Row) -> tuple[Any, ...]:
    quality = np.nan_to_num(row.sample("f1_concept").mean)
    record = row.first
    return (
        record.method == "prior",
        _SUPERVISION_ORDER.index(record.supervision),
        -quality,
        row.method,
    )


def _rows(records: list[Record]) -> list[Row]:
    setups = grouped(sorted(records, key=lambda r: r.seed), lambda r: r.setup_hash)
    groups = list(setups.values())
    names = name_rows([max(group, key=lambda record: len(record.steps)) for group in groups])
    rows = map(Row, groups, names)
    return sorted(rows, key=_order)


def make_boards(records: Sequence[Record]) -> list[Board]:
    def key(record: Record) -> tuple[str, str, str, int]:
        dataset = record.dataset
        return record.title, dataset.data_hash, dataset.split_hash, dataset.dci_depth

    groups = grouped(records, key)
    counts = Counter(title for title, *_ in groups)
    return [
        Board(title if counts[title] == 1 else f"{title} [{data[:4]}{split[:4]}]", _rows(group))
        for (title, data, split, _), group in sorted(groups.items())
    ]
