"""The tables' metrics on many resamples of the test images at once.

A resample is a column of (images, resamples) weights: how often each image was drawn.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array

from benchmark._common import Array
from benchmark.metrics._calibration import BINS, bin_edges
from benchmark.metrics._classification import (
    f1_from_counts,
    f1_over_values,
    pairs_within_classes,
    ranks_within_classes,
)
from benchmark.metrics._columns import defined_mean
from benchmark.metrics._evaluation import Evaluation

RESAMPLES = 200


def resample_weights(groups: Array, resamples: int = RESAMPLES) -> Array:
    """Whole groups are drawn, the same for every method, which pairs the comparisons."""
    names, group_of = np.unique(groups, return_inverse=True)
    random = np.random.RandomState(0)
    weights = np.empty((len(group_of), resamples), dtype=np.float32)
    for resample in weights.T:
        draws = random.randint(len(names), size=len(names))
        resample[:] = np.bincount(draws, minlength=len(names))[group_of]
    return weights


def _totals(weights: Array, slots: Array, amounts: Array, count: int) -> Array:
    """(count, resamples): the weighted sum of `amounts` over the images in each slot."""
    one_per_image = np.arange(len(slots) + 1)
    table = csc_array(
        (amounts.astype(np.float32), slots, one_per_image), (count, len(slots)), copy=True
    )
    table.eliminate_zeros()
    return np.asarray(table @ weights)


def _slots(values: Array, marks: Array) -> Array:
    """Each value's place among the sorted marks: 0 below the first, 1 at it, 2 past it, …"""
    return marks.searchsorted(values, "left") + marks.searchsorted(values, "right")


def _task_f1(labels: Array, predicted: Array, classes: int, weights: Array) -> Array:
    ones = np.ones(len(labels))
    hits = _totals(weights, labels, labels == predicted, classes)
    support, claimed = (_totals(weights, each, ones, classes) for each in (labels, predicted))
    by_class = f1_from_counts(hits, support + claimed - 2 * hits)
    return np.asarray(by_class.sum(axis=0) / (support > 0).sum(axis=0))


def _wins(yes: Array, no: Array, scores: Array, weights: Array) -> Array:
    """The (positive, negative) pairs in which the positive scores higher, ties counting half."""
    marks = np.unique(scores[yes])
    slots = _slots(scores, marks)
    hits = _totals(weights, slots // 2, yes, len(marks) + 1)[:-1]
    misses = _totals(weights, slots, no, 2 * len(marks) + 1)
    between, tied = misses[:-1:2], misses[1::2]
    return np.asarray((hits * ((between + tied).cumsum(axis=0) - tied / 2)).sum(0, np.float64))


def _within_class_auc(yes: Array, no: Array, scores: Array, labels: Array, weights: Array) -> Array:
    if not pairs_within_classes(yes, no, labels):
        return np.full(weights.shape[1], np.nan)
    positives, negatives = (
        _totals(weights, labels, rows, labels.max() + 1).astype(np.float64) for rows in (yes, no)
    )
    # Ranked class by class, a positive also beats every negative of an earlier class.
    across_classes = (positives * (negatives.cumsum(axis=0) - negatives)).sum(axis=0)
    wins = _wins(yes, no, ranks_within_classes(scores, labels), weights) - across_classes
    pairs = (positives * negatives).sum(axis=0)
    return np.where(pairs > 0, wins / pairs, np.nan)


def _calibration(
    yes: Array, known: Array, probabilities: Array, weights: Array
) -> Iterator[tuple[str, Array]]:
    gap = (yes - probabilities) * known
    bins = bin_edges(BINS).searchsorted(probabilities)
    gaps, sizes = (_totals(weights, bins, amounts, BINS) for amounts in (gap, known))
    count = sizes.sum(axis=0)
    yield "ece1", np.abs(gaps).sum(axis=0) / count
    yield "ece2", (gaps**2 / np.maximum(sizes, 1)).sum(axis=0) / count
    yield "brier", np.square(gap, dtype=np.float32) @ weights / count
    # C_k only rises at a positive, so its extremes lie just before or after one, or at the end.
    marks = np.unique(probabilities[yes])
    path = _totals(weights, _slots(probabilities, marks), gap, 2 * len(marks) + 1).cumsum(axis=0)
    high, low = path.max(axis=0, initial=0) / count, path.min(axis=0, initial=0) / count
    yield "ecce_r", high - low
    yield "ecce_mad", np.maximum(high, -low)


def _of_concept(test: Evaluation, columns: Array, weights: Array) -> Iterator[tuple[str, Array]]:
    """(resamples,) values: one for each of the concept's activations, and its own macro F1."""
    outcomes = []
    for column in columns:
        yes, no = test.truth[:, column] == 1, test.truth[:, column] == 0
        scores = np.ascontiguousarray(test.scores[:, column])
        counts = _totals(weights, 2 * yes + (test.decisions[:, column] == 1), yes | no, 4)
        outcomes.append(counts)
        yield "f1_concept", f1_over_values(counts[None])
        pairs = counts[:2].sum(axis=0, dtype=np.float64) * counts[2:].sum(axis=0)
        yield "roc_auc_concept", _wins(yes, no, scores, weights) / pairs
        yield "within_class_auc", _within_class_auc(yes, no, scores, test.labels, weights)
        if test.probabilities is not None:
            yield from _calibration(yes, yes | no, test.probabilities[:, column].copy(), weights)
    yield "f1_macro", f1_over_values(np.stack(outcomes))


def resampled_metrics(test: Evaluation, weights: Array) -> dict[str, Array]:
    """For each metric that can be resampled, its (resamples,) values."""
    parts: dict[str, list[Array]] = defaultdict(list)
    with np.errstate(invalid="ignore", divide="ignore"):
        for concept in np.unique(test.owners):
            for name, values in _of_concept(test, np.flatnonzero(test.owners == concept), weights):
                parts[name].append(values)
    results = {
        name: np.array([defined_mean(resample) for resample in np.transpose(values)])
        for name, values in parts.items()
    }
    if test.task_probabilities is not None:
        predicted, classes = test.task_probabilities.argmax(1), test.task_probabilities.shape[1]
        results["f1_task"] = _task_f1(test.labels, predicted, classes, weights)
    return results
