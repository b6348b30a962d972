"""Embeddings and detections of a dataset, computed once and then read from the cache."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from benchmark._common import Array, InputError, digest, read_text, reading, suggestion
from benchmark._inputs.cache import RowCache
from benchmark._plugins import ENCODERS, source_hash
from benchmark.datasets import ConceptDataset, Images, fold, readable
from benchmark.methods import (
    Encoder,
    Runtime,
    Weights,
    as_array,
    encode_batches,
    load_encoder,
    locate,
)

# Part of every cache key: raise it with any change to what a model is shown or returns.
FEATURES_VERSION = 1
_TEXT_BATCH = 32


def locate_model(name: str) -> Weights:
    """An encoder plugin, or else a model of one of the libraries."""
    if not ENCODERS.knows(name):
        return locate(name)
    entry = ENCODERS.resolve(name)
    source = name if name in ENCODERS.entries else f"{entry.source}:{entry.attribute}"
    return Weights(entry.name, "plugin", source, source_hash(entry), entry.attribute)


@dataclass(frozen=True)
class Features:
    """One pretrained model, and the cache of its outputs. The model loads only on a miss."""

    weights: Weights
    runtime: Runtime
    cache: Path

    def _rows(self, kind: str, *settings: object) -> RowCache:
        model = self.weights.library, self.weights.architecture, self.weights.revision
        key = digest(FEATURES_VERSION, model, self.runtime.precision, settings)
        return RowCache(self.cache / kind / key)

    @cached_property
    def _encoder(self) -> Encoder:
        if self.weights.library == "plugin":
            encoder: Encoder = ENCODERS.resolve(self.weights.source).load()(self.runtime)
            return encoder
        return load_encoder(self.weights, self.runtime)

    def of_images(self, images: Images) -> tuple[Array, int]:
        """(images, dimensions), and how many were not in the cache."""
        return self._rows("images").fetch(
            images.digests,
            lambda rows: encode_batches(self._encoder, images.select(rows)),
            f"encoding with {self.weights.name}",
        )

    def of_texts(self, texts: Sequence[str]) -> tuple[Array, int]:
        def encode(rows: Array) -> Iterator[Array]:
            for batch in np.array_split(rows, range(_TEXT_BATCH, len(rows), _TEXT_BATCH)):
                with torch.inference_mode():
                    encoded = as_array(self._encoder.encode_texts([texts[row] for row in batch]))
                yield encoded

        keys = [digest(text) for text in texts]
        return self._rows("texts").fetch(keys, encode, f"encoding prompts with {self.weights.name}")

    def detections(
        self,
        dataset: ConceptDataset,
        size: int | None,
        class_concepts: Mapping[int, Sequence[int]] | None,
    ) -> tuple[Array, int]:
        """(images, activations, 5) scores and boxes; zero for what a class's list leaves out.

        A prompt is made of the image's task label and the vocabulary, never of its concepts.
        """
        assert dataset.images is not None
        images, prompts = dataset.images, dataset.schema.prompts
        names = [readable(name.lstrip("0123456789.") or name) for name in dataset.classes]
        asked = [
            list(range(len(prompts)) if class_concepts is None else class_concepts[label])
            for label in range(len(names))
        ]

        def detect(rows: Array) -> Iterator[Array]:
            from benchmark.methods import load_detector

            detector = load_detector(self.weights, self.runtime, size)
            for row in rows:
                label = dataset.labels[row]
                found = np.zeros((1, len(prompts), 5), dtype=np.float32)
                if phrases := tuple(prompts[column] for column in asked[label]):
                    found[0, asked[label]] = detector.detect(
                        images.open(row), names[label], phrases
                    )
                yield found

        keys = [
            digest(picture, names[label], asked[label])
            for picture, label in zip(images.digests, dataset.labels, strict=True)
        ]
        title = f"detecting with {self.weights.name}"
        return self._rows("detections", size, prompts).fetch(keys, detect, title)


def read_class_concepts(path: Path, dataset: ConceptDataset) -> dict[int, list[int]]:
    """A JSON object from class name to concept names or prompts, as activation columns."""
    names = (dataset.schema.prompts, dataset.schema.activation_names)
    columns = {fold(name): column for spelling in names for column, name in enumerate(spelling)}
    with reading(path, 'write {"class": ["concept", ...], ...}'):
        lists = {fold(k): [fold(c) for c in v] for k, v in json.loads(read_text(path)).items()}
    chosen = {}
    for label, name in enumerate(dataset.classes):
        if fold(name) not in lists:
            raise InputError(f"{path}: no list for the class {name!r}; add one")
        for concept in lists[fold(name)]:
            if concept not in columns:
                raise InputError(f"{path}: no concept {concept!r}; {suggestion(concept, columns)}")
        chosen[label] = sorted({columns[concept] for concept in lists[fold(name)]})
    return chosen
