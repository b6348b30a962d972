"""A dataset in the forms that a method needs, split so that `fit` cannot reach the test rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark._backbones import Weights, is_grounding_dino
from benchmark._common import Array
from benchmark._inputs.detections import cached_detections, read_class_concepts
from benchmark._inputs.identity import precision_of
from benchmark._inputs.tables import rows_of
from benchmark.datasets import UNKNOWN, ConceptDataset, Images, shuffled
from benchmark.methods import (
    READ_EMBEDDINGS,
    READ_TOKENS,
    DeclaredModels,
    Detections,
    Inputs,
    Need,
    TrainingData,
)

if TYPE_CHECKING:
    from benchmark._backbones import Runtime
    from benchmark._inputs.features import Features

_GROUNDING_DINO_THRESHOLD = 0.15


@dataclass(frozen=True)
class DetectorSettings:
    size: int | None = None
    images: int | None = None
    class_concepts: Path | None = None


@dataclass(frozen=True)
class Models:
    """A cell's pretrained models by role: "backbone", "image_text", "cnn" and "detector"."""

    weights: Mapping[str, Weights]
    runtime: "Runtime"
    cache: Path
    detector: DetectorSettings = DetectorSettings()

    def runtime_of(self, role: str) -> "Runtime":
        precision = precision_of(role, self.weights[role], self.runtime.precision)
        return replace(self.runtime, precision=precision)

    def features(self, role: str) -> "Features":
        from benchmark._inputs.features import Features

        return Features(self.weights[role], self.runtime_of(role), self.cache)

    def cnn(self) -> Any:
        from benchmark._backbones import timm_model

        return timm_model(self.weights["cnn"], num_classes=0)

    def embed(self, images: Images) -> Array:
        from benchmark._protocol import own_random_state

        # Loading a model draws random weights, and a fit must not depend on what is cached.
        with own_random_state():
            return self.features("backbone").of_images(images)[0]

    def detect(
        self, dataset: ConceptDataset, shard: int = 0, shards: int = 1
    ) -> tuple[Detections, int]:
        """On the training images, or a seeded part of them. Also how many were not cached."""
        train = dataset.select(dataset.rows("train"))
        listing = self.detector.class_concepts
        rows = np.sort(shuffled(train.ids, "detector")[: self.detector.images])[shard::shards]
        lists = None if listing is None else read_class_concepts(listing, dataset)
        weights = self.weights["detector"]
        runtime = self.runtime_of("detector")
        found = np.zeros((0, dataset.schema.width, 5), np.float32)
        computed = 0
        if len(rows):
            found, computed = cached_detections(
                train.select(rows), weights, runtime, self.cache, self.detector.size, lists
            )
        threshold = _GROUNDING_DINO_THRESHOLD if is_grounding_dino(weights) else None
        return Detections(rows, found[:, :, 0], found[:, :, 1:], threshold), computed

    def prepare(
        self,
        dataset: ConceptDataset,
        need: Need,
        shard: int = 0,
        shards: int = 1,
        recheck: bool = False,
    ) -> tuple[int, int]:
        """Fill the cache for every `shards`-th picture: how many were computed, of how many.

        Shards may run at once, on any devices or nodes that share the cache. `PATCH_TOKENS` stores
        the embeddings too. `recheck` encodes a few cached pictures again, to vouch for the rest.
        """
        assert dataset.images is not None
        if need == Need.CNN:
            self.cnn()  # Downloads the weights once, before several cells want them.
            return 0, 0
        if need == Need.DETECTIONS:
            detections, computed = self.detect(dataset, shard, shards)
            return computed, len(detections.rows)
        features = self.features("cnn" if need == Need.CNN_FEATURES else "backbone")
        if need == Need.TEXT_EMBEDDINGS:
            return features.of_texts(dataset.schema.prompts)[1], dataset.schema.width
        rows = np.arange(shard, len(dataset), shards)
        images = dataset.images if shards == 1 else dataset.images.select(rows)
        if need == Need.ZOOM:
            if (tokens := features.tokens(images)) is None:
                return 0, 0
            return features.encode(features.zoomed(images, tokens), tokens=True), len(rows)
        computed = features.encode(images, tokens=need == Need.PATCH_TOKENS, recheck=recheck)
        if need == Need.PATCH_TOKENS and dataset.locations is not None:
            features.seen_boxes(images)
        return computed, len(rows)


