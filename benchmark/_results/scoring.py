"""From a cell's stored predictions to the metrics in its record. Nothing is trained here."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from benchmark._common import Array, one_line
from benchmark._plugins import Entry, PluginError, code_hash
from benchmark._protocol import POLICIES, InterventionPlan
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
    resample_weights,
    resampled_metrics,
)

_FROM_THE_FIT = {"head", "sparse_head_predictions", "random_scores", "intervention_shares"}
_RESAMPLED_WITH = {"f1_concept", "f1_most_probable", "within_class_auc_p"}
"""The metrics whose scoring brings the resamples; a record of release 1 has only the first."""
_LAST_STEP_ONLY = "computed at the last budget only; see --costly-metrics"


def _numbers(values: Array) -> list[float | None]:
    return [round(value, 6) if math.isfinite(value) else None for value in values.tolist()]


def _why_null(metric: Metric, test: Evaluation, record: Record, step: Step, arrays: Arrays) -> str:
    if not len(test.labels):
        return "the dataset has no test split"
    if not record.predicts_concepts and metric.needs != ("task_probabilities",):
        return "the method predicts no concepts"
    policy = metric.name.removeprefix("intervention_")
    if step.policies and policy in POLICIES and policy not in step.policies:
        return f"not asked for; add --interventions {policy}"
    for need in metric.needs:
        if getattr(test, need) is not None:
            continue
        if need in _FROM_THE_FIT and not record.self_reported and not step.policies:
            return "the run did not examine the fitted method for it; run again"
        if need == "intervention_shares" and step.policies:
            return str(arrays["why_no_interventions"])
        if need in ("head", "sparse_head_predictions"):
            return "the method has no linear head on its concept scores"
        return f"the method gives no {need.replace('_', ' ')}"
    if policy in POLICIES and policy not in test.intervened:
        return "the method gives no probabilities"
    return ""


def _score(metric: Metric, test: Evaluation, keep_per_concept: bool) -> Score:
    values = np.asarray(metric.compute(test), dtype=np.float64)
    if values.shape not in ((), test.owners.shape):
        raise ValueError(f"it gave shape {values.shape}, not a number or one per activation")
    mean = defined_mean(values.ravel())
    return Score(
        value=mean if math.isfinite(mean) else None,
        reason=None if math.isfinite(mean) else metric.why_undefined(test),
        left_out=int(np.isnan(values).sum()) if values.ndim else 0,
        per_concept=_numbers(values) if values.ndim and keep_per_concept else None,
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
    return {name: np.round(curve, 5).tolist() for name, curve in curves.items()}


@dataclass(frozen=True)
class Scorer:
    plugins: tuple[Entry, ...] = ()
    costly: str = "last"
    interventions: InterventionPlan = field(default_factory=InterventionPlan)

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
        hashes = {entry.name: code_hash(entry) for entry in self.plugins}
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

        return [
            metric
            for metric in self.metrics.values()
            if not is_current(metric) and not self._is_frozen(record, metric)
        ]

    def _is_frozen(self, record: Record, metric: Metric) -> bool:
        """Format 1 kept no corrected predictions, so its intervention values stay as they are."""
        return record.format_version == 1 and "intervention_shares" in metric.needs

    def needs_fit(self, record: Record) -> bool:
        """Whether a metric is wanted that only the fitted method can give."""
        plan = self.interventions
        other_error = "erring" in plan.policies and record.intervention_error != plan.error_rate
        examined = [step for step in record.steps if self._costly_at(record, step)]
        return any(other_error or set(plan.policies) - set(step.policies) for step in examined)

    def is_complete(self, record: Record) -> bool:
        return not any(self._due(record, step) for step in record.steps)

    def complete(self, record: Record, truth: Arrays, predictions: Arrays) -> Record:
        """The record with the metrics that it lacks. Those that it has are kept."""
        weights = cache(lambda: resample_weights(truth["groups"]))
        steps = [self._step(record, step, truth, predictions, weights) for step in record.steps]
        frozen = {name for name, each in self.metrics.items() if self._is_frozen(record, each)}
        info = record.metric_info | {k: v for k, v in self.info.items() if k not in frozen}
        return record.model_copy(
            update={"steps": steps, "metric_info": info, "metrics_version": METRICS_VERSION}
        )

    def _step(
        self,
        record: Record,
        step: Step,
        truth: Arrays,
        predictions: Arrays,
        weights: Callable[[], Array],
    ) -> Step:
        started, last = time.perf_counter(), step is record.steps[-1]
        arrays = of_step(predictions, step.budget)
        test = evaluation(truth, arrays, record.dataset.dci_depth)
        costly, scores, curves = self._costly_at(record, step), {}, step.curves
        ceiling = step.dci_ceiling
        for metric in self._due(record, step):
            try:
                wanted = costly or not metric.costly
                why = _why_null(metric, test, record, step, arrays) if wanted else _LAST_STEP_ONLY
                scores[metric.name] = (
                    Score(value=None, reason=why) if why else _score(metric, test, last)
                )
            except Exception as error:
                if not self.info[metric.name].source_hash:
                    raise
                reason = f"the plugin failed: {type(error).__name__}: {one_line(error)}"
                scores[metric.name] = Score(value=None, reason=reason)
        if last and len(test.labels) and "disentanglement" in scores and record.predicts_concepts:
            curves, ceiling = curves | _curves(test, costly), _ceiling(test) if costly else None
        if len(test.labels) and scores.keys() & _RESAMPLED_WITH:
            for name, values in resampled_metrics(test, weights(), calibration=last).items():
                if name not in scores or scores[name].value is None:
                    continue
                scores[name] = scores[name].model_copy(update={"resampled": _numbers(values)})
        seconds = step.score_seconds + time.perf_counter() - started
        update = {"metrics": step.metrics | scores, "curves": curves, "dci_ceiling": ceiling}
        return step.model_copy(update=update | {"score_seconds": seconds})
