"""A task head on true concept values, learned from drawn ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.given_class import draw_values
from benchmark.methods._contract import Head, TrainingData

_LEAST_ROWS = 3_000


@dataclass(frozen=True, eq=False)
class DrawnValues:
    """Images of one split, each repeated until there are enough, with a draw of its concepts."""

    rows: Array
    values: Array
    labels: Array

    @classmethod
    def of(
        cls, given_class: Array, labels: Array, schema: Schema, random: np.random.RandomState
    ) -> Self:
        """`given_class` is p(concept | image, true class), or the answer where there is one."""
        rows = np.tile(np.arange(len(labels)), -(-_LEAST_ROWS // max(len(labels), 1)))
        return cls(rows, draw_values(given_class[rows], schema, random), labels[rows])

    def mixed_with(self, predicted: Array, share: float, random: np.random.RandomState) -> Self:
        """With the draws kept in `share` of the rows, and the split's predictions in the others."""
        is_drawn = random.rand(len(self.rows), 1) < share
        return replace(self, values=np.where(is_drawn, self.values, predicted[self.rows]))


def fit_value_head(train: DrawnValues, val: DrawnValues, data: TrainingData) -> Head:
    """A draw has no shades to read the class from, so the head learns what the values say."""
    from benchmark.methods._heads.dense import fit_head  # Reading results must not load torch.

    return fit_head(
        train.values, val.values, replace(data, labels=train.labels, val_labels=val.labels)
    )
