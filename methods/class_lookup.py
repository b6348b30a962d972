"""A control that never looks for a concept: it predicts the class, and reads a table.

p(concept | image) = Σ_class p(class | image) · table[class]. Wherever this does as well as a
method, that method's concept scores may show no more than that it recognises classes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmark._common import Array
from benchmark.methods._concepts.prevalence import smoothed_prevalence
from benchmark.methods._contract import About, Inputs, Prediction, Role, TrainingData
from benchmark.methods._features.task_probe import TaskProbe
from benchmark.methods._method import Corrector, Method
from benchmark.metrics import decide_concepts, f1_thresholds

_PRIOR_COUNTS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_LEAST_PROBABILITY = 1e-12


def class_table(data: TrainingData) -> tuple[Array, float]:
    """(classes, activations) shares (yes + m · prevalence) / (answers + m), and m.

    The prior count m has the least leave-one-out Brier score on the annotations.
    """
    rows = data.annotated_rows
    prevalence = smoothed_prevalence(data.annotations, data.schema)
    truth = data.schema.activations(data.annotations[rows])
    labels = data.labels[rows]
    is_yes = truth == 1
    is_known = ~np.isnan(truth)
    members = np.equal.outer(np.arange(len(data.classes)), labels).astype(np.float64)
    yes, answers = members @ is_yes, members @ is_known

    def left_out_brier(count: float) -> float:
        shares = (yes[labels] - is_yes + count * prevalence) / (answers[labels] - is_known + count)
        return float(np.square(shares - is_yes)[is_known].sum())

    count = min(_PRIOR_COUNTS, key=left_out_brier)
    return (yes + count * prevalence) / (answers + count), count


class ClassLookup(Method):
    name = "class-lookup"
    about = About(role=Role.CLASS_ONLY, is_quick=True)
    bypasses_concepts = True

    @dataclass(frozen=True)
    class Config:
        thresholds: bool = True

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        self._probe = TaskProbe.fit(data)
        self._table, self._prior_count = class_table(data)
        self._thresholds = np.full(data.schema.width, 0.5)
        if self.config.thresholds:
            self._thresholds = f1_thresholds(self._probe(data.train) @ self._table)

    def predict(self, inputs: Inputs) -> Prediction:
        classes = self._probe(inputs)
        concepts = (classes @ self._table).clip(0, 1)
        return Prediction(
            concept_scores=concepts,
            concept_probabilities=concepts,
            concept_decisions=decide_concepts(concepts, self._thresholds, self._schema.owners),
            task_probabilities=classes,
        )

    def corrector(self, inputs: Inputs) -> Corrector:
        """By Bayes' rule: p(class | image) · Π p(known value | class)."""
        log_prior = np.log(self.predict(inputs).as_arrays().task_probabilities + _LEAST_PROBABILITY)

        def corrected(known: Array) -> Array:
            truth = self._schema.activations(known)
            absent = (truth == 0) & self._schema.binary
            evidence = (truth == 1) @ np.log(self._table.T) + absent @ np.log1p(-self._table.T)
            return np.asarray(softmax(log_prior + evidence, axis=1))

        return corrected

    def details(self) -> dict[str, Any]:
        return {"prior_count": self._prior_count}
