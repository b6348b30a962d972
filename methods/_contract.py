"""What a method is given, and what it must give back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Images, Schema, least_confidence


class Supervision(StrEnum):
    NONE = "none"
    BUDGET = "budget"
    FULL = "full"


class Need(StrEnum):
    """What a method reads, from the cheapest to the dearest to provide."""

    IMAGE_EMBEDDINGS = "image embeddings"
    TEXT_EMBEDDINGS = "text embeddings"
    CNN_FEATURES = "CNN features"
    PIXELS = "pixels"
    DETECTIONS = "detections"


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """Some images, in the forms that the method needs. The other forms are absent."""

    count: int
    embeddings: Array
    """(images, dimensions); no columns unless the method needs image or text embeddings."""
    cnn_features: Array | None = None
    pixels: Images | None = None

    def __len__(self) -> int:
        return self.count

    def select(self, rows: Array) -> "Inputs":
        return Inputs(
            count=len(rows),
            embeddings=self.embeddings[rows],
            cnn_features=None if self.cnn_features is None else self.cnn_features[rows],
            pixels=None if self.pixels is None else self.pixels.select(rows),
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
    """(images, activations), higher for more likely. The task head reads these."""
    concept_probabilities: Array | None
    task_probabilities: Array
    """(images, classes)."""
    concept_decisions: Array | None = None
    """(images, activations) 0/1. By default each concept's most probable value."""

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


class Method(ABC):
    """A concept bottleneck model. A new instance is fitted for every budget step."""

    name: ClassVar[str]
    supervision: ClassVar[Supervision] = Supervision.BUDGET
    needs: ClassVar[frozenset[Need]] = frozenset({Need.IMAGE_EMBEDDINGS})
    acquisition: ClassVar[str] = "random"

    @dataclass(frozen=True)
    class Config:
        """A method's settings: a frozen dataclass in which every field has a default."""

    head: Head | None = None
    """Set it in `fit` to take part in the intervention and sparsity metrics."""

    def __init__(self, config: Any = None) -> None:
        self.config: Any = self.Config() if config is None else config

    @abstractmethod
    def fit(self, data: TrainingData) -> None: ...

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction:
        """Each row's result must not depend on the other rows."""

    def uncertainty(self, inputs: Inputs, schema: Schema) -> Array:
        """(images, concepts), higher where a label is wanted more. By default least confidence."""
        probabilities = self.predict(inputs).as_arrays().concept_probabilities
        if probabilities is None:
            raise NotImplementedError("active acquisition needs probabilities or `uncertainty`")
        return least_confidence(probabilities, schema.owners)

    def fits_every_step(self) -> bool:
        """False to be fitted at the last budget only, which random acquisition allows."""
        return True

    def details(self) -> dict[str, Any]:
        """JSON values that `fit` chose, to be kept in the record."""
        return {}