def picture_inputs(
    images: Images,
    needs: frozenset[Need],
    features: Callable[[str], "Features"],
    rows: Array | None = None,
    *,
    is_cached: bool = True,
) -> Inputs:
    """Any pictures, or some rows of them, in the forms that a method with these needs reads.

    `features` gives the model of a role.
    """
    if rows is not None and not len(rows):  # An empty split still has the widths of the others.
        return picture_inputs(images, needs, features, np.arange(1)).select(rows)
    count = len(images if rows is None else rows)

    def read(role: str, pictures: Images, own: Array | None, with_tokens: bool = False) -> Inputs:
        model = features(role)
        if is_cached:
            # Tokens first, because their pass also embeds.
            tokens = model.tokens(pictures, own) if with_tokens else None
            embeddings = model.of_images(pictures, own)[0]
        else:
            chosen = pictures if own is None else pictures.select(own)
            embeddings, tokens = model.uncached(chosen, with_tokens)
        return Inputs(count=count, embeddings=embeddings, patch_tokens=tokens)

    inputs = Inputs(count=count, embeddings=np.empty((count, 0), np.float32))
    if needs & READ_EMBEDDINGS:
        inputs = read("backbone", images, rows, bool(needs & READ_TOKENS))
    if Need.ZOOM in needs and inputs.patch_tokens is not None:
        zoomed = features("backbone").zoomed(images, inputs.patch_tokens, rows)
        zoom = read("backbone", zoomed, None, with_tokens=True)
        inputs = replace(inputs, zoom=zoom, zoom_boxes=zoomed.boxes)
    if Need.IMAGE_TEXT_VIEW in needs:
        inputs = replace(inputs, image_text_embeddings=read("image_text", images, rows).embeddings)
    if Need.CNN_FEATURES in needs:
        inputs = replace(inputs, cnn_features=read("cnn", images, rows).embeddings)
    if Need.PIXELS in needs:
        inputs = replace(inputs, pixels=images if rows is None else images.select(rows))
    return inputs


def _inputs(dataset: ConceptDataset, rows: Array, needs: frozenset[Need], models: Models) -> Inputs:
    # A dataset's own embeddings stand in for a backbone.
    from_table = needs & READ_EMBEDDINGS if "backbone" not in models.weights else frozenset()
    if dataset.images is None:
        inputs = Inputs(count=len(rows), embeddings=np.empty((len(rows), 0), np.float32))
    else:
        inputs = picture_inputs(dataset.images, needs - from_table, models.features, rows)
    if from_table:
        assert dataset.embeddings is not None
        folder = models.cache / "tables" / dataset.data_hash
        inputs = replace(inputs, embeddings=rows_of(dataset.embeddings, rows, folder))
    if Need.TRUE_CONCEPTS in needs:
        inputs = replace(inputs, true_concepts=dataset.concepts[rows])
    return inputs


def split_inputs(
    dataset: ConceptDataset, needs: frozenset[Need], models: Models, seed: int
) -> tuple[TrainingData, Inputs]:
    """All that the method's `fit` gets, and the test inputs. Large arrays are memory-mapped."""
    train, val, test = (
        _inputs(dataset, dataset.rows(split), needs, models) for split in ("train", "val", "test")
    )
    texts = None
    if Need.TEXT_EMBEDDINGS in needs:
        texts = models.features("backbone").of_texts(dataset.schema.prompts)[0]
    elif train.image_text_embeddings is not None:
        texts = models.features("image_text").of_texts(dataset.schema.prompts)[0]
    data = TrainingData(
        schema=dataset.schema,
        classes=dataset.classes,
        train=train,
        labels=dataset.labels[dataset.rows("train")],
        annotations=np.full((len(train), len(dataset.schema)), UNKNOWN, dtype=np.int16),
        val=val,
        val_labels=dataset.labels[dataset.rows("val")],
        seed=seed,
        device=models.runtime.device,
        precision=models.runtime_of("cnn").precision if "cnn" in models.weights else "fp32",
        text_embeddings=texts,
        detections=models.detect(dataset)[0] if Need.DETECTIONS in needs else None,
        models=DeclaredModels(models, needs),
    )
    if Need.SUBGROUPS in needs:
        names = np.asarray(dataset.subgroups).astype(str)
        codes = np.where(names == "", UNKNOWN, np.unique(names, return_inverse=True)[1])
        data = replace(
            data, subgroups=codes[dataset.rows("train")], val_subgroups=codes[dataset.rows("val")]
        )
    return data, test
