"""A row: one method in one setup on one dataset, over its seeds."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from benchmark._common import Array
from benchmark._results import MetricInfo, Record, Step
from benchmark.leaderboard._boards.naming import RowName
from benchmark.leaderboard._boards.statistics import Sample, pooled_noise
from benchmark.methods import Role
from benchmark.metrics import curve_area

BUDGET_AREA = "f1_concept_area"
_RANKED = (Role.METHOD, Role.CONTROL, Role.CLASS_ONLY)
INTERVENTION_CURVE = "intervention_"
"""What a policy's name follows, in `Step.curves` and as a metric."""
WORST_GROUP = "worst_group"
"""What follows it for the worst group's accuracy, under the random policy."""
BYPASS_MARK = "§"
LEAK_MARK = "‡"
_NO_MODELS = "none"
_RELIABILITY_BINS, _FEWEST_IN_A_BIN = 10, 20

Spending = Literal["budget", "labels", "images", "cost"]
SPENDING: tuple[Spending, ...] = ("budget", "labels", "images", "cost")
SPENDING_TITLES = {
    "budget": "Budget (fully annotated images)",
    "labels": "Concept labels",
    "images": "Images opened",
    "cost": "Cost (answers)",
}


def spent(step: Step, unit: Spending) -> float | None:
    amounts = step.budget, step.labels, step.images_opened, step.cost
    return amounts[SPENDING.index(unit)]


def newest_metrics(records: Iterable[Record]) -> dict[str, MetricInfo]:
    """Each metric in its highest version, as the last record to have finished defines it."""
    newest: dict[str, MetricInfo] = {}
    for record in sorted(records, key=lambda record: record.finished):
        for name, info in record.metric_info.items():
            newest[name] = max(info, newest.get(name, info), key=lambda each: each.version)
    return newest


@dataclass(frozen=True, eq=False)
class Curve:
    x: Array
    """(points,)"""
    by_seed: Array
    """(seeds, points)"""

    @property
    def mean(self) -> Array:
        return np.asarray(self.by_seed.mean(axis=0))


