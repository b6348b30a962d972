"""A control that never looks for a concept: it predicts the class, and reads a table.

p(concept | image) = Σ_class p(class | image) · table[class]. Wherever this does as well as a
method, that method's concept scores may show no more than that it recognises classes.
"""

from typing import Any

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import Inputs, Prediction, TrainingData
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._method import Method
from benchmark.methods._parts.numerics import smoothed_prevalence
from benchmark.methods._parts.task_probe import TaskProbe

_PRIOR_COUNTS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


def class_table(data: TrainingData) -> tuple[Array, float]:
    """(classes, activations) shares (yes + m · prevalence) / (answers + m), and m.

    The prior count m has the least leave-one-out Brier score on the annotations.
    """
    rows, prevalence = data.annotated_rows, smoothed_prevalence(data.annotations, data.schema)
    truth, labels = data.schema.activations(data.annotations[rows]), data.labels[rows]
    is_yes, is_known = truth == 1, ~np.isnan(truth)
    members = np.equal.outer(np.arange(len(data.classes)), labels).astype(np.float64)
    yes, answers = members @ is_yes, members @ is_known

    def left_out_brier(count: float) -> float:
        shares = (yes[labels] - is_yes + count * prevalence) / (answers[labels] - is_known + count)
        return float(np.square(shares - is_yes)[is_known].sum())

    count = min(_PRIOR_COUNTS, key=left_out_brier)
    return (yes + count * prevalence) / (answers + count), count


class ClassLookup(Method):
    name = "class-lookup"

    def fit(self, data: TrainingData) -> None:
        self._probe = TaskProbe.fit(data)
        self._table, self._prior_count = class_table(data)
        self.head = fit_head(self._looked_up(data.train), self._looked_up(data.val), data)

    def _looked_up(self, inputs: Inputs) -> Array:
        return np.asarray((self._probe(inputs) @ self._table).clip(0, 1), dtype=np.float32)

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        probabilities = self._looked_up(inputs)
        return Prediction(
            concept_scores=probabilities,
            concept_probabilities=probabilities,
            task_probabilities=self.head.probabilities(probabilities),
        )

    def details(self) -> dict[str, Any]:
        return {"prior_count": self._prior_count}
