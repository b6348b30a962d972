"""The concept scores that stand for a true value, when an expert corrects a concept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Concept, Schema
from benchmark.methods._state import storable

CERTAINTY = 0.99
"""The least probability that a corrected concept gives to its true value."""
_SATURATED = 1e-6
_SAME = 1e-3

Link = Callable[[Array], Array]
"""From one concept's (images, activations) probabilities to scores."""


def _identity(probabilities: Array) -> Array:
    return probabilities


def _logit(probabilities: Array) -> Array:
    clipped = np.clip(probabilities, _SATURATED, 1 - _SATURATED)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))


def _centred_log(probabilities: Array) -> Array:
    logs = np.log(np.maximum(probabilities, _SATURATED))
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def _certain(concept: Concept) -> Array:
    """(2, activations) probabilities: each activation's when false, then each one's when true."""
    false = (1 - CERTAINTY) / (len(concept.values) - 1)
    return np.tile([[false], [CERTAINTY]], concept.width)


def _linked(link: Link, concept: Concept) -> Array:
    """`link` of `_certain`. A softmax's logits are centred with one true value among the false."""
    if link is not _centred_log:
        return link(_certain(concept))
    logs = np.log(_certain(concept))
    return np.asarray(logs - (logs[1] + (concept.width - 1) * logs[0]) / concept.width)


def _infer(concept: Concept, scores: Array, probabilities: Array) -> Array:
    """(2, activations) scores at which this concept's own probabilities would be `_certain`."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    inverses: dict[Link, Array] = {_identity: scores, _logit: (1 + np.tanh(scores / 2)) / 2}
    if not concept.is_binary:
        inverses[_centred_log] = odds / odds.sum(axis=1, keepdims=True)
    for link, implied in inverses.items():
        if np.allclose(implied, probabilities, atol=_SAME):
            return _linked(link, concept) + (scores.mean() if link is _centred_log else 0)

    # Scores on any other scale: score ≈ intercept + slope · link(p), for the link that fits best.
    centred_scores = scores - scores.mean(axis=0)
    fits = []
    for link in inverses:
        linked = link(probabilities)
        centred = linked - linked.mean(axis=0)
        slope = (centred * centred_scores).mean(axis=0) / np.maximum(centred.var(axis=0), 1e-12)
        misfit = np.square(centred_scores - slope * centred).sum()
        ends = scores.mean(axis=0) + slope * (_linked(link, concept) - linked.mean(axis=0))
        fits.append((misfit, ends))
    return np.asarray(min(fits, key=lambda fit: fit[0])[1])


@storable
@dataclass(frozen=True, eq=False)
class TrueScores:
    schema: Schema
    absent: Array
    """(activations,) the score of a true 0."""
    present: Array

    @classmethod
    def of_logits(cls, schema: Schema) -> Self:
        """For scores under a sigmoid, or centred ones under a softmax."""
        ends = [_linked(_logit if c.is_binary else _centred_log, c) for c in schema.concepts]
        return cls(schema, *np.hstack(ends).astype(np.float32))

    @classmethod
    def infer(cls, schema: Schema, scores: Array, probabilities: Array) -> Self:
        """From how a method's own scores and probabilities go together. No label is used."""
        scores, probabilities = scores.astype(np.float64), probabilities.astype(np.float64)
        ends = [
            _infer(concept, scores[:, columns], probabilities[:, columns])
            for concept, columns in zip(schema.concepts, schema.slices, strict=True)
        ]
        return cls(schema, *np.hstack(ends).astype(np.float32))

    def no_weaker_than(self, scores: Array, decisions: Array) -> Self:
        """Moved out to the median score of each decision, where the method is surer than that.

        Probability 0.99 is a logit of 4.6. If a method's own logits are around 12, writing 4.6
        would make a confirmed concept count for less with the head than it did unconfirmed.
        """
        absent, present = (
            np.ma.median(np.ma.masked_array(scores, decisions != value), axis=0).filled(np.nan)
            for value in (0, 1)
        )
        return type(self)(self.schema, np.fmin(self.absent, absent), np.fmax(self.present, present))

    def correct(self, scores: Array, known: Array) -> Array:
        """`scores` with the (images, concepts) value indices of `known` set; −1 leaves one."""
        truth = self.schema.activations(known)
        return np.where(np.isnan(truth), scores, np.where(truth == 1, self.present, self.absent))
