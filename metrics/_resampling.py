"""The tables' metrics on many resamples of the test images at once.

A resample is a column of (images, resamples) weights: how often each image was drawn.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from ._arrays import Array
from ._calibration import BINS, bin_edges
from ._classification import (
    f1_from_counts,
    f1_over_values,
    minority_images,
    ranks_within_classes,
)
from ._columns import columns_of, defined_mean
from ._evaluation import Evaluation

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


def auc_influence(yes: Array, no: Array, scores: Array, classes: Array) -> tuple[float, Array]:
    """The AUC over the pairs that share a class, and its slope in each image's weight.

    The slope is (the image's well-ordered pairs − AUC · its pairs) / all pairs (DeLong et al.).
    """
    sizes = classes.max() + 1
    positives = np.bincount(classes[yes], minlength=sizes)
    negatives = np.bincount(classes[no], minlength=sizes)
    if not (pairs := positives @ negatives):
        return math.nan, np.zeros(len(yes))
    keys = scores if sizes == 1 else ranks_within_classes(scores, classes)
    own = 0 if sizes == 1 else classes  # One number broadcasts faster than an array is indexed.
    order = keys.argsort()
    ordered = keys[order]
    place = np.empty(len(keys), dtype=np.intp)
    place[order] = np.append(0, np.cumsum(ordered[1:] != ordered[:-1]))

    def below(rows: Array, in_class: Array) -> Array:
        """For each image, how many of `rows` in its class score lower, ties counting half."""
        tied = np.bincount(place[rows], minlength=len(place))
        return np.asarray((tied.cumsum() - tied / 2)[place] - (in_class.cumsum() - in_class)[own])

    wins = yes * below(no, negatives)
    auc = wins.sum() / pairs
    of_positives = wins - auc * yes * negatives[own]
    of_negatives = no * ((1 - auc) * positives[own] - below(yes, positives))
    return float(auc), (of_positives + of_negatives) / pairs


def _auc(test: Evaluation, ranked: Array, classes: Array, weights: Array, least: int) -> Array:
    """(resamples,), to first order in the weights, which needs no sorting for each resample."""
    values = []
    slopes = np.zeros(len(classes))
    for truth, scores in zip(columns_of(test.truth), columns_of(ranked), strict=True):
        if minority_images(truth == 1, truth == 0, classes) < least:
            continue
        value, slope = auc_influence(truth == 1, truth == 0, scores, classes)
        values.append(value)
        slopes += slope
    defined = max(int(np.count_nonzero(~np.isnan(values))), 1)
    return np.asarray(defined_mean(values) + (slopes / defined).astype(np.float32) @ weights)


def _counts(table: Array, weights: Array) -> Array:
    """(activations, resamples) weighted sums of an (images, activations) table."""
    return np.asarray(table.astype(np.float32).T @ weights)


def calibration_errors(truth: Array, probabilities: Array, weights: Array) -> tuple[Array, ...]:
    """One activation's ECE1, ECE2, ECCE-R and ECCE-MAD."""
    yes = truth == 1
    known = ~np.isnan(truth)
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


def _defined_mean(values: Array) -> Array:
    """Over the first axis of (activations or concepts, resamples) values."""
    return np.asarray(np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Resamples:
    """Bootstrap resamples of the test images. Its methods give (resamples,) metric values."""

    test: Evaluation
    weights: Array
    """(images, resamples): how often each image was drawn."""
    is_last_budget: bool = True

    @cached_property
    def _negatives_and_positives(self) -> list[Array]:
        return [_counts(self.test.truth == true, self.weights) for true in (0, 1)]

    def _outcomes_of(self, decisions: Array) -> Array:
        """(activations, 4, resamples) counts of TN, FP, FN and TP."""
        negatives, positives = self._negatives_and_positives
        false_alarms, hits = (
            _counts((self.test.truth == true) & (decisions == 1), self.weights) for true in (0, 1)
        )
        return np.stack([negatives - false_alarms, false_alarms, positives - hits, hits], axis=1)

    @cached_property
    def _outcomes(self) -> Array:
        return self._outcomes_of(self.test.decisions)

    def task_f1(self, predicted: Array | None = None) -> Array:
        """Of (images,) `predicted` classes. By default, of the method's own."""
        assert self.test.task_probabilities is not None
        classes = self.test.task_probabilities.shape[1]
        predicted = self.test.predicted_classes if predicted is None else predicted
        return _task_f1(self.test.labels, predicted, classes, self.weights)

    def mean(self, values: Array) -> Array:
        """Of (images,) values, or the mean over columns of (images, columns). NaN is left out."""
        table = values.reshape(len(values), -1)
        known = _counts(~np.isnan(table), self.weights)
        return _defined_mean(_counts(np.nan_to_num(table), self.weights) / known)

    def pooled_mean(self, values: Array) -> Array:
        """Of all (images, columns) `values` that are not NaN."""
        sums = np.column_stack([np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1)])
        total, count = _counts(sums, self.weights)
        return np.asarray(total / count)

    def lowest_mean(self, values: Array) -> Array:
        """Among the columns of (images, columns) `values`. NaN is left out."""
        means = _counts(np.nan_to_num(values), self.weights) / _counts(
            ~np.isnan(values), self.weights
        )
        return np.asarray(np.fmin.reduce(means, axis=0))

    def concept_f1(self, decisions: Array | None = None) -> Array:
        """Of (images, activations) `decisions`. By default, of the `Evaluation`'s."""
        counts = self._outcomes
        if decisions is not None and not np.array_equal(decisions, self.test.decisions):
            counts = self._outcomes_of(decisions)
        return _defined_mean(f1_over_values(counts.swapaxes(0, 1)[None]))

    def macro_f1(self) -> Array:
        owners = self.test.owners
        by_concept = [f1_over_values(self._outcomes[owners == each]) for each in np.unique(owners)]
        return _defined_mean(np.array(by_concept))

    def auc(self, field: str, *, within_classes: bool = False, least_minority: int = 1) -> Array:
        """Of the `Evaluation`'s `field`, over all pairs of images or those `within_classes`.

        `least_minority` is as in `within_class_auc`.
        """
        classes = self.test._finest_classes * within_classes
        return _auc(self.test, getattr(self.test, field), classes, self.weights, least_minority)

    @cached_property
    def _calibration(self) -> Array:
        assert self.test.probabilities is not None
        pairs = zip(columns_of(self.test.truth), columns_of(self.test.probabilities), strict=True)
        return _defined_mean(np.array([calibration_errors(*pair, self.weights) for pair in pairs]))

    def calibration(self, name: str) -> Array | None:
        """The error of that `name`. These are slow, so they are for the last budget only."""
        place = ("ece1", "ece2", "ecce_r", "ecce_mad").index(name)
        return self._calibration[place] if self.is_last_budget else None
