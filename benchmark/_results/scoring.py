"""From a cell's stored predictions to the metrics in its record. Nothing is trained here."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from benchmark._common import Array, one_line
from benchmark._plugins import Entry, PluginError, code_hash, files_hash
from benchmark._protocol import InterventionPlan
from benchmark._results.predictions import Arrays, evaluation, of_step
from benchmark._results.records import MetricInfo, Record, Score, Step
from benchmark.metrics import (
    BUILT_IN,
    COVERAGES,
    METRICS_VERSION,
    Evaluation,
    Metric,
    Resamples,
    accuracy_by_coverage,
    bin_totals,
    confusion,
    cumulative_gaps,
    defined_mean,
    has_probabilities,
    resample_weights,
)

_FROM_THE_FIT = {"head", "sparse_head_predictions", "random_scores", "intervention_shares"}
_LACKS = {
    "subgroups": "the dataset has no subgroups",
    "shifted": "no concept is shifted; see --shift",
    "positive_class": "no class is named as the positive one; see --positive",
    "places": "the dataset has no masks or parts",
    "is_exception": "the run's release did not keep the classes' usual values",
    "heat_peaks": "the method gives no heat maps",
}
_LAST_STEP_ONLY = "computed at the last budget only; see --costly-metrics"


def _numbers(values: Array) -> list[float | None]:
    return [round(value, 6) if math.isfinite(value) else None for value in values.tolist()]


def _why_null(metric: Metric, test: Evaluation, record: Record, step: Step, arrays: Arrays) -> str:
    if not len(test.labels):
        return "the dataset has no test split"
    is_of_task = {*metric.needs} - {"subgroups", "positive_class"} == {"task_probabilities"}
    if not record.predicts_concepts and not is_of_task:
        return "the method predicts no concepts"
    for need in metric.needs:
        if getattr(test, need) is not None:
            continue
        if need in _LACKS:
            return _LACKS[need]
        if need in _FROM_THE_FIT and not record.self_reported and not step.policies:
            return "the run did not examine the fitted method for it; run again"
        if need == "intervention_shares" and step.policies:
            return str(arrays["why_no_interventions"])
        if need == "head" and test.sparse_head_predictions is not None:
            return "each fold has a head of its own"
        if need in ("head", "sparse_head_predictions"):
            return "the method has no linear head on its concept scores"
        return f"the method gives no {need.replace('_', ' ')}"
    return ""


def _score(metric: Metric, resamples: Resamples) -> Score:
    test = resamples.test
    values = np.asarray(metric.compute(test), dtype=np.float64)
    if values.shape not in ((), test.owners.shape):
        raise ValueError(f"it gave shape {values.shape}, not a number or one per activation")
    mean = defined_mean(values.ravel())
    resampled = metric.resampled(resamples) if math.isfinite(mean) else None
    is_listed = resamples.is_last_budget or "by_concept" in metric.tables
    return Score(
        value=mean if math.isfinite(mean) else None,
        reason=None if math.isfinite(mean) else metric.why_undefined(test),
        left_out=int(np.isnan(values).sum()) if values.ndim else 0,
        per_concept=_numbers(values) if values.ndim and is_listed else None,
        resampled=None if resampled is None else _numbers(np.asarray(resampled, dtype=float)),
    )


def _ceiling(test: Evaluation) -> float | None:
    ceiling = test._reference.disentanglement
    return ceiling if math.isfinite(ceiling) else None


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
        if test.subgroups is not None and (test.subgroups >= 0).any() and test.intervened:
            curves["intervention_worst_group"] = test._worst_group_curve
    return {name: np.round(curve, 5).tolist() for name, curve in curves.items()}


def _task_curves(test: Evaluation) -> dict[str, list[list[float]]]:
    curves = {"confusion": confusion(test).tolist()}
    if has_probabilities(test):
        curves["coverage"] = np.round([COVERAGES, accuracy_by_coverage(test)[:, 0]], 5).tolist()
    return curves


@dataclass(frozen=True)
class Scorer:
    plugins: tuple[Entry, ...] = ()
    costly: str = "last"
    interventions: InterventionPlan = field(default_factory=InterventionPlan)
    has_built_ins: bool = True

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        metrics = {metric.name: metric for metric in BUILT_IN if self.has_built_ins}
        for entry in self.plugins:
            if entry.name in metrics or not isinstance(entry.load(), Metric):
                raise PluginError(f"{entry.source}: {entry.name!r} must be a Metric of a new name")
            metrics[entry.name] = replace(entry.load(), name=entry.name)
        return metrics

    @cached_property
    def info(self) -> dict[str, MetricInfo]:
        hashes = {entry.name: code_hash(entry) for entry in self.plugins}
        return {n: MetricInfo.of(each, hashes.get(n, "")) for n, each in self.metrics.items()}

    @cached_property
    def undeclared(self) -> set[str]:
        """The plugins whose stored values nothing vouches for."""
        return {entry.name for entry in self.plugins if files_hash(entry) is None}

    def _costly_at(self, record: Record, step: Step) -> bool:
        return self.costly == "every" or (self.costly == "last" and step is record.steps[-1])

    def _is_current(self, record: Record, step: Step, name: str) -> bool:
        info, stored = record.metric_info.get(name), step.metrics.get(name)
        if info is None or stored is None:
            return False
        is_lacking = stored.reason == _LAST_STEP_ONLY and self._costly_at(record, step)
        return self._is_kept(name, info) or (
            info.definition == self.info[name].definition and not is_lacking
        )

    def _is_kept(self, name: str, stored: MetricInfo) -> bool:
        """A built-in keeps an earlier definition: the predictions may lack what the new needs."""
        is_built_in = name in self.info and not (stored.source_hash or self.info[name].source_hash)
        return is_built_in and stored.version < self.info[name].version

    def needs_fit(self, record: Record) -> bool:
        """Whether a metric is wanted that only the fitted method can give."""
        plan = self.interventions
        other_error = "erring" in plan.policies and record.intervention_error != plan.error_rate
        examined = [step for step in record.steps if self._costly_at(record, step)]
        return any(other_error or set(plan.policies) - set(step.policies) for step in examined)

    def is_complete(self, record: Record) -> bool:
        return all(self._is_current(record, s, name) for s in record.steps for name in self.metrics)

    def complete(self, record: Record, truth: Arrays, predictions: Arrays) -> Record:
        """The record with the metrics that it lacks. Those that it has are kept."""
        weights = resample_weights(truth["groups"])
        steps = [self._step(record, step, truth, predictions, weights) for step in record.steps]
        kept = {
            name: info for name, info in record.metric_info.items() if self._is_kept(name, info)
        }
        info = record.metric_info | self.info | kept
        return record.model_copy(
            update={"steps": steps, "metric_info": info, "metrics_version": METRICS_VERSION}
        )

    def _step(
        self, record: Record, step: Step, truth: Arrays, predictions: Arrays, weights: Array
    ) -> Step:
        started = time.perf_counter()
        arrays = of_step(predictions, step.budget)
        test = evaluation(truth, arrays, record.dataset.dci_depth)
        resamples = Resamples(test, weights, is_last_budget=step is record.steps[-1])
        costly = self._costly_at(record, step)
        scores = {}
        for name, metric in self.metrics.items():
            if self._is_current(record, step, name) and name not in self.undeclared:
                continue
            wanted = costly or not metric.costly or step.value(name) is not None
            try:
                why = _why_null(metric, test, record, step, arrays) if wanted else _LAST_STEP_ONLY
                scores[name] = Score(value=None, reason=why) if why else _score(metric, resamples)
            except Exception as error:
                if not self.info[name].source_hash:
                    raise
                reason = f"the plugin failed: {type(error).__name__}: {one_line(error)}"
                scores[name] = Score(value=None, reason=reason)
        update: dict[str, Any] = {"metrics": step.metrics | scores}
        step_has_task = len(test.labels) and test.task_probabilities is not None
        has_curves = len(test.labels) and record.predicts_concepts
        if has_curves and "disentanglement" in scores:
            update["curves"] = step.curves | _curves(test, costly)
            update["dci_ceiling"] = _ceiling(test) if costly else None
        if step is record.steps[-1] and "accuracy_task" in scores and step_has_task:
            update["curves"] = update.get("curves", step.curves) | _task_curves(test)
        update["score_seconds"] = step.score_seconds + time.perf_counter() - started
        return step.model_copy(update=update)
