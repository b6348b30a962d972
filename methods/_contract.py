"""What a method is given, and what it must give back."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, Protocol, Self

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Images, Schema
from benchmark.methods._state import storable


class Supervision(StrEnum):
    NONE = "none"
    BUDGET = "budget"
    FULL = "full"


class Need(StrEnum):
    """What a method reads, besides task labels and its annotations."""

    IMAGE_EMBEDDINGS = "image embeddings"
    TEXT_EMBEDDINGS = "text embeddings"
    CNN_FEATURES = "CNN features"
    PIXELS = "pixels"
    DETECTIONS = "detections"
    PATCH_TOKENS = "patch tokens"
    TRUE_CONCEPTS = "true concepts"
    """For the `true-concepts` control alone."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """Some images, in the forms that the method needs. The other forms are absent."""

    count: int
    embeddings: Array
    """(images, dimensions); no columns unless the method needs image or text embeddings."""
    cnn_features: Array | None = None
    pixels: Images | None = None
    patch_tokens: Array | None = None
    """(images, rows, columns, dimensions) in float16; None if the dataset or backbone has none."""
    true_concepts: Array | None = None
    """(images, concepts) value indices, for the `true-concepts` control alone."""

    def __len__(self) -> int:
        return self.count

    def select(self, rows: Array) -> "Inputs":
        return Inputs(
            count=len(rows),
            embeddings=self.embeddings[rows],
            cnn_features=None if self.cnn_features is None else self.cnn_features[rows],
            pixels=None if self.pixels is None else self.pixels.select(rows),
            patch_tokens=None if self.patch_tokens is None else self.patch_tokens[rows],
            true_concepts=None if self.true_concepts is None else self.true_concepts[rows],
        )


@dataclass(frozen=True, eq=False)
class Detections:
    rows: Array
    """The training rows that the detector has seen."""
    scores: Array
    """(rows, activations); 0 for a concept that was not asked about."""
    boxes: Array
    """(rows, activations, 4): left, top, right and bottom, as shares of the image."""
    threshold: float | None
    """The detector's published threshold, if it has one."""


class Models(Protocol):
    """The run's pretrained models, for methods that work on pixels."""

    def cnn(self) -> Any:
        """A fresh timm model without its classifier."""

    def embed(self, images: Images) -> Array:
        """The image-text model's embeddings of further images, such as crops."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingData:
    """All that `fit` may use. Nothing of the test split is in here."""

    schema: Schema
    classes: tuple[str, ...]
    train: Inputs
    labels: Array
    annotations: Array
    """(training images, concepts) value indices, -1 wherever no label has been paid for."""
    val: Inputs
    val_labels: Array
    seed: int
    device: str = "cpu"
    text_embeddings: Array | None = None
    """(activations, dimensions), a row for each prompt of the schema."""
    detections: Detections | None = None
    models: Models | None = None

    @property
    def annotated_rows(self) -> Array:
        """The training images that have at least one concept label."""
        return np.flatnonzero((self.annotations >= 0).any(axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction:
    concept_scores: Array
    """(images, activations), higher for more likely. A linear head reads these."""
    concept_probabilities: Array | None
    task_probabilities: Array
    """(images, classes)."""
    concept_decisions: Array | None = None
    """(images, activations) 0/1. By default each concept's most probable value."""
    concept_vectors: Array | None = None
    """(images, activations, dimensions): what the head reads, if that is more than the scores."""

    def decisions(self, schema: Schema) -> Array:
        if self.concept_decisions is not None:
            return self.concept_decisions
        assert self.concept_probabilities is not None
        return schema.activations(schema.most_probable(self.concept_probabilities))

    def as_arrays(self) -> Self:
        """With tensors and lists as float32 arrays, which is how predictions are stored."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{k: np.asarray(v, np.float32) for k, v in values.items() if v is not None}
        )


@storable
@dataclass(frozen=True, eq=False)
class Head:
    """A linear task head on the concept scores."""

    weight: Array
    """(activations, classes)."""
    bias: Array

    def probabilities(self, scores: Array) -> Array:
        logits = scores @ self.weight + self.bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))
