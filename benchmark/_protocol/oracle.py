"""The only source of concept labels, and their counter: a simulated expert or a person."""

from abc import ABC, abstractmethod

import numpy as np

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema


def random_order(answerable: Array, seed: int) -> Array:
    """The seed's order of the rows that are marked. All methods share it."""
    return np.random.RandomState(seed).permutation(np.flatnonzero(answerable))


class Oracle(ABC):
    """Answers questions about the training images, at once or, like a person, later."""

    order: Array
    """The rows that can be asked about, in the seed's random order."""
    asked: Array
    """(training images, concepts): the questions put so far."""

    @abstractmethod
    def ask(self, questions: Array) -> None:
        """Put a (training images, concepts) mask of questions."""

    @property
    @abstractmethod
    def annotations(self) -> Array:
        """(training images, concepts) value indices, −1 where there is no answer."""

    @property
    def candidates(self) -> Array:
        """The rows with a question left, those never opened first."""
        left = self.order[~self.asked[self.order].all(axis=1)]
        return left[np.argsort(self.asked[left].any(axis=1), kind="stable")]

    @property
    def labels(self) -> int:
        return int((self.annotations != UNKNOWN).sum())

    @property
    def images_opened(self) -> int:
        return int(self.asked.any(axis=1).sum())


class SimulatedOracle(Oracle):
    """Reads a table. Its mistakes are in the table, so all methods get the same answers."""

    def __init__(self, answers: Array, seed: int) -> None:
        self._answers = answers.astype(np.int16, copy=False)
        self.order = random_order((answers != UNKNOWN).any(axis=1), seed)
        self.asked = np.zeros(answers.shape, dtype=bool)

    def ask(self, questions: Array) -> None:
        self.asked = self.asked | questions

    def ask_everything(self) -> Array:
        """About every image that has an answer. Gives the annotations."""
        self.asked[self.order] = True
        return self.annotations

    @property
    def annotations(self) -> Array:
        return np.where(self.asked, self._answers, np.int16(UNKNOWN))


def with_uniform_errors(truth: Array, schema: Schema, rate: float, seed: int) -> Array:
    """Each known value becomes, with chance `rate`, any one of the others."""
    if not rate:
        return truth
    random = np.random.RandomState([seed, 1])
    wrong = (random.rand(*truth.shape) < rate) & (truth != UNKNOWN)
    other = (
        truth + 1 + (random.rand(*truth.shape) * (schema.sizes - 1)).astype(int)
    ) % schema.sizes
    return np.where(wrong, other, truth).astype(np.int16)


def with_real_confusions(truth: Array, second: Array, seed: int) -> Array:
    """Each answer is drawn from P(second annotator's value | first's), counted per concept.

    `second` has the form of `truth`, with −1 for the images that were annotated only once.
    """
    random = np.random.RandomState([seed, 2])
    answers = truth.copy()
    for concept, (firsts, seconds) in enumerate(zip(truth.T, second.T, strict=True)):
        both = (firsts != UNKNOWN) & (seconds != UNKNOWN)
        for value in np.unique(firsts[both]):
            rows = firsts == value
            answers[rows, concept] = random.choice(seconds[rows & both], rows.sum())
    return answers
