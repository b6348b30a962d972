"""Rules that choose which concept labels to pay for next."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import TrainingData
from benchmark.methods._method import Method

_POOL_PER_IMAGE = 95 / 60


@dataclass(frozen=True, eq=False, kw_only=True)
class Round:
    data: TrainingData
    """With the annotations so far."""
    method: Method | None
    """Fitted to them; None in the first round."""
    candidates: Array
    """The training rows with a question left, in the seed's random order, unopened ones first."""
    asked: Array
    """(training images, concepts): the questions already put, whether or not they were answered."""
    images: int
    """The round's budget in fully annotated images: `images * len(data.schema)` labels."""
    image_cost: float = 0.0
    """What opening an image costs, in answers. Questions beyond the round's cost are dropped."""

    def all_concepts_of(self, rows: Array) -> Array:
        questions = np.zeros(self.data.annotations.shape, dtype=bool)
        questions[rows] = True
        return np.asarray(questions & ~self.asked)


class Acquisition(ABC):
    """A new instance serves each cell, so a rule may keep state between rounds."""

    name: ClassVar[str]
    own_start: ClassVar[bool] = False
    """Whether the rule also picks the first images, which are otherwise common to all methods."""

    @abstractmethod
    def choose(self, this: Round) -> Array:
        """A (training images, concepts) mask of the labels to ask for."""


class RandomAcquisition(Acquisition):
    """Every concept of random images."""

    name = "random"

    def choose(self, this: Round) -> Array:
        return this.all_concepts_of(this.candidates[: this.images])


class UncertaintyAcquisition(Acquisition):
    """The paper's rule: the most uncertain (image, concept) pairs of a random pool of 95."""

    name = "uncertainty"

    def __init__(self) -> None:
        self._passed_over = np.empty(0, dtype=np.int64)

    def choose(self, this: Round) -> Array:
        assert this.method is not None
        # An image that was in a pool comes up again only when there are no fresh ones.
        seen = np.isin(this.candidates, self._passed_over)
        pool = first_pool(this, this.candidates[np.argsort(seen, kind="stable")])
        self._passed_over = np.union1d(self._passed_over, pool)
        doubt = this.method.uncertainty(this.data.train.select(pool), this.data.schema)
        return most_wanted_pairs(this, pool, doubt)


def first_pool(this: Round, rows: Array) -> Array:
    """The first 95 rows for a round of 60, or more if they have too few questions left."""
    questions = np.cumsum((~this.asked[rows]).sum(axis=1))
    enough = int(questions.searchsorted(this.images * len(this.data.schema))) + 1
    return rows[: max(round(this.images * _POOL_PER_IMAGE), enough)]


def most_wanted_pairs(this: Round, pool: Array, want: Array) -> Array:
    """The round's budget of pairs not asked before, by their (pool, concepts) `want`."""
    want = np.where(this.asked[pool], -np.inf, want)
    chosen = np.argsort(-want, axis=None, kind="stable")[: this.images * len(this.data.schema)]
    rows, concepts = np.unravel_index(chosen, want.shape)
    questions = np.zeros_like(this.asked)
    questions[pool[rows], concepts] = True
    return np.asarray(questions & ~this.asked)
