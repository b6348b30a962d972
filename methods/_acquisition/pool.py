"""The images that a rule chooses among, as points on the unit sphere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._acquisition.rules import Round
from benchmark.methods._training.scaling import Standardiser


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Array
    """Training rows with a question left."""
    points: Array
    opened: Array
    """The points of the images that earlier rounds asked about."""

    @classmethod
    def sample(cls, current: Round, size: int, wanted: int | None = None) -> Self:
        """About `size` seeded rows, to choose `wanted` from. Unopened ones, while they last."""
        wanted = wanted or current.images
        embeddings = current.data.train.embeddings
        is_opened = np.asarray(current.asked.any(axis=1))
        fresh = current.candidates[~is_opened[current.candidates]]
        rows = fresh if len(fresh) >= wanted else current.candidates[:wanted]
        rows = round_random(current).permutation(rows)[: max(size, 2 * wanted)]
        scaler = Standardiser.fit(embeddings)
        return cls(rows, *(scaler.to_sphere(embeddings[each]) for each in (rows, is_opened)))


def round_random(current: Round) -> np.random.RandomState:
    """The same numbers for the same seed and round, also after a restart."""
    return np.random.RandomState([current.data.seed, int(current.asked.any(axis=1).sum())])


def predicted_probabilities(current: Round, rows: Array) -> Array:
    """(rows, activations), by the method of the round before."""
    assert current.method is not None
    prediction = current.method.predict(current.data.train.select(rows)).as_arrays()
    if prediction.concept_probabilities is None:
        raise NotImplementedError("this acquisition rule needs a method with concept probabilities")
    return prediction.concept_probabilities
