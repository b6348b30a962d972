"""Each concept is a vote among the nearest images that are annotated for it."""

from dataclasses import dataclass

import numpy as np

from benchmark.methods import Inputs, Method, Prediction, TrainingData, fit_head


class NearestNeighbours(Method):
    name = "knn"
    files = ()  # It reads none, so its finished cells can be reused.

    @dataclass(frozen=True)
    class Config:
        sharpness: float = 20.0

    def fit(self, data: TrainingData) -> None:
        self.centre = data.train.embeddings.mean(axis=0)
        self.points = self.directions(data.train.select(data.annotated_rows))
        self.truth = data.schema.activations(data.annotations[data.annotated_rows])  # NaN: unknown
        self.head = fit_head(self.votes(data.train), self.votes(data.val), data)

    def directions(self, inputs: Inputs) -> np.ndarray:
        centred = inputs.embeddings - self.centre
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)

    def votes(self, inputs: Inputs) -> np.ndarray:
        weights = np.exp(self.config.sharpness * self.directions(inputs) @ self.points.T)
        return (weights @ (self.truth == 1) + 0.5) / (weights @ (self.truth >= 0) + 1)

    def predict(self, inputs: Inputs) -> Prediction:
        votes = self.votes(inputs)
        return Prediction(
            concept_scores=votes,
            concept_probabilities=votes,
            task_probabilities=self.head.probabilities(votes),
        )
