"""A control: the task probe with no bottleneck, which shows what the bottleneck costs."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import About, Inputs, Prediction, Role, Supervision, TrainingData
from benchmark.methods._features.task_probe import TaskProbe
from benchmark.methods._method import Method


class BlackBox(Method):
    name = "black-box"
    about = About(role=Role.BLACK_BOX, is_quick=True)
    supervision = Supervision.NONE
    predicts_concepts = False

    def fit(self, data: TrainingData) -> None:
        self._probe = TaskProbe.fit(data)
        self._width = data.schema.width

    def predict(self, inputs: Inputs) -> Prediction:
        no_concepts = np.zeros((len(inputs), self._width), dtype=np.float32)
        return Prediction(
            concept_scores=no_concepts,
            concept_probabilities=None,
            concept_decisions=no_concepts,
            task_probabilities=self._probe(inputs),
        )

    def intervene(self, inputs: Inputs, known: Array) -> Array:
        raise NotImplementedError("the method has no concepts to correct")
