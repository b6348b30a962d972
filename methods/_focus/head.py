"""A task head on true concept values, learned without having them."""

from dataclasses import replace

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._heads.dense import fit_head

_DRAWN_ROWS = 3_000


def _draw(probabilities: Array, schema: Schema, random: np.random.RandomState) -> Array:
    """(images, activations) 0/1: one value of every concept."""
    chance = random.rand(len(probabilities), len(schema))
    values = np.empty(chance.shape, dtype=np.int16)
    for index, (concept, columns) in enumerate(zip(schema.concepts, schema.slices, strict=True)):
        below = probabilities[:, columns].cumsum(axis=1) < chance[:, [index]]
        values[:, index] = ~below[:, 0] if concept.is_binary else below[:, :-1].sum(axis=1)
    return schema.activations(values)


def fit_head_to_values(train: Array, val: Array, data: TrainingData) -> Head:
    """`train` and `val` are p(concept | image, true class). The head sees 0/1 draws from them.

    A draw has no shades from which the class could be read, so the head can only learn what the
    values themselves say, and an expert's true values are inputs like those it was fitted on.
    """
    random, schema = np.random.RandomState(data.seed), data.schema
    answers = schema.activations(data.annotations)
    train = np.where(np.isnan(answers), train, answers)
    rows = np.tile(np.arange(len(train)), -(-_DRAWN_ROWS // len(train)))
    val_rows = np.tile(np.arange(len(val)), -(-_DRAWN_ROWS // max(len(val), 1)))
    drawn = replace(data, labels=data.labels[rows], val_labels=data.val_labels[val_rows])
    return fit_head(_draw(train[rows], schema, random), _draw(val[val_rows], schema, random), drawn)
