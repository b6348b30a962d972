"""The tables' metrics on many resamples of the test images at once.

A resample is a column of (images, resamples) weights: how often each image was drawn.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array

from benchmark._common import Array
from benchmark.metrics._calibration import BINS, bin_edges
from benchmark.metrics._classification import (
    f1_from_counts,
    f1_over_values,
    ranks_within_classes,
)
from benchmark.metrics._columns import columns_of, defined_mean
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


def _auc_influence(yes: Array, no: Array, scores: Array, classes: Array) -> tuple[float, Array]:
    """The AUC over the pairs that share a class, and its slope in each image's weight.

    The slope is (the image's well-ordered pairs − AUC · its pairs) / all pairs (DeLong et al.).
    """
    sizes = classes.max() + 1
    positives, negatives = (np.bincount(classes, rows, sizes) for rows in (yes, no))
    if not (pairs := positives @ negatives):
        return math.nan, np.zeros(len(yes))
    keys = scores if sizes == 1 else ranks_within_classes(scores, classes)
    order = keys.argsort()
    ordered, place = keys[order], np.empty(len(keys), dtype=np.intp)
    place[order] = np.append(0, np.cumsum(ordered[1:] != ordered[:-1]))

    def below(rows: Array, in_class: Array) -> Array:
        """For each image, how many of `rows` in its class score lower, ties counting half."""
        tied = np.bincount(place, rows)
        return np.asarray(
            (tied.cumsum() - tied / 2)[place] - (in_class.cumsum() - in_class)[classes]
        )

    wins = yes * below(no, negatives)
    auc = wins.sum() / pairs
    of_positives = wins - auc * yes * negatives[classes]
    of_negatives = no * ((1 - auc) * positives[classes] - below(yes, positives))
    return float(auc), (of_positives + of_negatives) / pairs


def _auc(test: Evaluation, ranked: Array, classes: Array, weights: Array) -> Array:
    """(resamples,), to first order in the weights, which needs no sorting for each resample."""
    values, slopes = [], np.zeros(len(classes))
    for truth, scores in zip(columns_of(test.truth), columns_of(ranked), strict=True):
        value, slope = _auc_influence(truth == 1, truth == 0, scores, classes)
        values.append(value)
        slopes += slope
    defined = max(int(np.count_nonzero(~np.isnan(values))), 1)
    return np.asarray(defined_mean(values) + (slopes / defined).astype(np.float32) @ weights)


def _counts(table: Array, weights: Array) -> Array:
    """(activations, resamples) weighted sums of an (images, activations) table."""
    return np.asarray(table.astype(np.float32).T @ weights)


def _outcomes(truth: Array, decisions: Array, weights: Array) -> Array:
    """(activations, 4, resamples) counts of TN, FP, FN and TP."""
    cases = ((truth == true) & (decisions == said) for true in (0, 1) for said in (0, 1))
    return np.stack([_counts(case, weights) for case in cases], axis=1)


def _calibration(truth: Array, probabilities: Array, weights: Array) -> tuple[Array, ...]:
    """One activation's ECE1, ECE2, ECCE-R and ECCE-MAD."""
    yes, known = truth == 1, ~np.isnan(truth)
    gap = (yes - probabilities) * known
    bins = bin_edges(BINS).searchsorted(probabilities)
    gaps, sizes = (_totals(weights, bins, amounts, BINS) for amounts in (gap, known))
    count = sizes.sum(axis=0)
    ece1 = np.abs(gaps).sum(axis=0) / count
    ece2 = (gaps**2 / np.maximum(sizes, 1)).sum(axis=0) / count
    # C_k only rises at a positive, so its extremes lie just before or after one, or at the end.
    marks = np.unique(probabilities[yes])
    path = _totals(weights, _slots(probabilities, marks), gap, 2 * len(marks) + 1).cumsum(axis=0)
    high, low = path.max(axis=0, initial=0) / count, path.min(axis=0, initial=0) / count
    return ece1, ece2, high - low, np.maximum(high, -low)


def _by_activation(
    test: Evaluation, weights: Array, calibration: bool
) -> Iterator[tuple[str, Array]]:
    """(activations or concepts, resamples) values."""
    outcomes = _outcomes(test.truth, test.decisions, weights)
    yield "f1_concept", f1_over_values(outcomes.swapaxes(0, 1)[None])
    by_concept = [outcomes[test.owners == concept] for concept in np.unique(test.owners)]
    yield "f1_macro", np.array([f1_over_values(each) for each in by_concept])
    if test.probabilities is None:
        return
    if not np.array_equal(test._most_probable, test.decisions):
        outcomes = _outcomes(test.truth, test._most_probable, weights)
    yield "f1_most_probable", f1_over_values(outcomes.swapaxes(0, 1)[None])
    errors = np.nan_to_num(np.square(test.truth - test.probabilities))
    yield "brier", _counts(errors, weights) / _counts(~np.isnan(test.truth), weights)
    if calibration:
        pairs = zip(columns_of(test.truth), columns_of(test.probabilities), strict=True)
        values = np.array([_calibration(*pair, weights) for pair in pairs])
        yield from zip(("ece1", "ece2", "ecce_r", "ecce_mad"), values.swapaxes(0, 1), strict=True)


def resampled_metrics(
    test: Evaluation, weights: Array, calibration: bool = True
) -> dict[str, Array]:
    """For each metric that can be resampled, its (resamples,) values.

    The four calibration errors cost more than all the others, and can be left out.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        results = {
            name: np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
            for name, values in _by_activation(test, weights, calibration)
        }
    results["roc_auc_concept"] = _auc(test, test.scores, np.zeros_like(test.labels), weights)
    results["within_class_auc"] = _auc(test, test.scores, test.labels, weights)
    if test.probabilities is not None:
        results["within_class_auc_p"] = _auc(test, test.probabilities, test.labels, weights)
    if test.task_probabilities is not None:
        predicted, classes = test.task_probabilities.argmax(1), test.task_probabilities.shape[1]
        results["f1_task"] = _task_f1(test.labels, predicted, classes, weights)
    return results
