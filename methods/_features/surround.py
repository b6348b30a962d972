"""Taking out of an image's features what its surround explains, where no concept needs that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import Inputs
from benchmark.methods._features.subject import surround_tokens
from benchmark.methods._features.views import Projection, tokens_of
from benchmark.methods._gp.common_kernel import StandardAnswers
from benchmark.methods._state import storable

_AXES = 12
_CLASS_WEIGHT = 1.0
_FEWEST_IMAGES = 20
_HARMLESS_SHARE, _STANDARD_ERRORS = 0.01, 2


def _surrounds(inputs: Inputs) -> Array:
    return inputs.once("surrounds", (), lambda: surround_tokens(tokens_of(inputs)))


@storable
@dataclass(frozen=True, eq=False)
class Surround:
    """features ≈ their class's mean + (the surround's leading axes) @ slopes.

    Fitted within classes, so a background that goes with the class is not taken for the class.
    """

    axes: Projection
    slopes: Array

    @classmethod
    def fit(cls, train: Inputs, features: Array, labels: Array) -> Self:
        surrounds = _surrounds(train)
        axes = Projection.fit(surrounds, _AXES)
        within = axes(surrounds)
        for label in np.unique(labels):
            within[labels == label] -= within[labels == label].mean(axis=0)
        # These columns are orthogonal to the classes, so the features need no centring.
        return cls(axes, np.linalg.pinv(within, rtol=1e-4) @ features)

    def removed_from(self, features: Array, inputs: Inputs) -> Array:
        return np.asarray(features - self.axes(_surrounds(inputs)) @ self.slopes)


def is_needless(answers: StandardAnswers, views: Array, without: Array, view_count: int) -> bool:
    """Whether removal adds under 1% to the answers' leave-one-out error, with 2 standard errors.

    The class is given, so a surround earns nothing by going with it. `views`, and the same
    `without` their surround, are those of `answers.rows`.
    """
    if len(answers.rows) < _FEWEST_IMAGES:
        return False

    def errors(points: Array) -> Array:
        squares = np.zeros_like(answers.targets)
        for block, gram in answers.factorised(points, view_count, _CLASS_WEIGHT):
            squares[block] = (answers.targets[block] - gram.left_out(answers.targets[block])) ** 2
        return np.asarray(squares.sum(axis=1))

    before = errors(views)
    harm = errors(without) - before
    most = harm.mean() + _STANDARD_ERRORS * harm.std(ddof=1) / np.sqrt(len(harm))
    return bool(most < _HARMLESS_SHARE * before.mean())
