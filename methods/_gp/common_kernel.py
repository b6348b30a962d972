"""One fixed kernel for all concepts, for the choices that come before each concept's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._concepts.prevalence import smoothed_prevalence
from benchmark.methods._contract import TrainingData
from benchmark.methods._solvers.ridge import Ridge

_MOST_ROWS = 640
_VIEWS, _NOISE = 0.4, 0.4


@dataclass(frozen=True, eq=False)
class StandardAnswers:
    """Of at most 640 annotated images. An activation counts if its answers differ."""

    rows: Array
    labels: Array
    targets: Array
    """(rows, activations): (answer − prevalence) / `spread`, and NaN where one does not count."""
    spread: Array
    """(activations,) √(prevalence (1 − prevalence))."""

    @classmethod
    def of(cls, data: TrainingData) -> Self:
        rows = data.annotated_rows
        prevalence = smoothed_prevalence(data.annotations[rows], data.schema)
        spread = np.sqrt(prevalence * (1 - prevalence))
        rows = rows[:: max(-(-len(rows) // _MOST_ROWS), 1)]
        answers = data.schema.activations(data.annotations[rows])
        varies = (answers == 0).any(axis=0) & (answers == 1).any(axis=0)
        targets = np.where(varies, (answers - prevalence) / spread, np.nan)
        return cls(rows, data.labels[rows], targets.astype(np.float32), spread.astype(np.float32))

    def factorised(
        self, views: Array, view_count: int, class_weight: float
    ) -> Iterator[tuple[tuple[Array, ...], Ridge]]:
        """Each block of `targets` that is answered throughout, as an index, with its G.

        G = 1 + 0.4 · mean over views of ⟨x, z⟩ + class_weight · [same class] + 0.4 · I, for the
        (rows, features) `views`.
        """
        same_class = self.labels[:, None] == self.labels
        gram = 1 + _VIEWS / view_count * (views @ views.T) + np.float32(class_weight) * same_class
        patterns: dict[bytes, list[int]] = {}
        for column, is_known in enumerate(~np.isnan(self.targets.T)):
            if is_known.any():
                patterns.setdefault(is_known.tobytes(), []).append(column)
        for columns in patterns.values():
            own = np.flatnonzero(~np.isnan(self.targets[:, columns[0]]))
            yield np.ix_(own, np.array(columns)), Ridge(gram[np.ix_(own, own)], _NOISE)
