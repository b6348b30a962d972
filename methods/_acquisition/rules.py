"""Rules that choose which concept labels to pay for next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import Need, TrainingData
from benchmark.methods._method import Method

_POOL_PER_IMAGE = 95 / 60


@dataclass(frozen=True, eq=False, kw_only=True)
class Round:
    """What a rule may know when it chooses a round's questions."""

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
        """The mask that asks every open question about these (images,) training `rows`."""
        questions = np.zeros(self.data.annotations.shape, dtype=bool)
        questions[rows] = True
        return np.asarray(questions & ~self.asked)


class Acquisition(ABC):
    """A new instance serves each cell, so a rule may keep state between rounds."""

    name: ClassVar[str]
    own_start: ClassVar[bool] = False
    """Whether the rule also picks the first images, which are otherwise common to all methods."""
    needs: ClassVar[AbstractSet[Need]] = frozenset()
    """What the rule reads in `data.train`. It is provided even if the method does not need it."""
    files: ClassVar[Sequence[str | Path] | None] = None
    """As `Method.files`."""

    @abstractmethod
    def choose(self, current: Round, /) -> Array:
        """A (training images, concepts) mask of the labels to ask for in the `current` round."""


class RandomAcquisition(Acquisition):
    """Every concept of random images."""

    name = "random"

    def choose(self, current: Round) -> Array:
        return current.all_concepts_of(current.candidates[: current.images])


class UncertaintyAcquisition(Acquisition):
    """The paper's rule: the most uncertain (image, concept) pairs of a random pool of 95."""

    name = "uncertainty"

    def __init__(self) -> None:
        self._passed_over = np.empty(0, dtype=np.int64)

    def choose(self, current: Round) -> Array:
        assert current.method is not None
        # An image that was in a pool comes up again only when there are no fresh ones.
        seen = np.isin(current.candidates, self._passed_over)
        pool = first_pool(current, current.candidates[np.argsort(seen, kind="stable")])
        self._passed_over = np.union1d(self._passed_over, pool)
        uncertainty = current.method.uncertainty(
            current.data.train.select(pool), current.data.schema
        )
        return most_wanted_pairs(current, pool, uncertainty)


def first_pool(current: Round, rows: Array) -> Array:
    """The first 95 rows for a round of 60, or more if they have too few questions left."""
    questions = np.cumsum((~current.asked[rows]).sum(axis=1))
    enough = int(questions.searchsorted(current.images * len(current.data.schema))) + 1
    return rows[: max(round(current.images * _POOL_PER_IMAGE), enough)]


def most_wanted_pairs(current: Round, pool: Array, want: Array) -> Array:
    """The round's budget of pairs not asked before, by their (pool, concepts) `want`."""
    want = np.where(current.asked[pool], -np.inf, want)
    chosen = np.argsort(-want, axis=None, kind="stable")[
        : current.images * len(current.data.schema)
    ]
    rows, concepts = np.unravel_index(chosen, want.shape)
    questions = np.zeros_like(current.asked)
    questions[pool[rows], concepts] = True
    return np.asarray(questions & ~current.asked)
