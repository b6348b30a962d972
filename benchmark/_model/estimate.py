"""How well a model does its task, from predictions for cases that each fit has not seen."""

import math
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from benchmark._common import Array, InputError
from benchmark._model.cases import Cases
from benchmark._model.project import Project
from benchmark.datasets import own_folds, stratified_folds
from benchmark.metrics import (
    BUILT_IN,
    Evaluation,
    Resamples,
    bootstrap_interval,
    concept_roc_auc,
    per_concept,
    resample_weights,
)

_SCORES = (
    *("sensitivity", "specificity", "roc_auc_task", "accuracy_task"),
    *("balanced_accuracy_task", "f1_task", "ece_task"),
)
_FOLDS = 5
_TINY = 1e-12
_ROUNDING = 1e-9
_JUST_ABOVE = 1 + 1e-5
"""So that rounding does not turn away the case that sets the threshold."""
Interval = tuple[float, float, float]
"""A value, and its 95% bounds."""


class TaskEstimate(BaseModel):
    folds: int
    scores: dict[str, Interval]
    """By their titles."""
    confusion: list[list[int]]
    """[true class][predicted class]."""
    recalls: list[Interval | None]
    concept_aucs: list[float | None]
    """For each activation."""


class NoEstimateError(InputError):
    """There are too few cases or labels to hold any out."""


@dataclass(frozen=True, eq=False)
class OutOfFold:
    folds: Array
    groups: Array
    test: Evaluation

    @classmethod
    def predict(cls, project: Project, cases: Cases, count: int | None) -> "OutOfFold":
        """In the dataset's own folds, or else in `count` drawn ones. None is five."""
        dataset, rows = cases.dataset, np.flatnonzero(cases.is_case)
        labels, groups = dataset.labels[rows], cases.groups[rows]
        if dataset.folds is not None:
            folds = own_folds(dataset, rows, count)
        else:
            folds = stratified_folds(groups.tolist(), labels, count or _FOLDS)
        scores = np.empty((len(rows), dataset.schema.width), dtype=np.float32)
        task = np.empty((len(rows), len(dataset.classes)), dtype=np.float32)
        for held in (folds == fold for fold in np.unique(folds)):
            is_held = np.isin(np.arange(len(dataset)), rows[held])
            if len(np.unique(labels[~held])) < 2 or not (fit := cases.fit(is_held)):
                raise NoEstimateError(
                    "without one of the folds, no concept label or one class is left"
                )
            prediction = project.predict(fit.method, fit.held_out)
            scores[held], task[held] = prediction.concept_scores, prediction.task_probabilities
        test = Evaluation(
            labels=labels,
            truth=dataset.schema.activations(dataset.concepts[rows]),
            scores=scores,
            decisions=scores > 0,
            task_probabilities=task,
            positive_class=dataset.classes.index(dataset.positive) if dataset.positive else None,
            owners=dataset.schema.owners,
        )
        return cls(folds, groups, test)

    def weights_for(self, sensitivity: float, weights: Array, among: Array | None = None) -> Array:
        """Class weights under which that share of new positives is expected to be found.

        Of n held-out positives, the ⌊(n + 1)(1 − sensitivity)⌋-th least likely sets the threshold.
        """
        test, positive = self.test, self.test.positive_class
        assert test.task_probabilities is not None
        is_positive = (test.labels == positive) & (True if among is None else among)
        weighted = np.maximum(test.task_probabilities[is_positive] * weights, _TINY)
        odds = weighted[:, positive] / np.delete(weighted, positive or 0, axis=1).max(axis=1)
        rank = math.floor((len(odds) + 1) * (1 - sensitivity) + _ROUNDING)
        if among is None and rank < 1:
            needed = math.ceil(sensitivity / (1 - sensitivity) - _ROUNDING)
            raise InputError(
                f"--sensitivity {sensitivity:g}: it takes {needed} positive cases to set that, and "
                f"there are {len(odds)}; ask for less"
            )
        factor = _JUST_ABOVE / np.sort(odds)[max(rank, 1) - 1] if len(odds) else 1
        return np.where(np.arange(len(weights)) == positive, weights * factor, weights)

    def estimate(self, weights: Array, sensitivity: float | None) -> TaskEstimate:
        """Each fold's threshold is set on the others, or the sensitivity would be a given."""
        by_case = np.tile(weights, (len(self.folds), 1))
        for held in (self.folds == fold for fold in np.unique(self.folds)) if sensitivity else ():
            by_case[held] = self.weights_for(sensitivity or 0, weights, ~held)
        test = replace(self.test, class_weights=by_case)
        resamples = Resamples(test, resample_weights(self.groups))
        classes = len(weights)
        confusion = np.zeros((classes, classes), dtype=int)
        np.add.at(confusion, (test.labels, test.predicted_classes), 1)

        def share(hits: Array, among: Array) -> Interval | None:
            if not among.any():
                return None
            with np.errstate(invalid="ignore"):
                resampled = resamples.mean(np.where(among, hits, np.nan))
            return _share_interval(int(hits[among].sum()), int(among.sum()), resampled)

        is_right = test.predicted_classes == test.labels
        is_positive = test.labels == test.positive_class
        is_called = test.predicted_classes == test.positive_class
        shares = {
            "accuracy_task": share(is_right, np.ones_like(is_right)),
            "sensitivity": share(is_called, is_positive),
            "specificity": share(~is_called, ~is_positive & is_positive.any()),
        }
        declared = {metric.name: metric for metric in BUILT_IN}
        scores: dict[str, Interval] = {}
        for name in _SCORES:
            found = shares.get(name)
            if name not in shares and math.isfinite(value := float(declared[name].compute(test))):
                resampled = np.asarray(declared[name].resampled(resamples))
                found = value, *bootstrap_interval([value], resampled[None])
            scores |= {declared[name].title: found} if found else {}
        aucs = per_concept(concept_roc_auc, test.truth, test.scores).tolist()
        return TaskEstimate(
            folds=len(np.unique(self.folds)),
            scores=scores,
            confusion=confusion.tolist(),
            recalls=[share(is_right, test.labels == label) for label in range(classes)],
            concept_aucs=[None if math.isnan(auc) else auc for auc in aucs],
        )


def _share_interval(hits: int, count: int, resampled: Array) -> Interval:
    """The wider of the bootstrap's, which sees groups, and Wilson's, which is sound at 0 and 1."""
    from scipy.stats import binomtest

    wilson = binomtest(hits, count).proportion_ci(method="wilson")
    low, high = bootstrap_interval([hits / count], resampled[None])
    return hits / count, min(low, wilson.low), max(high, wilson.high)
