"""F1, ROC-AUC and average precision."""

import math

import numpy as np
from numpy.typing import ArrayLike

from benchmark._common import Array
from benchmark.metrics._columns import mean_over_activations


def task_f1(truth: ArrayLike, prediction: ArrayLike) -> float:
    """Macro F1 of (images,) predicted classes, over the classes that occur in `truth`."""
    actual, predicted = np.asarray(truth), np.asarray(prediction)
    if actual.ndim != 1 or actual.shape != predicted.shape:
        raise ValueError(
            f"expected a class per image, not shapes {actual.shape}, {predicted.shape}"
        )
    if predicted.dtype.kind == "f" and (predicted != np.round(predicted)).any():
        raise ValueError("expected predicted classes, not probabilities")
    if not actual.size:
        return math.nan
    classes, codes = np.unique(np.concatenate([actual, predicted]), return_inverse=True)
    actual, predicted = np.split(codes, 2)
    hits, support, claimed = (
        np.bincount(rows, minlength=len(classes))
        for rows in (actual[actual == predicted], actual, predicted)
    )
    return float((2 * hits / (support + claimed))[support > 0].mean())


def _f1(positive: Array, decisions: Array) -> float:
    if positive.all() or not positive.any():
        return math.nan
    errors = np.count_nonzero(positive != decisions)
    true_positives = np.count_nonzero(np.logical_and(positive, decisions))
    true_negatives = len(positive) - errors - true_positives
    return float(sum(hits / (2 * hits + errors) for hits in (true_positives, true_negatives)))


def concept_f1(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean of the positive and the negative class's F1, from 0/1 decisions."""
    return mean_over_activations(_f1, truth, prediction, "decisions")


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
    """The chance that a positive's score is above a negative's, with ties counting half."""
    return mean_over_activations(_auc, truth, prediction, "scores")


def _average_precision(positive: Array, scores: Array) -> float:
    if positive.all() or not positive.any():
        return math.nan
    hits = np.sort(scores.compress(positive))
    retrieved = len(scores) - np.sort(scores).searchsorted(hits)
    return float(((len(hits) - hits.searchsorted(hits)) / retrieved).mean())


def average_precision(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean, over the positives, of the precision at that positive's score."""
    return mean_over_activations(_average_precision, truth, prediction, "scores")
