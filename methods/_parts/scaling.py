"""Standardisation, always by training statistics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._state import storable

_BLOCK_ROWS = 4_096


@storable
@dataclass(frozen=True, eq=False)
class Standardiser:
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, values: Array) -> Self:
        mean = values.mean(axis=0, dtype=np.float64)
        blocks = np.array_split(values, range(_BLOCK_ROWS, len(values), _BLOCK_ROWS))
        spread = np.sqrt(sum(np.square(block - mean).sum(axis=0) for block in blocks) / len(values))
        # A constant column has only rounding error to scale up.
        scale = np.where(spread > 1e-6 * np.abs(mean), spread, 1.0)
        return cls(mean.astype(np.float32), scale.astype(np.float32))

    def __call__(self, values: Array) -> Array:
        return np.asarray((values - self.mean) / self.scale, dtype=np.float32)

    def to_sphere(self, values: Array) -> Array:
        """Standardised, then each row scaled to length 1."""
        return unit_rows(self(values))


def unit_rows(values: Array) -> Array:
    return np.asarray(values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12))
