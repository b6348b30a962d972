"""F1, ROC-AUC and average precision."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._columns import (
    ByActivation,
    checked,
    class_codes,
    defined_mean,
    label_kind,
)


def f1_from_counts(hits: ArrayLike, errors: ArrayLike) -> Array:
    """F1 = 2 TP / (2 TP + FP + FN) from TP and FP + FN, elementwise. 0 where both are 0."""
    twice_hits = 2 * np.asarray(hits, dtype=np.float64)
    total = twice_hits + np.asarray(errors)
    return np.asarray(twice_hits / np.where(total > 0, total, 1))


def two_sided_f1(true_positives: ArrayLike, true_negatives: ArrayLike, errors: ArrayLike) -> Array:
    """The mean of the positive and the negative class's F1, elementwise."""
    positive, negative = (f1_from_counts(hits, errors) for hits in (true_positives, true_negatives))
    return np.asarray((positive + negative) / 2)


def task_f1(truth: ArrayLike, prediction: ArrayLike) -> float:
    """Macro F1 of the (images,) classes in `prediction`, over the classes that occur in `truth`.

    >>> task_f1(["gull", "gull", "tern", "tern"], ["gull", "gull", "wren", "wren"])
    0.5
    """
    actual, predicted = np.asarray(truth), np.asarray(prediction)
    if actual.ndim != 1 or actual.shape != predicted.shape:
        raise ValueError(
            f"expected a class per image, not shapes {actual.shape}, {predicted.shape}"
        )
    if predicted.dtype.kind == "f" and (predicted != np.round(predicted)).any():
        raise ValueError("expected predicted classes, not probabilities")
    if not actual.size:
        return math.nan
    if label_kind(actual) != label_kind(predicted):
        raise ValueError(
            f"the true classes are {label_kind(actual)} and the predicted ones "
            f"{label_kind(predicted)}; give both as names, or both as indices"
        )
    if (actual != actual).any():
        raise ValueError("the classes hold NaN; leave out the images without a class")
    classes, codes = np.unique(np.concatenate([actual, predicted]), return_inverse=True)
    actual, predicted = np.split(codes, 2)
    hits, support, claimed = (
        np.bincount(rows, minlength=len(classes))
        for rows in (actual[actual == predicted], actual, predicted)
    )
    return float(f1_from_counts(hits, support + claimed - 2 * hits)[support > 0].mean())


def _f1(positive: Array, decisions: Array) -> float:
    if positive.all() or not positive.any():
        return math.nan
    errors = np.count_nonzero(positive != decisions)
    true_positives = np.count_nonzero(np.logical_and(positive, decisions))
    return float(two_sided_f1(true_positives, len(positive) - errors - true_positives, errors))


