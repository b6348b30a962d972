"""Small data with known answers, in every form that a method can need."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Concept, Images, Schema
from benchmark.methods import (
    READ_EMBEDDINGS,
    READ_TOKENS,
    DeclaredModels,
    Detections,
    Inputs,
    Need,
    TrainingData,
)

SCHEMA = Schema(
    (
        Concept.binary("striped"),
        Concept.categorical("colour", ("red", "green", "blue")),
        Concept.binary("round"),
    )
)
_DIMENSIONS = 24
_GRID = 4
_NOISE = 0.15


@dataclass(frozen=True, eq=False)
class _Swatches(Images):
    """Pictures with one horizontal band for each activation, bright where it is present."""

    activations: Array

    def __len__(self) -> int:
        return len(self.activations)

    def open(self, row: int) -> Image.Image:
        bands = Image.fromarray((40 + 180 * self.activations[row, :, None]).astype(np.uint8))
        return bands.resize((32, 32), Image.Resampling.NEAREST).convert("RGB")

    def select(self, rows: Array) -> "_Swatches":
        return _Swatches(self.activations[rows])

    def digest(self, row: int) -> str:
        return str(self.activations[row])


class _TinyModels:
    def cnn(self) -> Any:
        import timm

        return timm.create_model("test_resnet", num_classes=0)

    def embed(self, images: Images) -> Array:
        small = [
            images.open(row).convert("L").resize((1, _DIMENSIONS)) for row in range(len(images))
        ]
        return np.array(small, dtype=np.float32)[:, :, 0] / 255


@dataclass(frozen=True, eq=False)
class Planted:
    """Data in which every input form carries the concepts, and the task follows from them."""

    data: TrainingData
    val_truth: Array
    truth: Array
    """The training images' concepts."""
    test: Inputs
    test_concepts: Array
    test_labels: Array


def _patch_tokens(active: Array, directions: Array) -> Array:
    """(images, rows, columns, dimensions) noise; a present activation marks one random patch."""
    random = np.random.RandomState(len(active))
    tokens = _NOISE * random.randn(len(active), _GRID**2, _DIMENSIONS)
    images, activations = np.nonzero(active)
    patches = random.randint(_GRID**2, size=len(images))
    np.add.at(tokens, (images, patches), directions[activations])
    return tokens.reshape(-1, _GRID, _GRID, _DIMENSIONS).astype(np.float16)


def planted(needs: frozenset[Need], rows: int = 120) -> Planted:
    random = np.random.RandomState(0)
    texts = np.linalg.qr(random.randn(_DIMENSIONS, SCHEMA.width))[0].T.astype(np.float32)
    to_cnn = random.randn(_DIMENSIONS, 16)

    def draw(count: int) -> tuple[Inputs, Array, Array]:
        concepts = random.randint(0, [2, 3, 2], (count, len(SCHEMA))).astype(np.int16)
        active = SCHEMA.activations(concepts)
        embeddings = active @ texts + _NOISE * random.randn(count, _DIMENSIONS)
        embedded = needs & READ_EMBEDDINGS
        inputs = Inputs(
            count=count,
            embeddings=embeddings[:, : _DIMENSIONS if embedded else 0].astype(np.float32),
            cnn_features=(embeddings @ to_cnn).astype(np.float32)
            if Need.CNN_FEATURES in needs
            else None,
            pixels=_Swatches(active) if Need.PIXELS in needs else None,
            patch_tokens=_patch_tokens(active, texts) if needs & READ_TOKENS else None,
            image_text_embeddings=embeddings.astype(np.float32)
            if Need.IMAGE_TEXT_VIEW in needs
            else None,
            true_concepts=concepts if Need.TRUE_CONCEPTS in needs else None,
        )
        if Need.ZOOM in needs:
            zoom = Inputs(
                count=count, embeddings=inputs.embeddings, patch_tokens=inputs.patch_tokens
            )
            inputs = replace(inputs, zoom=zoom, zoom_boxes=np.tile([0.0, 0, 1, 1], (count, 1)))
        return inputs, concepts, concepts[:, 1].astype(np.int64)

    (train, truth, labels), (val, val_truth, val_labels), test = draw(rows), draw(40), draw(60)
    found = 0.05 + 0.5 * SCHEMA.activations(truth) + 0.05 * random.rand(rows, SCHEMA.width)
    boxes = np.tile(np.array([0.0, 0, 1, 1]), (rows, SCHEMA.width, 1))
    data = TrainingData(
        schema=SCHEMA,
        classes=("cherry", "lime", "plum"),
        train=train,
        labels=labels,
        annotations=np.full_like(truth, UNKNOWN),
        val=val,
        val_labels=val_labels,
        seed=0,
        text_embeddings=texts if needs & {Need.TEXT_EMBEDDINGS, Need.IMAGE_TEXT_VIEW} else None,
        detections=Detections(np.arange(rows), found, boxes, None)
        if Need.DETECTIONS in needs
        else None,
        models=DeclaredModels(_TinyModels(), needs),
        subgroups=truth[:, 0] if Need.SUBGROUPS in needs else None,
        val_subgroups=val_truth[:, 0] if Need.SUBGROUPS in needs else None,
    )
    return Planted(data, val_truth, truth, *test)
