"""From a cell's stored predictions to the metrics in its record. Nothing is trained here."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from benchmark._common import Array, one_line
from benchmark._plugins import Entry, PluginError, source_hash
from benchmark._results.predictions import Arrays, evaluation, of_step
from benchmark._results.records import MetricInfo, Record, Score, Step
from benchmark.metrics import (
    BUILT_IN,
    METRICS_VERSION,
    Evaluation,
    Metric,
    bin_totals,
    cumulative_gaps,
    defined_mean,
    disentanglement,
    resample_weights,
    resampled_metrics,
)

_LAST_STEP_ONLY = "computed at the last budget only; see --costly-metrics"


def _numbers(values: Array) -> list[float | None]:
    return [round(value, 6) if math.isfinite(value) else None for value in values.tolist()]


def _score(metric: Metric, test: Evaluation, keep_per_concept: bool) -> Score:
    if not len(test.labels):
        return Score(value=None, reason="the dataset has no test split")
    for need in metric.needs:
        if getattr(test, need) is None:
            return Score(value=None, reason=f"the method gives no {need.replace('_', ' ')}")
    values = np.asarray(metric.compute(test), dtype=np.float64)
    if values.shape not in ((), test.owners.shape):
        raise ValueError(f"it gave shape {values.shape}, not a number or one per activation")
    mean = defined_mean(values.ravel())
    return Score(
        value=mean if math.isfinite(mean) else None,
        reason=None
        if math.isfinite(mean)
        else "undefined: the test labels are constant or unknown",
        left_out=int(np.isnan(values).sum()) if values.ndim else 0,
        per_concept=_numbers(values) if values.ndim and keep_per_concept else None,
    )


def _ceiling(test: Evaluation) -> float | None:
    value = disentanglement(test.truth, np.nan_to_num(test.truth, nan=0.5), depth=test.dci_depth)
    return value if math.isfinite(value) else None


def _curves(test: Evaluation, costly: bool) -> dict[str, list[list[float]]]:
    """What the figures draw. Calibration curves pool all activations."""
    curves: dict[str, Sequence[Array] | Array] = {}
    known = ~np.isnan(test.truth)
    if test.probabilities is not None and known.any():
        pooled = test.truth[known] == 1, test.probabilities[known]
        rows, hits, expected = bin_totals(*pooled, bins=10)
        curves["reliability"] = [expected / rows, hits / rows, rows]
        ends, gaps = cumulative_gaps(*pooled)
        shares = np.linspace(0, 1, 101)
        path = np.interp(shares, np.append(0, ends / ends[-1]), np.append(0, gaps))
        curves["cumulative"] = [shares, path]
    if costly:
        curves["importance"] = test._dci.importances.round(2)
        curves |= {f"intervention_{order}": curve for order, curve in test._interventions.items()}
    return {name: np.round(curve, 5).tolist() for name, curve in curves.items()}


@dataclass(frozen=True)
class Scorer:
    plugins: tuple[Entry, ...] = ()
    costly: str = "last"

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        metrics = {metric.name: metric for metric in BUILT_IN}
        for entry in self.plugins:
            if entry.name in metrics or not isinstance(entry.load(), Metric):
                raise PluginError(f"{entry.source}: {entry.name!r} must be a Metric of a new name")
            metrics[entry.name] = replace(entry.load(), name=entry.name)
        return metrics

    @cached_property
    def info(self) -> dict[str, MetricInfo]:
        hashes = {entry.name: source_hash(entry) for entry in self.plugins}
        return {
            name: MetricInfo(
                title=metric.title or name,
                higher_is_better=metric.higher_is_better,
                version=metric.version,
                source_hash=hashes.get(name, ""),
            )
            for name, metric in self.metrics.items()
        }

    def _costly_at(self, record: Record, step: Step) -> bool:
        return self.costly == "every" or (self.costly == "last" and step is record.steps[-1])

    def _due(self, record: Record, step: Step) -> list[Metric]:
        def is_current(metric: Metric) -> bool:
            stored = step.metrics.get(metric.name)
            return (
                stored is not None
                and record.metric_info.get(metric.name) == self.info[metric.name]
                and not (stored.reason == _LAST_STEP_ONLY and self._costly_at(record, step))
            )

        return [metric for metric in self.metrics.values() if not is_current(metric)]

    def is_complete(self, record: Record) -> bool:
        return not any(self._due(record, step) for step in record.steps)

    def complete(self, record: Record, truth: Arrays, predictions: Arrays) -> Record:
        """The record with the metrics that it lacks. Those that it has are kept."""
        steps = [self._step(record, step, truth, predictions) for step in record.steps]
        info = record.metric_info | self.info
        return record.model_copy(
            update={"steps": steps, "metric_info": info, "metrics_version": METRICS_VERSION}
        )

    def _step(self, record: Record, step: Step, truth: Arrays, predictions: Arrays) -> Step:
        started, last = time.perf_counter(), step is record.steps[-1]
        test = evaluation(truth, of_step(predictions, step.budget), record.dataset.dci_depth)
        costly, scores, curves = self._costly_at(record, step), {}, step.curves
        ceiling = step.dci_ceiling
        for metric in self._due(record, step):
            try:
                skipped = Score(value=None, reason=_LAST_STEP_ONLY)
                scores[metric.name] = (
                    _score(metric, test, last) if costly or not metric.costly else skipped
                )
            except Exception as error:
                if not self.info[metric.name].source_hash:
                    raise
                reason = f"the plugin failed: {type(error).__name__}: {one_line(error)}"
                scores[metric.name] = Score(value=None, reason=reason)
        if last and len(test.labels) and "disentanglement" in scores:
            curves, ceiling = _curves(test, costly), _ceiling(test) if costly else None
        if last and len(test.labels) and "f1_concept" in scores:
            for name, values in resampled_metrics(test, resample_weights(truth["groups"])).items():
                scores[name] = scores[name].model_copy(update={"resampled": _numbers(values)})
        seconds = step.score_seconds + time.perf_counter() - started
        update = {"metrics": step.metrics | scores, "curves": curves, "dci_ceiling": ceiling}
        return step.model_copy(update=update | {"score_seconds": seconds})
