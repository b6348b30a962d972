"""Concepts that depend on the class, for images whose class is only predicted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from benchmark._common import Array
from benchmark.datasets import Schema

_LIKELY_CLASSES = 8
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True, eq=False)
class ClassMixture:
    """p(concepts | image) = Σ_y p(y | image) Π_c p(c | image, y), over the likeliest classes."""

    shares: Array
    """(images, components)."""
    components: Array
    """(images, components, activations) probabilities."""

    @classmethod
    def of(cls, class_probabilities: Array, given_classes: Callable[[Array], Array]) -> Self:
        """`given_classes` takes (images, components) classes, and gives the `components`."""
        likeliest = np.argsort(-class_probabilities, axis=1, kind="stable")[:, :_LIKELY_CLASSES]
        shares = np.take_along_axis(class_probabilities, likeliest, axis=1).astype(np.float32)
        return cls(shares / shares.sum(axis=1, keepdims=True), given_classes(likeliest))

    def mean(self) -> Array:
        return np.asarray((self.shares[:, None] @ self.components)[:, 0].clip(0, 1))

    def given(self, truth: Array, schema: Schema) -> "ClassMixture":
        """Bayes' rule, for (images, activations) `truth`: 0, 1, or NaN where unknown."""
        present = truth == 1
        absent = (truth == 0) & schema.binary
        chances = np.where(present[:, None], self.components, 1 - self.components)
        counted = (present | absent)[:, :, None].astype(np.float32)
        evidence = (np.log(np.maximum(chances, _LEAST_PROBABILITY)) @ counted)[:, :, 0]
        log_shares = np.log(np.maximum(self.shares, np.finfo(np.float32).tiny))
        return ClassMixture(softmax(log_shares + evidence, axis=1), self.components)
