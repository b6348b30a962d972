"""Decision thresholds that suit macro F1, kept apart from the calibrated probabilities."""

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema

_CANDIDATES = np.linspace(0.05, 0.7, 27)


def f1_thresholds(probabilities: Array) -> Array:
    """For each activation, the threshold with the best macro F1 if the probabilities are right.

    They are the model's own, on training images, so this costs no label and is not misled by
    annotations that were picked for being hard.
    """
    count, positives = len(probabilities), probabilities.sum(axis=0)
    expected = []
    for threshold in _CANDIDATES:
        claimed = probabilities > threshold
        hits = (probabilities * claimed).sum(axis=0)
        errors = claimed.sum(axis=0) + positives - 2 * hits
        rejections = count - hits - errors
        expected.append(sum(right / (2 * right + errors + 1e-9) for right in (hits, rejections)))
    # Among equals, the threshold nearest to one half.
    return np.asarray(
        _CANDIDATES[np.argmax(expected - 1e-4 * np.abs(_CANDIDATES - 0.5)[:, None], axis=0)]
    )


def decide(probabilities: Array, thresholds: Array, schema: Schema) -> Array:
    """0/1 decisions. A categorical concept takes the value that is furthest over its threshold."""
    odds = probabilities * (1 - thresholds)
    shifted = odds / (odds + (1 - probabilities) * thresholds)
    return schema.activations(schema.most_probable(shifted))
