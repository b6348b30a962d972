"""What a model keeps of its training images, to set a new image beside them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from benchmark._common import Array
from benchmark.datasets import ConceptDataset, ImageFiles
from benchmark.methods import Prediction, Standardiser, TrainingData

_MOST_IMAGES = 4_000
_MOST_EXAMPLES = 1_000
_BLOCK_ROWS = 1_024


class Example(BaseModel):
    """An annotated training image. Its picture is shown if that file still has this content."""

    image: str
    label: str
    path: str = ""
    digest: str = ""


def _blocks(points: Array) -> list[Array]:
    return np.array_split(points, range(_BLOCK_ROWS, len(points), _BLOCK_ROWS))


def sample_rows(data: TrainingData) -> Array:
    return np.random.RandomState(0).permutation(len(data.train))[:_MOST_IMAGES]


def _example_rows(data: TrainingData) -> Array:
    return np.sort(np.random.RandomState(0).permutation(data.annotated_rows)[:_MOST_EXAMPLES])


def examples_of(dataset: ConceptDataset, data: TrainingData) -> tuple[Example, ...]:
    examples = []
    for row in dataset.rows("train")[_example_rows(data)]:
        example = Example(image=dataset.ids[row], label=dataset.classes[dataset.labels[row]])
        if isinstance(dataset.images, ImageFiles):
            example.path = str(dataset.images.paths[row].absolute())
            example.digest = dataset.images.digests[row]
        examples.append(example)
    return tuple(examples)


@dataclass(frozen=True, eq=False)
class Reference:
    """Points are embeddings, standardised by `mean` and `scale` and then of length 1."""

    mean: Array
    scale: Array
    typical_scores: Array
    """(activations,) the mean over training images."""
    value_shares: Array
    """(activations,) the share of training images that are given each. It may be empty."""
    example_points: Array
    """In the order of `examples_of`."""

    @classmethod
    def fit(cls, data: TrainingData, predicted: Prediction, examples: bool) -> Self:
        """`predicted` is for `sample_rows`."""
        scaler = Standardiser.fit(data.train.embeddings)
        kept = _example_rows(data)[: None if examples else 0]
        return cls(
            mean=scaler.mean,
            scale=scaler.scale,
            typical_scores=predicted.concept_scores.mean(axis=0),
            value_shares=predicted.decisions(data.schema).mean(axis=0),
            example_points=scaler.to_sphere(data.train.embeddings[kept]),
        )

    def _on_sphere(self, embeddings: Array) -> Array:
        return Standardiser(self.mean, self.scale).to_sphere(embeddings)

    def nearest_examples(self, embeddings: Array, count: int) -> Array:
        """(images, at most `count`) positions in the examples, the most similar first."""
        blocks = _blocks(self._on_sphere(embeddings))
        return np.vstack([np.argsort(-b @ self.example_points.T)[:, :count] for b in blocks])
