"""The simulated expert: the only source of concept labels, and their counter."""

import numpy as np

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema


def random_order(answerable: Array, seed: int) -> Array:
    """The seed's order of the rows that are marked. All methods share it."""
    return np.random.RandomState(seed).permutation(np.flatnonzero(answerable))


def candidates(order: Array, asked: Array) -> Array:
    """The rows of `order` with a question left, those never opened first."""
    left = order[~asked[order].all(axis=1)]
    return left[np.argsort(asked[left].any(axis=1), kind="stable")]


class Oracle:
    def __init__(self, truth: Array, schema: Schema, seed: int, noise: float = 0.0) -> None:
        # Mistakes are drawn once, so every method that asks a question gets the same answer.
        random = np.random.RandomState([seed, 1])
        sizes = np.array([len(concept.values) for concept in schema.concepts])
        wrong = (random.rand(*truth.shape) < noise) & (truth != UNKNOWN)
        other = (truth + 1 + (random.rand(*truth.shape) * (sizes - 1)).astype(int)) % sizes
        self._answers = np.where(wrong, other, truth).astype(np.int16)
        self.order = random_order((truth != UNKNOWN).any(axis=1), seed)
        self.asked = np.zeros(truth.shape, dtype=bool)

    def ask(self, questions: Array) -> None:
        self.asked = self.asked | questions

    @property
    def annotations(self) -> Array:
        return np.where(self.asked, self._answers, np.int16(UNKNOWN))

    @property
    def labels(self) -> int:
        return int((self.annotations != UNKNOWN).sum())

    @property
    def images_opened(self) -> int:
        return int(self.asked.any(axis=1).sum())
