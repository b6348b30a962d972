"""Linear probes on frozen embeddings, regularised by cross-validation within their own labels."""

from dataclasses import dataclass
from typing import Any

from pydantic import PositiveFloat

from benchmark._common import Array
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._contract import About, Inputs, Prediction, Supervision, TrainingData
from benchmark.methods._heads.common import PAPER_HEAD, HeadConfig
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._method import Method
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._training.scaling import Standardiser
from benchmark.metrics import decide_concepts, f1_thresholds


class LpBudget(Method):
    name = "lp-budget"
    about = About(
        description="A logistic regression for each concept, on frozen embeddings.",
        is_quick=True,
        presets=PAPER_HEAD,
    )

    @dataclass(frozen=True)
    class Config(HeadConfig):
        c: PositiveFloat | None = None
        thresholds: bool = False

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        points = self._fit_points(data)
        self._weight, self._bias = self._fit_probes(points, data)
        scores = points @ self._weight + self._bias
        self.head = fit_head(scores, self._logits(data.val), data)
        self._thresholds = None
        if self.config.thresholds:
            self._thresholds = f1_thresholds(concept_probabilities(scores, data.schema))

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        scores = self._logits(inputs)
        decisions = None
        probabilities = concept_probabilities(scores, self._schema)
        if self._thresholds is not None:
            decisions = decide_concepts(probabilities, self._thresholds, self._schema.owners)
        return Prediction(
            concept_scores=scores,
            concept_probabilities=probabilities,
            concept_decisions=decisions,
            task_probabilities=self.head.probabilities(scores),
        )

    def details(self) -> dict[str, Any]:
        return {"c": self._c}

    def _fit_probes(self, points: Array, data: TrainingData) -> tuple[Array, Array]:
        rows = data.annotated_rows
        probes = Probes(points[rows], data.annotations[rows], data.schema, data.device)
        self._c = self.config.c or probes.cross_validate(data.seed)
        return probes.fit(self._c)

    def _fit_points(self, data: TrainingData) -> Array:
        """Prepare `_points`, and give those of the training images."""
        self._scaler = Standardiser.fit(data.train.embeddings)
        return self._points(data.train)

    def _points(self, inputs: Inputs) -> Array:
        return self._scaler.to_sphere(inputs.embeddings)

    def _logits(self, inputs: Inputs) -> Array:
        logits: Array = self._points(inputs) @ self._weight + self._bias
        return logits


class LpAll(LpBudget):
    name = "lp-all"
    about = About(
        description="lp-budget with every concept label.", is_quick=True, presets=PAPER_HEAD
    )
    supervision = Supervision.FULL
