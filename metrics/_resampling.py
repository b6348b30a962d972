"""The tables' metrics on many resamples of the test images at once.

A resample is a column of (images, resamples) weights: how often each image was drawn.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from benchmark._common import Array
from benchmark.metrics._calibration import BINS, bin_edges
from benchmark.metrics._columns import defined_mean
from benchmark.metrics._evaluation import Evaluation

RESAMPLES = 200


def resample_weights(groups: Array, resamples: int = RESAMPLES) -> Array:
    """Whole groups are drawn, the same for every method, which pairs the comparisons."""
    names, group_of = np.unique(groups, return_inverse=True)
    draws = np.random.RandomState(0).randint(len(names), size=(resamples, len(names)))
    counts = np.stack([np.bincount(draw, minlength=len(names)) for draw in draws], axis=1)
    return np.asarray(counts[group_of], dtype=np.float32)


def _totals(weights: Array, slots: Array, amounts: Array, count: int) -> Array:
    """(count, resamples): the weighted sum of `amounts` over the images in each slot."""
    images = np.arange(len(slots))
    table = csr_array((amounts.astype(np.float32), (slots, images)), (count, len(slots)))
    return np.asarray(table @ weights)


def _task_f1(labels: Array, predicted: Array, classes: int, weights: Array) -> Array:
    ones = np.ones(len(labels))
    hits = _totals(weights, labels, labels == predicted, classes)
    support, claimed = (_totals(weights, each, ones, classes) for each in (labels, predicted))
    return np.asarray((2 * hits / np.maximum(support + claimed, 1)).sum(0) / (support > 0).sum(0))


def _of_activation(test: Evaluation, column: int, weights: Array) -> Iterator[tuple[str, Array]]:
    yes, no = test.truth[:, column] == 1, test.truth[:, column] == 0
    known = yes | no
    outcome = 2 * yes + (test.decisions[:, column] == 1)
    true_no, false_yes, false_no, true_yes = _totals(weights, outcome, known, 4)
    errors, positives, negatives = false_yes + false_no, true_yes + false_no, true_no + false_yes
    f1 = true_yes / (2 * true_yes + errors) + true_no / (2 * true_no + errors)
    yield "f1_concept", np.where(positives * negatives > 0, f1, np.nan)

    # Only the order against the positives' scores matters: below, at or between them.
    scores = test.scores[:, column]
    marks = np.unique(scores[yes])
    slots = marks.searchsorted(scores, "left") + marks.searchsorted(scores, "right")
    hits, misses = (_totals(weights, slots, rows, 2 * len(marks) + 1) for rows in (yes, no))
    wins = (hits * (misses.cumsum(axis=0) - misses / 2)).sum(axis=0)
    yield "roc_auc_concept", wins / (positives * negatives)

    if test.probabilities is None:
        return
    probabilities, count = test.probabilities[:, column], positives + negatives
    gap = (yes - probabilities) * known
    # C_k only rises at a positive, so its extremes lie just before or after one, or at the end.
    marks = np.unique(probabilities[yes])
    slots = marks.searchsorted(probabilities, "left") + marks.searchsorted(probabilities, "right")
    path = _totals(weights, slots, gap, 2 * len(marks) + 1).cumsum(axis=0)
    high, low = path.max(axis=0, initial=0) / count, path.min(axis=0, initial=0) / count
    yield "ecce_r", high - low
    yield "ecce_mad", np.maximum(high, -low)
    slots = bin_edges(BINS).searchsorted(probabilities)
    gaps, sizes = (_totals(weights, slots, amounts, BINS) for amounts in (gap, known))
    yield "ece1", np.abs(gaps).sum(axis=0) / count
    yield "ece2", (gaps**2 / np.maximum(sizes, 1)).sum(axis=0) / count


def resampled_metrics(test: Evaluation, weights: Array) -> dict[str, Array]:
    """For each metric that can be resampled, its (resamples,) values."""
    columns: dict[str, list[Array]] = {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for column in range(test.truth.shape[1]):
            for name, values in _of_activation(test, column, weights):
                columns.setdefault(name, []).append(values)
    results = {
        name: np.array([defined_mean(resample) for resample in np.transpose(values)])
        for name, values in columns.items()
    }
    if test.task_probabilities is not None:
        predicted, classes = test.task_probabilities.argmax(1), test.task_probabilities.shape[1]
        results["f1_task"] = _task_f1(test.labels, predicted, classes, weights)
    return results
