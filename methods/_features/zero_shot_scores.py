"""What an image-text model makes of each activation's prompt, on one scale for all of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._state import storable
from benchmark.methods._training.scaling import Standardiser, unit_rows

# With fewer prompts, standardising across them leaves only signs, or nothing.
_PROMPTS_TO_STANDARDISE = 4


def contrasted(texts: Array) -> Array:
    """Prompts' embeddings without what they all share."""
    return Standardiser.fit(texts)(texts) if len(texts) >= _PROMPTS_TO_STANDARDISE else texts


@storable
@dataclass(frozen=True, eq=False)
class ZeroShotScores:
    """`zero-shot`'s cosines, less the mean of a concept's values, and standardised over images."""

    embedding_scaler: Standardiser
    directions: Array
    """(dimensions, activations)."""
    score_scaler: Standardiser

    @classmethod
    def fit(cls, embeddings: Array, texts: Array, schema: Schema) -> Self:
        directions = unit_rows(contrasted(texts)).T.copy()
        for concept, columns in zip(schema.concepts, schema.slices, strict=True):
            if not concept.is_binary:
                directions[:, columns] -= directions[:, columns].mean(axis=1, keepdims=True)
        scaler = Standardiser.fit(embeddings)
        return cls(scaler, directions, Standardiser.fit(scaler.to_sphere(embeddings) @ directions))

    def __call__(self, embeddings: Array) -> Array:
        cosines = self.embedding_scaler.to_sphere(embeddings) @ self.directions
        return np.asarray(self.score_scaler(cosines))
