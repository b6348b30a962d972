"""A detector's boxes for a dataset's concepts, computed once and then read from the cache."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from benchmark._backbones import Weights, prefetched
from benchmark._common import Array, InputError, digest, read_text, reading, suggestion
from benchmark._inputs.cache import RowCache
from benchmark._inputs.identity import cache_key
from benchmark.datasets import ConceptDataset, fold, readable

if TYPE_CHECKING:
    from torch import Tensor

    from benchmark._backbones import Runtime


def cached_detections(
    dataset: ConceptDataset,
    weights: Weights,
    runtime: "Runtime",
    cache: Path,
    size: int | None = None,
    class_concepts: Mapping[int, Sequence[int]] | None = None,
) -> tuple[Array, int]:
    """(images, activations, 5) scores and boxes, and how many images were not in the cache.

    They are zero for what a class's list leaves out. A prompt is made of the image's task label
    and the vocabulary, never of its concepts.
    """
    assert dataset.images is not None
    by_class = np.argsort(dataset.labels, kind="stable")
    prompts = dataset.schema.prompts
    images = dataset.images.select(by_class)
    labels = dataset.labels[by_class]
    names = [readable(name.lstrip("0123456789.") or name) for name in dataset.classes]
    asked = [
        list(range(len(prompts)) if class_concepts is None else class_concepts[label])
        for label in range(len(names))
    ]

    def detect(rows: Array) -> Iterator[Array]:
        from benchmark._backbones import load_detector

        detector = load_detector(weights, runtime, size)

        def prepare(batch: Array) -> "Tensor":
            return detector.prepare([images.open(row) for row in batch])

        classes = np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)
        batches = [own[batch] for own in classes for batch in detector.batches(len(own))]
        for batch, pixels in zip(
            batches, prefetched(prepare, batches, runtime.device), strict=True
        ):
            label = labels[batch[0]]
            found = np.zeros((len(batch), len(prompts), 5), dtype=np.float32)
            if phrases := tuple(prompts[column] for column in asked[label]):
                found[:, asked[label]] = detector.detect(pixels, names[label], phrases)
            yield found

    keys = [
        digest(picture, names[label], asked[label])
        for picture, label in zip(images.digests, labels, strict=True)
    ]
    folder = (
        cache / "detections" / cache_key("detections", weights, runtime.precision, size, prompts)
    )
    found, computed = RowCache(folder).fetch(keys, detect, f"detecting with {weights.name}")
    return found[np.argsort(by_class)], computed


def read_class_concepts(path: Path, dataset: ConceptDataset) -> dict[int, list[int]]:
    """A JSON object from class name to concept names or prompts, as activation columns."""

    def by_folded_name(pairs: list[tuple[str, object]]) -> dict[str, object]:
        classes = [fold(name) for name, _ in pairs]
        for name in classes:
            if classes.count(name) > 1:
                raise InputError(f"{path}: the class {name!r} is listed twice; merge its lists")
        return {fold(name): listed for name, listed in pairs}

    with reading(path, 'write {"class": ["concept", ...], ...}'):
        parsed = json.loads(read_text(path), object_pairs_hook=by_folded_name)
        lists = TypeAdapter(dict[str, list[str]]).validate_python(parsed)
    names = (dataset.schema.prompts, dataset.schema.activation_names)
    columns = {fold(name): column for spelling in names for column, name in enumerate(spelling)}
    chosen = {}
    for label, name in enumerate(dataset.classes):
        if fold(name) not in lists:
            raise InputError(f"{path}: no list for the class {name!r}; add one")
        concepts = [fold(concept) for concept in lists[fold(name)]]
        for concept in concepts:
            if concept not in columns:
                raise InputError(f"{path}: no concept {concept!r}; {suggestion(concept, columns)}")
        chosen[label] = sorted({columns[concept] for concept in concepts})
    return chosen
