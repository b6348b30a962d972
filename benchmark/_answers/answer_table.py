"""A dataset's concept labels at one moment, and where each came from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, ConceptDataset


@dataclass(frozen=True, eq=False)
class AnswerTable:
    """The answers at one moment. The tables are (images, concepts)."""

    dataset: ConceptDataset
    """With the answers as its concept labels."""
    answered: Array
    """Whether a person has answered, if only with "can't tell"."""
    round_asked: Array
    """The round that put each question, counted from 1; 0 if none did."""
    from_people: Array
    """Whether the label is a person's. Any other is the table's, or unknown."""
    guessed: Array
    """Whether the question came with the model's guess."""

    @property
    def asked(self) -> Array:
        return np.asarray(self.answered | (self.round_asked > 0) | (self.dataset.concepts >= 0))

    @cached_property
    def train(self) -> Array:
        return self.dataset.rows("train")

    @property
    def annotations(self) -> Array:
        """(training images, concepts) value indices."""
        return np.asarray(self.dataset.concepts[self.train])

    @property
    def taught(self) -> Array:
        """(concepts,) whether each has a training label. A model knows nothing of the others."""
        return np.asarray((self.annotations != UNKNOWN).any(axis=0))

    @cached_property
    def finished_rounds(self) -> list[int]:
        """Those with training questions, all of which have an answer."""
        rounds = self.round_asked[self.train]
        settled = self.answered[self.train] | (self.annotations != UNKNOWN)
        return np.setdiff1d(rounds[rounds > 0], rounds[~settled]).tolist()  # type: ignore[no-any-return]

    def annotations_after(self, finished: int) -> Array:
        """`annotations` without the answers to any later round."""
        later = self.round_asked[self.train] > finished
        return np.where(later, UNKNOWN, self.annotations).astype(self.annotations.dtype)