@dataclass(frozen=True, eq=False)
class Row:
    records: list[Record]
    name: RowName
    _steps: dict[int, list[tuple[Record, Step]]] = field(default_factory=dict, init=False)
    _samples: dict[tuple[str, int], Sample] = field(default_factory=dict, init=False)

    @property
    def first(self) -> Record:
        return self.records[0]

    @cached_property
    def done(self) -> list[Record]:
        return [record for record in self.records if record.steps and not record.error]

    @property
    def family(self) -> str:
        """The method, whatever its settings and acquisition rule."""
        return self.first.family or self.first.method.partition("/")[0]

    @property
    def model(self) -> tuple[str, str, str]:
        """Equal for rows that differ in their acquisition rule alone."""
        return self.family, self.name.settings, self.name.models

    @property
    def role(self) -> Role:
        return self.first.role

    @cached_property
    def marks(self) -> str:
        """What follows its name in tables and figures."""
        bypasses = self.first.bypasses_concepts and self.first.predicts_concepts
        gain = self.sample("task_gain", max(self.budgets, default=0))
        leaks = gain.test_noise is not None and gain.mean > gain.margin
        marks = BYPASS_MARK * bypasses + LEAK_MARK * leaks
        return f" {marks}" if marks else ""

    @property
    def marked_name(self) -> str:
        return self.name.method + self.marks

    @property
    def has_models(self) -> bool:
        return self.name.models != _NO_MODELS and self.role != Role.PERSON

    def is_true_by_definition(self, metric: str) -> bool:
        """The true concepts score perfectly as concepts, which would only stretch an axis."""
        info = self.first.metric_info.get(metric)
        return self.role == Role.CEILING and not (info and info.is_of_task)

    @property
    def is_control(self) -> bool:
        return self.role != Role.METHOD

    @property
    def is_budgeted(self) -> bool:
        return self.first.supervision == "budget"

    @property
    def is_active(self) -> bool:
        """Whether its images were chosen by any rule but the random one."""
        return self.first.acquisition not in ("", "random")

    @cached_property
    def budgets(self) -> list[int]:
        return sorted({step.budget for record in self.done for step in record.steps})

    def own_budget(self, budget: int) -> int:
        """The budget that stands for this row in a table at `budget`: the nearest from below."""
        return self.budgets[max(bisect(self.budgets, budget) - 1, 0)] if self.budgets else 0

    @cached_property
    def _budgets_of_all_seeds(self) -> set[int]:
        of_seeds = ({step.budget for step in record.steps} for record in self.done)
        return set(self.budgets).intersection(*of_seeds)

    def is_off_budget(self, budget: int) -> bool:
        return self.is_budgeted and bool(self.done) and budget not in self._budgets_of_all_seeds

    def is_ranked(self, budget: int) -> bool:
        """A budget is an allowance, so a row that needs no concept labels fits every one."""
        record = self.first
        if self.role not in _RANKED or record.is_outdated or not self.done:
            return False
        if record.supervision == "full":
            # It has clean labels even where the budgeted rows do not.
            noisy = record.protocol.annotation_noise or record.protocol.annotator != "first"
            return budget in self.budgets and not noisy and not record.self_reported
        return not self.is_off_budget(budget)

    def steps(self, budget: int) -> list[tuple[Record, Step]]:
        """Each seed's nearest from below. A rule that underspends leaves seeds at other budgets."""

        def nearest(record: Record) -> Step:
            within = [step for step in record.steps if step.budget <= budget]
            return within[-1] if within else record.steps[0]

        if budget not in self._steps:
            self._steps[budget] = [(record, nearest(record)) for record in self.done]
        return self._steps[budget]

    def mean_of(self, of_step: Callable[[Step], Any], budget: int) -> Any:
        """The mean over the seeds that have a number or an array, or None."""
        values = [of_step(step) for _, step in self.steps(budget)]
        values = [value for value in values if value is not None]
        return np.mean(np.array(values, dtype=float), axis=0) if values else None

    def spent(self, unit: Spending, budget: int) -> float:
        amounts = [spent(step, unit) for _, step in self.steps(budget)]
        known = [amount for amount in amounts if amount is not None]
        return sum(known) / len(known) if known else math.nan

    def definition(self, metric: str) -> tuple[int, str] | None:
        """The newest of the metric's that any of its seeds was scored with."""
        info = self._metrics.get(metric)
        return info.definition if info else None

    @cached_property
    def _metrics(self) -> dict[str, MetricInfo]:
        return newest_metrics(self.done)

    @cached_property
    def _redefined_metrics(self) -> set[str]:
        """Those on whose definition its seeds disagree."""
        infos = (item for record in self.done for item in record.metric_info.items())
        return {name for name, info in infos if info.definition != self.definition(name)}

    def _scored_alike(self, metric: str, budget: int) -> list[tuple[Record, Step]]:
        if metric not in self._redefined_metrics:
            return self.steps(budget)
        return [
            (record, step)
            for record, step in self.steps(budget)
            if metric not in record.metric_info
            or record.metric_info[metric].definition == self.definition(metric)
        ]

    def sample(self, metric: str, budget: int) -> Sample:
        key = metric, self.own_budget(budget)
        if key not in self._samples:
            self._samples[key] = self._sample(*key)
        return self._samples[key]

    def _sample(self, metric: str, budget: int) -> Sample:
        if metric == BUDGET_AREA:
            return self._budget_area(budget)
        values, resampled = {}, []
        for record, step in self._scored_alike(metric, budget):
            score = step.metrics.get(metric)
            if score is not None and score.value is not None:
                values[record.seed] = score.value
                resampled += [score.resampled] if score.resampled else []
        return Sample(values, pooled_noise(resampled))

    def _budget_area(self, budget: int) -> Sample:
        areas = {}
        for record in self.done:
            steps = [step for step in record.steps if step.budget <= self.own_budget(budget)]
            heights = np.array([step.value("f1_concept") for step in steps], dtype=float)
            areas[record.seed] = curve_area([step.budget for step in steps], heights)
        return Sample({seed: area for seed, area in areas.items() if not math.isnan(area)})

    def budget_curve(self, metric: str, unit: Spending) -> Curve | None:
        """The metric against what was spent, on the budgets at which all its seeds have it."""
        by_budget = {budget: self.sample(metric, budget).values for budget in self.budgets}
        seeds = max(map(len, by_budget.values()), default=0)
        points = [
            (self.spent(unit, budget), list(values.values()))
            for budget, values in by_budget.items()
            if values and len(values) == seeds and not math.isnan(self.spent(unit, budget))
        ]
        if not points:
            return None
        x, values = zip(*points, strict=True)
        return Curve(np.array(x), np.transpose(values))

    def intervention_curve(self, policy: str, budget: int) -> Curve | None:
        return self.curve(INTERVENTION_CURVE + policy, budget)

    def curve(self, name: str, budget: int) -> Curve | None:
        """One whose points are at the same places for every seed."""
        steps = self._scored_alike(name, budget)
        curves = np.array([step.curves[name] for _, step in steps if name in step.curves])
        return Curve(curves[0, 0], curves[:, 1]) if len(curves) else None

    def calibration_curve(self, name: str, budget: int) -> Curve | None:
        """The "reliability" or the "cumulative" curve, with all seeds pooled."""
        curves = [step.curves[name] for _, step in self.steps(budget) if name in step.curves]
        if not curves:
            return None
        if name == "cumulative":
            shares, path = np.mean(curves, axis=0)
            return Curve(shares, path[None])
        expected, observed, count = np.concatenate(curves, axis=1)
        bins = np.ceil(expected * _RELIABILITY_BINS).clip(1, _RELIABILITY_BINS).astype(int)
        expected, observed, count = (
            np.bincount(bins, count * each) for each in (expected, observed, 1)
        )
        full = count >= min(_FEWEST_IN_A_BIN, count.max())
        return Curve(expected[full] / count[full], (observed[full] / count[full])[None])

    def seconds(self, phase: str) -> float:
        """A cell's mean time in "load", "fit", "predict" or "score", over all its steps."""

        def total(record: Record) -> float:
            parts = [record] if phase == "load" else record.steps
            return sum(getattr(part, f"{phase}_seconds") or 0 for part in parts)

        return float(np.mean([total(record) for record in self.done])) if self.done else math.nan
