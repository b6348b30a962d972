"""Decision thresholds that suit macro F1, kept apart from the calibrated probabilities."""

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.metrics import two_sided_f1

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


def decide(probabilities: Array, thresholds: Array, schema: Schema) -> Array:
    """0/1 decisions. A categorical concept takes the value that is furthest over its threshold."""
    odds = probabilities * (1 - thresholds)
    shifted = odds / (odds + (1 - probabilities) * thresholds)
    return schema.activations(schema.most_probable(shifted))
