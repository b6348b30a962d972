"""A control: the task head on the true concepts, which is the ceiling of interventions."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._concepts.prevalence import smoothed_prevalence
from benchmark.methods._contract import (
    About,
    Inputs,
    Need,
    Prediction,
    Role,
    Supervision,
    TrainingData,
)
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._method import Method


class TrueConcepts(Method):
    name = "true-concepts"
    about = About(role=Role.CEILING, is_quick=True)
    supervision = Supervision.FULL
    needs = frozenset({Need.TRUE_CONCEPTS})

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        self._prevalence = smoothed_prevalence(data.annotations, data.schema)
        train, val = (self._activations(split.true_concepts) for split in (data.train, data.val))
        self.head = fit_head(train, val, data)

    def _activations(self, concepts: Array | None) -> Array:
        """0 or 1, and the prevalence where nobody has said."""
        assert concepts is not None
        truth = self._schema.activations(concepts)
        return np.where(np.isnan(truth), self._prevalence, truth).astype(np.float32)

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        truth = self._activations(inputs.true_concepts)
        return Prediction(
            concept_scores=truth,
            concept_probabilities=truth,
            task_probabilities=self.head.probabilities(truth),
        )

    def intervene(self, inputs: Inputs, known: Array) -> Array:
        assert self.head is not None
        assert inputs.true_concepts is not None
        concepts = np.where(known >= 0, known, inputs.true_concepts)
        return self.head.probabilities(self._activations(concepts))
