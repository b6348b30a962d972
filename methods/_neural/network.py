"""What a baseline's network has to define."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from benchmark.datasets import Schema
from benchmark.methods._concepts.layout import ConceptLayout
from benchmark.methods._neural.encoders import ImageEncoder
from benchmark.methods._neural.examples import Examples, Known

BLOCK_ROWS = 512
"""Images that are predicted at a time, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Bottleneck:
    """All that a network computes of some images before any concept is corrected."""

    scores: Tensor
    """(images, activations)."""
    probabilities: Tensor
    carried: Tensor | None = None
    """(images, ...) whatever else the label depends on, such as concept embeddings."""

    def __getitem__(self, rows: slice) -> "Bottleneck":
        carried = None if self.carried is None else self.carried[rows]
        return Bottleneck(self.scores[rows], self.probabilities[rows], carried)


class InputLayer(nn.Linear):
    """A layer that reads the points. Their entries are small, so it has its own learning rate."""


class Network(nn.Module, ABC):
    def __init__(self, encoder: ImageEncoder, schema: Schema, classes: int, config: Any) -> None:
        super().__init__()
        self.encoder, self.classes, self.config = encoder, classes, config
        self.dimensions = len(encoder.scaler.mean)
        self.layout = ConceptLayout(schema)
        self.chosen: dict[str, float] = {}
        """What `fit` has chosen, for the record."""
        self.add_layers()

    @abstractmethod
    def add_layers(self) -> None:
        """Create every parameter and buffer that `encode` and `classify` read."""

    @abstractmethod
    def fit(self, examples: Examples) -> None: ...

    @abstractmethod
    def encode(self, points: Tensor) -> Bottleneck: ...

    @abstractmethod
    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        """(images, classes) logits, with the `known` concepts corrected."""

    def concept_scores(self, bottleneck: Bottleneck) -> Tensor:
        """What the metrics are given. By default `bottleneck.scores` are taken to be logits."""
        return self.layout.log_odds(bottleneck.scores)

    def vectors(self, bottleneck: Bottleneck) -> Tensor | None:
        """(images, activations, size): what the head reads, if that is more than the scores."""
        return None

    def corrected(self, probabilities: Tensor, known: Known | None) -> Tensor:
        """`probabilities` with 0 or 1 for the concepts that are known."""
        if known is None:
            return probabilities
        return torch.lerp(probabilities, known.values, self.layout.spread(known.concepts))

    def concept_loss(self, logits: Tensor, known: Known) -> Tensor:
        """The mean log loss over the (image, concept) pairs that are known."""
        losses = self.layout.log_losses(logits, known.values) * known.concepts
        return losses.sum() / known.concepts.sum().clamp(min=1)
