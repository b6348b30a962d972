"""Choosing among a sweep's settings on the validation split, before any of them meets the test."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from benchmark._common import InputError, suggestion
from benchmark._results import Scorer
from benchmark._runner.execution.tasks import Cell
from benchmark.datasets import UNKNOWN
from benchmark.metrics import Metric

TUNING_FOLDER = "tuning"


def selection_metric(name: str | None, scorer: Scorer) -> Metric | None:
    if name is None:
        return None
    ranked = {k: each for k, each in scorer.metrics.items() if each.higher_is_better is not None}
    if name not in ranked:
        raise InputError(f"--select {name}: no metric with a direction; {suggestion(name, ranked)}")
    return ranked[name]


@dataclass(frozen=True, eq=False)
class Candidate:
    trials: list[Cell]
    """A cell for each seed, scored on the validation split."""
    cells: list[Cell]
    """What runs if it is chosen."""

    def quality(self, metric: Metric) -> float:
        """The mean over seeds at the last budget, higher for better. NaN unless all have it."""
        records = [trial.store.fitted(trial.record) for trial in self.trials]
        values = [record.steps[-1].value(metric.name) if record else None for record in records]
        mean = fmean(math.nan if value is None else value for value in values)
        return mean if metric.higher_is_better else -mean


@dataclass(frozen=True, eq=False)
class SweepChoice:
    metric: Metric
    swept: tuple[str, ...]
    candidates: list[Candidate]

    @property
    def trials(self) -> list[Cell]:
        return [trial for candidate in self.candidates for trial in candidate.trials]

    def _note(self, chosen: Candidate, among: int) -> str:
        record = chosen.cells[0].record
        tuning = chosen.trials[0].context.data.get()
        settings = ", ".join(f"{key}={record.config[key]}" for key in self.swept)
        labels = int((tuning.concepts[tuning.rows("test")] != UNKNOWN).sum())
        price = (
            "task labels, which are free"
            if {*self.metric.needs} - {"positive_class"} == {"task_probabilities"}
            else "task labels and subgroups, which no other row is given"
            if {*self.metric.needs} == {"task_probabilities", "subgroups"}
            else f"{labels:,} concept labels, which its budget does not count"
        )
        return (
            f"{record.method}, {record.backbone}: {settings} was the best of {among} settings by "
            f"{self.metric.name} on the validation split's {price}."
        )

    def choose(self) -> list[Cell]:
        """The best candidate's cells, once the trials have run. The first wins a tie."""
        qualities = {each: each.quality(self.metric) for each in self.candidates}
        scored = [each for each, quality in qualities.items() if not math.isnan(quality)]
        if not scored:
            first = self.trials[0]
            raise InputError(
                f"{first.record.method} on {first.record.dataset.name}: no setting has a "
                f"validation {self.metric.name} to be chosen by; see {first.context.out}"
            )
        best = max(scored, key=qualities.__getitem__)
        notes = [*best.cells[0].record.notes, self._note(best, len(scored))]
        return [
            replace(cell, record=cell.record.model_copy(update={"notes": notes}))
            for cell in best.cells
        ]
