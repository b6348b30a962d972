"""A CNN that is fine-tuned on every concept label, and stops early on validation concepts."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from benchmark.datasets import Images
from benchmark.methods import Inputs, Method, Need, Prediction, Supervision, TrainingData, fit_head


def known_loss(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    known = ~truth.isnan()
    losses = nn.functional.binary_cross_entropy_with_logits
    return losses(logits[known], truth[known], reduction="sum") / len(truth)


class FineTuned(Method):
    name = "fine-tuned"
    supervision = Supervision.FULL
    needs = frozenset({Need.PIXELS, Need.CNN})
    files = ()

    @dataclass(frozen=True)
    class Config:
        size: int = 96
        epochs: int = 8
        learning_rate: float = 1e-3

    def fit(self, data: TrainingData) -> None:
        cnn = data.models.cnn()
        layers = (
            nn.BatchNorm2d(3, affine=False),
            cnn,
            nn.Linear(cnn.num_features, data.schema.width),
        )
        self.network = nn.Sequential(*layers).to(data.device)  # It is saved as it is.
        truth = data.schema.activations(data.annotations)  # NaN: unknown
        val_truth = torch.tensor(data.schema.activations(data.validation_concepts()))  # Counted.
        pictures = data.train.pixels.as_dataset(self.config.size, truth)
        loader = DataLoader(pictures, min(32, len(truth)), shuffle=True, drop_last=True)
        optimiser = torch.optim.Adam(self.network.parameters(), self.config.learning_rate)
        checks = []
        for _ in range(self.config.epochs):
            self.network.train()
            for pixels, targets in loader:
                optimiser.zero_grad()
                known_loss(self.network(pixels.to(data.device)), targets.to(data.device)).backward()
                optimiser.step()
            loss = known_loss(torch.tensor(self.logits(data.val.pixels)), val_truth).item()
            if not checks or loss <= min(checks):
                best = copy.deepcopy(self.network.state_dict())
            checks.append(loss)
        self.network.load_state_dict(best)
        self.head = fit_head(self.logits(data.train.pixels), self.logits(data.val.pixels), data)

    @torch.no_grad()
    def logits(self, pictures: Images) -> np.ndarray:
        device = next(self.network.eval().parameters()).device
        batches = DataLoader(pictures.as_dataset(self.config.size), 64)
        return torch.cat([self.network(batch.to(device)) for batch in batches]).cpu().numpy()

    def predict(self, inputs: Inputs) -> Prediction:
        logits = self.logits(inputs.pixels)
        return Prediction(
            concept_scores=logits,
            concept_probabilities=torch.tensor(logits).sigmoid().numpy(),
            task_probabilities=self.head.probabilities(logits),
        )
