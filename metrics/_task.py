"""The task's own scores: accuracy, ROC-AUC, sensitivity, calibration and abstention."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import Array
from ._calibration import brier_score, ece1
from ._classification import concept_roc_auc
from ._columns import columns_of, defined_mean
from ._evaluation import Evaluation
from ._metric import Metric
from ._resampling import Resamples, auc_influence, calibration_errors

COVERAGES = np.arange(1, 21) / 20


def confusion(test: Evaluation) -> Array:
    """(3, cells): the true class, the predicted one and the count, for each pair that occurs."""
    pairs, counts = np.unique([test.labels, test.predicted_classes], axis=1, return_counts=True)
    return np.vstack([pairs, counts])


def _is_right(test: Evaluation) -> Array:
    return np.asarray(test.predicted_classes == test.labels, dtype=float)


def _chances(test: Evaluation) -> Array:
    assert test.task_probabilities is not None
    return test.task_probabilities


def _confidence(test: Evaluation) -> Array:
    """(images,) the probability of the predicted class."""
    return np.asarray(_chances(test)[np.arange(len(test.labels)), test.predicted_classes])


def _one_hot(test: Evaluation) -> Array:
    return np.eye(_chances(test).shape[1], dtype=np.float32)[test.labels]


def _recalls(test: Evaluation) -> Array:
    """(images, classes): whether an image is right, in its class's column, and NaN elsewhere."""
    return np.where(_one_hot(test) == 1, _is_right(test)[:, None], np.nan)


def _positive_hits(test: Evaluation, among_positives: bool) -> Array:
    is_positive = test.labels == test.positive_class
    is_right = (test.predicted_classes == test.positive_class) == is_positive
    return np.where(is_positive == among_positives, is_right, np.nan)


def accuracy_by_coverage(test: Evaluation, weights: Array | None = None) -> Array:
    """(coverages, resamples): the accuracy on the most confident share of the images.

    Among equally confident images, each counts in part.
    """
    weights = np.ones((len(test.labels), 1)) if weights is None else weights
    order = np.argsort(-_confidence(test), kind="stable")
    ends = np.flatnonzero(np.diff(_confidence(test)[order], append=-1))
    kept, right = (
        np.pad(np.cumsum(each[order], axis=0, dtype=float)[ends], ((1, 0), (0, 0)))
        for each in (weights, weights * _is_right(test)[:, None])
    )
    wanted = np.outer(COVERAGES, kept[-1])
    hits = [np.interp(*columns) for columns in zip(wanted.T, kept.T, right.T, strict=True)]
    return np.asarray(np.transpose(hits) / wanted)


def _resampled_auc(resamples: Resamples) -> Array:
    """To first order in the weights."""
    test = resamples.test
    one_class = np.zeros(len(test.labels), dtype=np.intp)
    parts = [
        auc_influence(truth == 1, truth == 0, scores, one_class)
        for truth, scores in zip(
            columns_of(_one_hot(test)), columns_of(_chances(test)), strict=True
        )
        if 0 < truth.sum() < len(truth)
    ]
    values, slopes = zip(*parts, strict=True)
    return np.asarray(np.mean(values) + np.mean(slopes, axis=0) @ resamples.weights)


def has_probabilities(test: Evaluation) -> bool:
    """False for predictions that only name a class, as those from `score` do."""
    return bool(((_chances(test) > 0) & (_chances(test) < 1)).any())


def _graded(compute: Callable[[Evaluation], Any]) -> dict[str, Any]:
    return {
        "compute": lambda test: float(compute(test)) if has_probabilities(test) else math.nan,
        "why_undefined": lambda test: (
            "the test images are of one class"
            if has_probabilities(test)
            else "the method gives classes, and no probabilities"
        ),
    }


def _share(hits: Callable[[Evaluation], Array]) -> dict[str, Any]:
    """For the mean over the columns of `hits`, in which NaN does not count."""

    def compute(test: Evaluation) -> float:
        table = hits(test).reshape(len(test.labels), -1)
        counts = (~np.isnan(table)).sum(axis=0)
        return defined_mean(np.nansum(table, axis=0)[counts > 0] / counts[counts > 0])

    return {
        "compute": compute,
        "resample": lambda resamples: resamples.mean(hits(resamples.test)),
        "counts_images": True,
    }


def _task(name: str, title: str, description: str, **rest: Any) -> Metric:
    usual: dict[str, Any] = {
        "higher_is_better": True,
        "needs": ("task_probabilities",),
        "tables": ("task",),
    }
    return Metric(name=name, title=title, description=description, **usual | rest)


_OF_POSITIVES = {
    "needs": ("task_probabilities", "positive_class"),
    "tables": ("leaderboard", "task"),
    "is_optional": True,
    "why_undefined": lambda test: "the test images are all positive, or all negative",
}
# fmt: off
TASK = (
    _task("accuracy_task", "Acc(Y)", "The share of images that get their class.",
          **_share(_is_right)),
    _task("balanced_accuracy_task", "Balanced acc(Y)", "The mean of each class's accuracy.",
          **_share(_recalls)),
    _task("roc_auc_task", "AUC(Y)", "ROC-AUC of each class against the rest, averaged.",
          **_graded(lambda test: concept_roc_auc(_one_hot(test), _chances(test))),
          resample=_resampled_auc, tables=("leaderboard", "task")),
    _task("sensitivity", "Sensitivity", "The share of the positive class that is found.",
          **_share(lambda test: _positive_hits(test, among_positives=True)), **_OF_POSITIVES),
    _task("specificity", "Specificity", "The share of the other images that are not called so.",
          **_share(lambda test: _positive_hits(test, among_positives=False)), **_OF_POSITIVES),
    _task("brier_task", "Brier(Y)", "Squared error of the class probabilities, summed over them.",
          **_graded(lambda test: brier_score(_one_hot(test), _chances(test))
                    * _one_hot(test).shape[1]),
          resample=lambda r: r.mean(np.square(_one_hot(r.test) - _chances(r.test)).sum(1)),
          higher_is_better=False),
    _task("ece_task", "ECE(Y)", "The mean gap between the label's probability and its accuracy.",
          **_graded(lambda test: ece1(_is_right(test), _confidence(test))), higher_is_better=False,
          resample=lambda r: calibration_errors(_is_right(r.test), _confidence(r.test),
                                                r.weights)[0]),
    _task("selective_accuracy", "Selective acc(Y)",
          "Mean accuracy as the model abstains on 0 to 95% of the images, the least sure first.",
          **_graded(lambda test: accuracy_by_coverage(test).mean()),
          resample=lambda r: accuracy_by_coverage(r.test, r.weights).mean(axis=0)),
)
# fmt: on
