"""A task head on true concept values, learned without having them."""

from dataclasses import dataclass, replace

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._heads.dense import fit_head

_LEAST_ROWS = 3_000


@dataclass(frozen=True, eq=False)
class ConceptProbabilities:
    """One split's, each (images, activations)."""

    given_class: Array
    """p(concept | image, true class), or the answer where there is one."""
    predicted: Array
    """p(concept | image), as at test time."""


def _draw(probabilities: Array, schema: Schema, random: np.random.RandomState) -> Array:
    """(images, activations) 0/1: one value of every concept."""
    chance = random.rand(len(probabilities), len(schema))
    values = np.empty(chance.shape, dtype=np.int16)
    for index, (concept, columns) in enumerate(zip(schema.concepts, schema.slices, strict=True)):
        below = probabilities[:, columns].cumsum(axis=1) < chance[:, [index]]
        values[:, index] = ~below[:, 0] if concept.is_binary else below[:, :-1].sum(axis=1)
    return schema.activations(values)


def fit_head_to_values(
    train: ConceptProbabilities, val: ConceptProbabilities, data: TrainingData, drawn_share: float
) -> Head:
    """Most rows that the head sees are 0/1 values, drawn from `given_class`.

    A draw has no shades from which the class could be read, so the head must learn what the values
    themselves say, and an expert's true values are inputs like those it was fitted on. The other
    rows are predictions, which teach it where to decide between doubtful concepts.
    """
    random = np.random.RandomState(data.seed)

    def examples(split: ConceptProbabilities, labels: Array) -> tuple[Array, Array]:
        rows = np.tile(np.arange(len(labels)), -(-_LEAST_ROWS // max(len(labels), 1)))
        drawn = _draw(split.given_class[rows], data.schema, random)
        is_drawn = random.rand(len(rows), 1) < drawn_share
        return np.where(is_drawn, drawn, split.predicted[rows]), labels[rows]

    scores, labels = examples(train, data.labels)
    val_scores, val_labels = examples(val, data.val_labels)
    return fit_head(scores, val_scores, replace(data, labels=labels, val_labels=val_labels))
