"""What the concepts are, and how their values map to binary activation columns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from benchmark._common import Array

UNKNOWN = -1
BINARY_VALUES = ("no", "yes")


def readable(name: str) -> str:
    return " ".join(name.replace("_", " ").replace("::", " ").split()).lower()


@dataclass(frozen=True)
class Concept:
    """A binary concept (one activation) or a categorical one (an activation per value)."""

    name: str
    values: tuple[str, ...]
    prompts: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.values) < 2 or len(self.prompts) != self.width:
            raise ValueError(
                f"concept {self.name!r} needs two or more values and a prompt for each activation"
            )

    @classmethod
    def binary(cls, name: str, prompt: str | None = None) -> Self:
        """A yes/no question. Text models are given `prompt`, which by default is its `name`."""
        return cls(name, BINARY_VALUES, (prompt or readable(name),))

    @classmethod
    def categorical(
        cls, name: str, values: tuple[str, ...], prompts: tuple[str, ...] | None = None
    ) -> Self:
        """A choice of `values`. By default each one's entry in `prompts` is "VALUE `name`"."""
        return cls(name, values, prompts or tuple(readable(f"{value} {name}") for value in values))

    @property
    def is_binary(self) -> bool:
        return self.values == BINARY_VALUES

    @property
    def width(self) -> int:
        return 1 if self.is_binary else len(self.values)


@dataclass(frozen=True)
class Schema:
    """The concepts of a dataset. Every output width comes from here, never from labels seen."""

    concepts: tuple[Concept, ...]

    def __len__(self) -> int:
        return len(self.concepts)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """The activation columns of each concept."""
        ends = accumulate((concept.width for concept in self.concepts), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(ends))

    @property
    def width(self) -> int:
        """The number of activations."""
        return self.slices[-1].stop if self.concepts else 0

    @cached_property
    def owners(self) -> Array:
        """(activations,) the concept that each belongs to."""
        return np.repeat(np.arange(len(self)), [concept.width for concept in self.concepts])

    @cached_property
    def binary(self) -> Array:
        """(activations,) whether each belongs to a binary concept."""
        return np.array([concept.is_binary for concept in self.concepts], dtype=bool)[self.owners]

    @cached_property
    def sizes(self) -> Array:
        """(concepts,) the number of values of each."""
        return np.array([len(concept.values) for concept in self.concepts])

    @property
    def activation_names(self) -> tuple[str, ...]:
        return tuple(
            name
            for c in self.concepts
            for name in ([c.name] if c.is_binary else [f"{c.name}={v}" for v in c.values])
        )

    @property
    def prompts(self) -> tuple[str, ...]:
        return tuple(prompt for concept in self.concepts for prompt in concept.prompts)

    def activations(self, annotations: Array) -> Array:
        """(images, concepts) `annotations` as (images, activations) 0/1, NaN where unknown."""
        active_value = np.concatenate(
            [[1] if c.is_binary else np.arange(c.width) for c in self.concepts]
        )
        spread = annotations[:, self.owners]
        return np.where(spread == UNKNOWN, np.float32("nan"), spread == active_value)

    def most_probable(self, probabilities: Array) -> Array:
        """(images, activations) `probabilities` to each concept's most probable value index."""
        values = np.empty((len(probabilities), len(self)), dtype=np.int16)
        for index, (concept, columns) in enumerate(zip(self.concepts, self.slices, strict=True)):
            block = probabilities[:, columns]
            values[:, index] = block[:, 0] > 0.5 if concept.is_binary else block.argmax(axis=1)
        return values
