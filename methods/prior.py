"""Prevalence alone: calibrated and useless, the floor of every table."""

import numpy as np

from benchmark.methods._concepts.prevalence import smoothed_prevalence
from benchmark.methods._contract import About, Head, Inputs, Prediction, Role, TrainingData
from benchmark.methods._method import Method


class Prior(Method):
    name = "prior"
    about = About(role=Role.FLOOR, is_quick=True)
    needs = frozenset()

    def fit(self, data: TrainingData) -> None:
        self._prevalence = smoothed_prevalence(data.annotations, data.schema)
        counts = np.bincount(data.labels, minlength=len(data.classes))
        self.head = Head(np.zeros((data.schema.width, len(counts))), np.log(counts + 0.5))

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        constant = np.tile(self._prevalence, (len(inputs), 1))
        return Prediction(
            concept_scores=constant,
            concept_probabilities=constant,
            task_probabilities=self.head.probabilities(constant),
        )
