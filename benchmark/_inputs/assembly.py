"""A dataset in the forms that a method needs, split so that `fit` cannot reach the test rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._common import Array
from benchmark._inputs.features import Features, read_class_concepts
from benchmark.datasets import UNKNOWN, ConceptDataset, Images, shuffled
from benchmark.methods import Detections, Inputs, Need, Runtime, TrainingData, Weights, timm_model

_GROUNDING_DINO_THRESHOLD = 0.15


@dataclass(frozen=True)
class DetectorSettings:
    size: int | None = None
    images: int | None = None
    class_concepts: Path | None = None


@dataclass(frozen=True)
class Models:
    """A cell's pretrained models by role: "backbone", "cnn" and "detector"."""

    weights: Mapping[str, Weights]
    runtime: Runtime
    cache: Path
    detector: DetectorSettings = DetectorSettings()

    def features(self, role: str) -> Features:
        return Features(self.weights[role], self.runtime, self.cache)

    def cnn(self) -> Any:
        return timm_model(self.weights["cnn"], num_classes=0)

    def embed(self, images: Images) -> Array:
        return self.features("backbone").of_images(images)[0]

    def detect(self, dataset: ConceptDataset) -> tuple[Detections, int]:
        """On the training images, or a seeded part of them. Also how many were not cached."""
        from benchmark.methods import is_grounding_dino

        train, listing = dataset.select(dataset.rows("train")), self.detector.class_concepts
        rows = np.sort(shuffled(train.ids, "detector")[: self.detector.images])
        lists = None if listing is None else read_class_concepts(listing, dataset)
        grounding = is_grounding_dino(self.weights["detector"])
        features = self.features("detector")
        found, computed = features.detections(train.select(rows), self.detector.size, lists)
        threshold = _GROUNDING_DINO_THRESHOLD if grounding else None
        return Detections(rows, found[:, :, 0], found[:, :, 1:], threshold), computed


def all_inputs(dataset: ConceptDataset, needs: frozenset[Need], models: Models) -> Inputs:
    embeddings, cnn_features = np.empty((len(dataset), 0), dtype=np.float32), None
    if needs & {Need.IMAGE_EMBEDDINGS, Need.TEXT_EMBEDDINGS}:
        if "backbone" in models.weights:
            assert dataset.images is not None
            embeddings = models.embed(dataset.images)
        else:
            embeddings = np.asarray(dataset.embeddings, dtype=np.float32)
    if Need.CNN_FEATURES in needs:
        assert dataset.images is not None
        cnn_features = models.features("cnn").of_images(dataset.images)[0]
    return Inputs(
        count=len(dataset),
        embeddings=embeddings,
        cnn_features=cnn_features,
        pixels=dataset.images if Need.PIXELS in needs else None,
    )


def training_data(dataset: ConceptDataset, inputs: Inputs, seed: int, device: str) -> TrainingData:
    """The training and validation rows of `inputs`, as yet without annotations."""
    train, val = dataset.rows("train"), dataset.rows("val")
    return TrainingData(
        schema=dataset.schema,
        classes=dataset.classes,
        train=inputs.select(train),
        labels=dataset.labels[train],
        annotations=np.full((len(train), len(dataset.schema)), UNKNOWN, dtype=np.int16),
        val=inputs.select(val),
        val_labels=dataset.labels[val],
        seed=seed,
        device=device,
    )


def split_inputs(
    dataset: ConceptDataset, needs: frozenset[Need], models: Models, seed: int
) -> tuple[TrainingData, Inputs]:
    """All that the method's `fit` gets, and the test inputs."""
    inputs, texts = all_inputs(dataset, needs, models), None
    if Need.TEXT_EMBEDDINGS in needs:
        texts = models.features("backbone").of_texts(dataset.schema.prompts)[0]
    data = replace(
        training_data(dataset, inputs, seed, models.runtime.device),
        text_embeddings=texts,
        detections=models.detect(dataset)[0] if Need.DETECTIONS in needs else None,
        models=models if Need.PIXELS in needs else None,
    )
    return data, inputs.select(dataset.rows("test"))