def concept_f1(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean of the positive and the negative class's F1, averaged over activations.

    `truth` and the 0/1 decisions in `prediction` are (images,) or (images, activations).

    >>> round(concept_f1([0, 0, 1, 1], [0, 1, 1, 1]), 3)
    0.733
    """
    return F1.mean(truth, prediction)


def _accuracy(positive: Array, decisions: Array) -> float:
    return float(np.mean(positive == decisions))


def concept_accuracy(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The share of the 0/1 decisions in `prediction` that are right, averaged over activations.

    They and `truth` are (images,) or (images, activations). Rare concepts flatter any method.

    >>> concept_accuracy([0, 0, 1, 1], [0, 1, 1, 1])
    0.75
    """
    return ACCURACY.mean(truth, prediction)


def f1_over_values(outcomes: Array) -> Array:
    """One concept's macro F1 over the values that occur. NaN if fewer than two do.

    `outcomes` is (the concept's activations, 4, ...): the counts of TN, FP, FN and TP.
    """
    if len(outcomes) == 1:
        # For the value "no" of a binary concept, negatives and positives change places.
        outcomes = np.stack([outcomes[0], outcomes[0, ::-1]])
    _, false_positives, false_negatives, hits = np.moveaxis(outcomes, 1, 0)
    values = (hits + false_negatives > 0).sum(axis=0)
    total = f1_from_counts(hits, false_positives + false_negatives).sum(axis=0)
    return np.where(values > 1, total / np.maximum(values, 1), np.nan)


def macro_f1(truth: ArrayLike, prediction: ArrayLike, owners: ArrayLike | None = None) -> float:
    """WBCAtt's F1: macro F1 over a concept's values, then the mean over concepts.

    `truth` and the 0/1 `prediction` are (images, activations). `owners` is (activations,), the
    concept of each column; by default every column is a binary concept.

    >>> colours = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> round(macro_f1(colours, [[1, 0, 0], [0, 1, 0], [0, 1, 0]], owners=[0, 0, 0]), 3)
    0.556
    """
    actual, decisions = checked(truth, prediction, "decisions")
    concepts = np.arange(actual.shape[1]) if owners is None else np.asarray(owners)
    if concepts.shape != actual.shape[1:]:
        raise ValueError(f"owners has shape {concepts.shape}, for {actual.shape[1]} activations")
    counts = [
        ((actual == true) & (decisions == decided)).sum(axis=0)
        for true in (0, 1)
        for decided in (0, 1)
    ]
    outcomes = np.stack(counts, axis=1)
    return defined_mean([f1_over_values(outcomes[concepts == c]) for c in np.unique(concepts)])


def _auc(positive: Array, scores: Array) -> float:
    hits = np.sort(scores.compress(positive))
    pairs = len(hits) * (len(scores) - len(hits))
    if not pairs:
        return math.nan
    ordered = np.sort(scores)
    twice_ranks = (
        ordered.searchsorted(hits, "left").sum() + ordered.searchsorted(hits, "right").sum()
    )
    return float((twice_ranks - len(hits) ** 2) / (2 * pairs))


def concept_roc_auc(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The chance that a positive's score is above a negative's, with ties counting half.

    `truth` (0/1) and `prediction` are (images,) or (images, activations), which are averaged.

    >>> concept_roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    return AUC.mean(truth, prediction)


def pairs_within_classes(positive: Array, negative: Array, classes: Array) -> int:
    """How many (positive, negative) pairs of images share a class."""
    return int(np.bincount(classes, positive) @ np.bincount(classes, negative))


def ranks_within_classes(scores: Array, classes: Array) -> Array:
    """class · images + the score's rank: integers that sort by class, then by score."""
    return np.asarray(classes * len(scores) + np.unique(scores, return_inverse=True)[1])


def minority_images(positive: Array, negative: Array, classes: Array) -> int:
    """How many images have the value that is the rarer one in their class."""
    return int(np.minimum(np.bincount(classes, positive), np.bincount(classes, negative)).sum())


def _within_class_auc(positive: Array, scores: Array, classes: Array, least: int) -> float:
    pairs = pairs_within_classes(positive, ~positive, classes)
    if not pairs or minority_images(positive, ~positive, classes) < least:
        return math.nan
    ranks = ranks_within_classes(scores, classes)
    hits = ranks[positive]
    misses = np.sort(ranks[~positive])
    of_earlier_classes = misses.searchsorted(classes[positive] * len(scores))
    below = (misses.searchsorted(hits, "left") + misses.searchsorted(hits, "right")) / 2
    return float((below - of_earlier_classes).sum() / pairs)


def auc_within_classes(least_minority: int) -> ByActivation:
    return ByActivation(partial(_within_class_auc, least=least_minority), "scores")


def within_class_auc(
    truth: ArrayLike, prediction: ArrayLike, labels: ArrayLike, least_minority: int = 1
) -> float:
    """ROC-AUC over the pairs of images of one class, averaged over activations.

    `truth` and `prediction` are (images,) or (images, activations), and `labels` is (images,).
    Scores that know only the class get 0.5. An activation counts if `least_minority` (1) images
    have the value that is the rarer one in their class. NaN if none does.

    >>> truth, labels = [0, 0, 1, 0, 1, 1], ["a", "a", "a", "b", "b", "b"]
    >>> within_class_auc(truth, [0.3, 0.3, 0.3, 0.7, 0.7, 0.7], labels)
    0.5
    """
    classes = class_codes(labels, len(np.asarray(truth)))
    return auc_within_classes(least_minority).mean(truth, prediction, classes)


def _average_precision(positive: Array, scores: Array) -> float:
    if positive.all() or not positive.any():
        return math.nan
    hits = np.sort(scores.compress(positive))
    retrieved = len(scores) - np.sort(scores).searchsorted(hits)
    return float(((len(hits) - hits.searchsorted(hits)) / retrieved).mean())


def average_precision(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean, over the positives, of the precision at that positive's score.

    `truth` (0/1) and `prediction` are (images,) or (images, activations), which are averaged.

    >>> round(average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 3)
    0.833
    """
    return AVERAGE_PRECISION.mean(truth, prediction)


F1 = ByActivation(_f1, "decisions")
ACCURACY = ByActivation(_accuracy, "decisions")
AUC = ByActivation(_auc, "scores")
AVERAGE_PRECISION = ByActivation(_average_precision, "scores")
