"""What an image's true concepts probably are, given its class. It costs no further label."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.special import expit, logit

from benchmark._common import Array
from benchmark.datasets import Schema

_PRIOR_COUNTS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_GAINS = (1.0, 1.5, 2.0, 3.0)
_LEAST_PROBABILITY = 1e-3
_SHIFT_STEPS = 8


def _logits(probabilities: Array) -> Array:
    return np.asarray(logit(probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))


def _class_sums(values: Array, labels: Array, classes: int) -> Array:
    return np.asarray(np.equal.outer(np.arange(classes), labels).astype(np.float32) @ values)


def _class_rates(probabilities: Array, answers: Array, labels: Array, classes: int) -> Array:
    """(classes, activations): (yes + m · guess) / (answers + m).

    A guess is the class's mean prediction on images without an answer. Predictions shrink towards
    the overall mean, so its logit is moved g times as far from that. The count m and the gain g
    have the least leave-one-out Brier score on the answers.
    """
    is_yes = answers == 1
    is_known = ~np.isnan(answers)
    yes, asked, unasked, predicted = (
        _class_sums(each, labels, classes)
        for each in (is_yes, is_known, ~is_known, probabilities * ~is_known)
    )
    overall = probabilities.mean(axis=0)
    offsets = _logits((predicted + overall / 2) / (unasked + 0.5)) - _logits(overall)
    guesses = {gain: expit(_logits(overall) + gain * offsets) for gain in _GAINS}
    rows, columns = np.nonzero(is_known)
    cells = labels[rows], columns
    own = is_yes[rows, columns]
    others_yes = yes[cells] - own
    others = asked[cells] - 1

    def left_out_brier(choice: tuple[float, float]) -> float:
        count, gain = choice
        rates = (others_yes + count * guesses[gain][cells]) / (others + count)
        return float(np.square(rates - own).sum())

    count, gain = min(product(_PRIOR_COUNTS, _GAINS), key=left_out_brier)
    return np.asarray((yes + count * guesses[gain]) / (asked + count))


@dataclass(frozen=True, eq=False)
class GivenClass:
    """logit p(concept | image, class) = logit p(concept | image) + shift[class]."""

    rates: Array
    """(classes, activations): how common each is. The shifts give each class this mean."""
    shifts: Array

    @classmethod
    def fit(cls, probabilities: Array, answers: Array, labels: Array, classes: int) -> Self:
        """`probabilities` and the 0/1/NaN `answers` are (training images, activations)."""
        rates = _class_rates(probabilities, answers, labels, classes)
        counts = np.bincount(labels, minlength=classes)[:, None]
        logits = _logits(probabilities)
        shifts = np.zeros_like(rates)
        for _ in range(_SHIFT_STEPS):
            means = _class_sums(expit(logits + shifts[labels]), labels, classes) / counts.clip(1)
            shifts += (_logits(rates) - _logits(means)) * (counts > 0)
        return cls(rates, shifts)

    def __call__(self, probabilities: Array, labels: Array) -> Array:
        return np.asarray(expit(_logits(probabilities) + self.shifts[labels]))


def draw_values(probabilities: Array, schema: Schema, random: np.random.RandomState) -> Array:
    """(images, activations) 0/1: one value of every concept. A category's need not sum to 1."""
    chance = random.rand(len(probabilities), len(schema))
    values = np.empty(chance.shape, dtype=np.int16)
    for index, (concept, columns) in enumerate(zip(schema.concepts, schema.slices, strict=True)):
        sums = probabilities[:, columns].cumsum(axis=1)
        if concept.is_binary:
            values[:, index] = chance[:, index] < sums[:, 0]
        else:
            values[:, index] = (sums[:, :-1] < chance[:, [index]] * sums[:, -1:]).sum(axis=1)
    return schema.activations(values)
