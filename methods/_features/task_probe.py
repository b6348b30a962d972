"""A softmax regression from the embeddings straight to the task."""

from dataclasses import dataclass
from typing import Self

from benchmark._common import Array
from benchmark.methods._contract import Head, Inputs, TrainingData
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._state import storable
from benchmark.methods._training.scaling import Standardiser


@storable
@dataclass(frozen=True, eq=False)
class TaskProbe:
    scaler: Standardiser
    head: Head

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        scaler = Standardiser.fit(data.train.embeddings)
        train, val = (scaler.to_sphere(split.embeddings) for split in (data.train, data.val))
        return cls(scaler, fit_head(train, val, data))

    def __call__(self, inputs: Inputs) -> Array:
        """(images, classes) probabilities."""
        return self.head.probabilities(self.scaler.to_sphere(inputs.embeddings))
