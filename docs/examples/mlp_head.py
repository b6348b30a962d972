"""A sequential CBM whose head is a small network, so it defines its own corrections and state."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Ridge
from torch import Tensor, as_tensor, nn, no_grad, optim

from benchmark.datasets import Schema
from benchmark.methods import Inputs, Method, Prediction, State, TrainingData


class MlpHead(Method):
    name = "mlp-head"
    files = ()

    @dataclass(frozen=True)
    class Config:
        hidden: int = 32
        steps: int = 200

    def fit(self, data: TrainingData) -> None:
        self.build(data.schema, data.classes)
        truth = data.schema.activations(data.annotations)  # NaN: unknown
        self.weight = np.zeros((data.train.embeddings.shape[1], data.schema.width), np.float32)
        self.bias = np.full(data.schema.width, 0.5, np.float32)
        for column, values in enumerate(truth.T):
            if (rows := np.flatnonzero(~np.isnan(values))).size:
                ridge = Ridge(alpha=10.0).fit(data.train.embeddings[rows], values[rows])
                self.weight[:, column], self.bias[column] = ridge.coef_, ridge.intercept_
        # The head sees true values where they are known, so that it learns to trust corrections.
        concepts = self.concepts(data.train, data.annotations)
        optimiser = optim.Adam(self.network.parameters(), 0.01, weight_decay=1e-3)
        for _ in range(self.config.steps):
            optimiser.zero_grad()
            nn.functional.cross_entropy(self.network(concepts), as_tensor(data.labels)).backward()
            optimiser.step()

    def build(self, schema: Schema, classes: tuple[str, ...]) -> None:
        self.schema, hidden = schema, self.config.hidden
        layers = nn.Linear(schema.width, hidden), nn.ReLU(), nn.Linear(hidden, len(classes))
        self.network = nn.Sequential(*layers)

    def concepts(self, inputs: Inputs, known: np.ndarray) -> Tensor:
        predicted = (inputs.embeddings @ self.weight + self.bias).clip(0, 1)
        truth = self.schema.activations(known)
        return as_tensor(np.where(np.isnan(truth), predicted, truth)).float()

    @no_grad()
    def intervene(self, inputs: Inputs, known: np.ndarray) -> np.ndarray:
        return softmax(self.network(self.concepts(inputs, known)).numpy(), axis=1)

    def predict(self, inputs: Inputs) -> Prediction:
        nothing = np.full((len(inputs), len(self.schema)), -1)
        concepts = self.concepts(inputs, nothing).numpy()
        return Prediction(
            concept_scores=concepts,
            concept_probabilities=concepts,
            task_probabilities=self.intervene(inputs, nothing),
        )

    def get_state(self) -> State:
        layers = {name: values.numpy() for name, values in self.network.state_dict().items()}
        return State(layers | {"weight": self.weight, "bias": self.bias})

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        self.build(schema, classes)
        self.weight, self.bias = state.arrays["weight"], state.arrays["bias"]
        layers = {name: as_tensor(state.arrays[name]) for name in self.network.state_dict()}
        self.network.load_state_dict(layers)
