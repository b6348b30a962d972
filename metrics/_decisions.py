"""From probabilities to decisions, by one rule for concepts and one for classes.

Both suit macro F1, cost no concept label, and leave the probabilities as they are.
"""

import numpy as np

from ._arrays import Array
from ._classification import two_sided_f1

_CANDIDATES, _STEP = np.linspace(0.05, 0.7, 27, retstep=True)
_TIE_BREAK = 1e-4


def f1_thresholds(probabilities: Array) -> Array:
    """For each activation, the threshold with the best macro F1 if the probabilities are right.

    They are the model's own, on training images, so this costs no label and is not misled by
    annotations that were picked for being hard.
    """
    count, width = probabilities.shape
    # Each probability's slot is the number of candidates below it, counted apart for each column.
    slots = np.ceil((probabilities - _CANDIDATES[0]) / _STEP).clip(0, len(_CANDIDATES)).astype(int)
    slots = (slots * width + np.arange(width)).ravel()
    shape = (len(_CANDIDATES) + 1, width)
    images, mass = (
        np.bincount(slots, weights, shape[0] * width).reshape(shape).cumsum(axis=0)
        for weights in (None, probabilities.ravel())
    )
    missed = mass[:-1]
    hits, rejections = mass[-1] - missed, images[:-1] - missed
    expected = two_sided_f1(hits, rejections, errors=count - hits - rejections)
    # Among equals, the threshold nearest to one half.
    preference = _TIE_BREAK * np.abs(_CANDIDATES - 0.5)[:, None]
    return np.asarray(_CANDIDATES[np.argmax(expected - preference, axis=0)])


def decide_concepts(probabilities: Array, thresholds: Array | float, owners: Array) -> Array:
    """(images, activations) 0/1. A categorical concept takes the value furthest over its threshold.

    That is by odds: p / (1 − p) against t / (1 − t). Thresholds of ½ give the most probable value.
    """
    odds = probabilities * (1 - thresholds)
    shifted = odds / (odds + (1 - probabilities) * thresholds)
    decisions = (shifted > 0.5).astype(np.float32)
    for concept in np.flatnonzero(np.bincount(owners) > 1):
        columns = np.flatnonzero(owners == concept)
        decisions[:, columns] = columns[shifted[:, columns].argmax(axis=1)][:, None] == columns
    return np.asarray(decisions)


def class_weights(labels: Array, classes: int) -> Array:
    """(classes,) 1 / √(training images). The label is the class with the largest p · weight.

    Without weights, rare classes are never predicted; with 1 / images, they are claimed too often.
    A class that training lacks weighs as little as the commonest.
    """
    counts = np.bincount(labels, minlength=classes)
    return np.asarray(np.where(counts > 0, counts, max(counts.max(), 1)) ** -0.5, dtype=np.float32)
