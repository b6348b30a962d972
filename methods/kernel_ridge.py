"""RBF kernel ridge regression on the concept labels: non-linear like the GP, and nothing more."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.layout import ConceptLayout, concept_probabilities
from benchmark.methods._concepts.platt import fit_platt
from benchmark.methods._concepts.prevalence import smoothed_prevalence
from benchmark.methods._contract import About, Inputs, Prediction, TrainingData
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._method import Method
from benchmark.methods._solvers.ridge import Ridge
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array, tensor
from benchmark.metrics import decide_concepts, f1_thresholds

_LENGTHSCALES = (0.5, 0.71, 1.0, 1.41, 2.0, 4.0)
_RIDGES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_SEARCH_ROWS, _SEARCH_GROUPS = 600, 4
_BLOCK_ROWS = 2_048
# Sets how far a concept's Platt slope may leave the shared one. Chosen on validation splits.
_OUTPUT_SCALE = 3.0
_LEAST_SLOPE = 0.1


def rbf(left: Array, right: Array, lengthscale: float) -> Array:
    """exp(−‖a − b‖² / 2 lengthscale²), for rows of length 1."""
    return np.asarray(np.exp((left @ right.T - 1) / np.float32(lengthscale**2)))


def _groups(annotations: Array, schema: Schema) -> list[tuple[Array, Array]]:
    """The rows and activations of concepts that were asked of the same images, largest first."""
    patterns, pattern_of = np.unique(annotations >= 0, axis=1, return_inverse=True)
    groups = [
        (np.flatnonzero(rows), np.flatnonzero(pattern_of.ravel()[schema.owners] == index))
        for index, rows in enumerate(patterns.T)
        if rows.any()
    ]
    return sorted(groups, key=lambda group: -len(group[0]) * len(group[1]))


class KernelRidge(Method):
    name = "kernel-ridge"
    about = About(description="Kernel ridge regression for each concept.")

    @dataclass(frozen=True)
    class Config:
        lengthscale: PositiveFloat | None = None
        ridge: PositiveFloat | None = None
        most_images: PositiveInt = 8_000
        thresholds: bool = True

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        self._scaler = Standardiser.fit(data.train.embeddings)
        rows = np.random.RandomState(data.seed).permutation(data.annotated_rows)
        rows = rows[: self.config.most_images]
        self._points = self._scaler.to_sphere(data.train.embeddings[rows])
        annotations = data.annotations[rows]
        prevalence = smoothed_prevalence(annotations, data.schema)
        targets = (data.schema.activations(annotations) - prevalence).astype(np.float32)
        groups = _groups(annotations, data.schema)
        self._lengthscale, self._ridge = self._search(targets, groups[:_SEARCH_GROUPS])

        self._weights, left_out = np.zeros_like(targets), np.zeros_like(targets)
        for own, columns in groups:
            kernel = rbf(self._points[own], self._points[own], self._lengthscale)
            block = np.ix_(own, columns)
            ridge = Ridge(kernel, self._ridge)
            self._weights[block] = ridge.solve(targets[block])
            left_out[block] = ridge.left_out(targets[block])
        slope, self._intercept = fit_platt(_OUTPUT_SCALE * left_out, annotations, data.schema)
        # A value seen once is never predicted when left out, which must not reverse its scores.
        self._slope = _OUTPUT_SCALE * np.maximum(slope, _LEAST_SLOPE)
        logits = self._logits(data.train)
        self.head = fit_head(self._scores(logits), self._scores(self._logits(data.val)), data)
        self._thresholds = np.full(data.schema.width, 0.5)
        if self.config.thresholds:
            self._thresholds = f1_thresholds(concept_probabilities(logits, data.schema))

    def _search(self, targets: Array, groups: list[tuple[Array, Array]]) -> tuple[float, float]:
        """The lengthscale and ridge with the least leave-one-out squared error."""
        lengthscales = [self.config.lengthscale] if self.config.lengthscale else _LENGTHSCALES
        ridges = [self.config.ridge] if self.config.ridge else _RIDGES
        errors = dict.fromkeys(product(lengthscales, ridges), 0.0)
        for (rows, columns), lengthscale in product(groups, lengthscales):
            points = self._points[rows[:_SEARCH_ROWS]]
            own = targets[np.ix_(rows[:_SEARCH_ROWS], columns)]
            kernel = rbf(points, points, lengthscale)
            for ridge in ridges:
                misses = Ridge(kernel, ridge).left_out(own) - own
                errors[lengthscale, ridge] += np.square(misses).sum()
        return min(errors, key=errors.__getitem__)

    def _logits(self, inputs: Inputs) -> Array:
        outputs = np.empty((len(inputs), self._schema.width), dtype=np.float32)
        for start in range(0, len(inputs), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            points = self._scaler.to_sphere(inputs.embeddings[rows])
            outputs[rows] = rbf(points, self._points, self._lengthscale) @ self._weights
        return np.asarray(self._slope * outputs + self._intercept)

    def _scores(self, logits: Array) -> Array:
        return array(ConceptLayout(self._schema).log_odds(tensor(logits)))

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        logits = self._logits(inputs)
        scores = self._scores(logits)
        probabilities = concept_probabilities(logits, self._schema)
        return Prediction(
            concept_scores=scores,
            concept_probabilities=probabilities,
            concept_decisions=decide_concepts(probabilities, self._thresholds, self._schema.owners),
            task_probabilities=self.head.probabilities(scores),
        )

    def details(self) -> dict[str, Any]:
        return {"lengthscale": self._lengthscale, "ridge": self._ridge, "images": len(self._points)}
