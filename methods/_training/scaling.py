"""Standardisation, always by training statistics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._state import storable

ROUNDING = 1e-5
"""A column whose spread is a smaller share of its mean is constant, but for rounding errors."""
_BLOCK_ROWS = 256
_LEAST_LENGTH = 1e-12


@storable
@dataclass(frozen=True, eq=False)
class Standardiser:
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, values: Array) -> Self:
        # One pass, so that a mapped file is read once. The shift keeps the sums from cancelling.
        shift = values[:_BLOCK_ROWS].mean(axis=0, dtype=np.float64)
        sums, squares = np.zeros((2, *shift.shape))
        for start in range(0, len(values), _BLOCK_ROWS):
            block = values[start : start + _BLOCK_ROWS] - shift
            sums += block.sum(axis=0)
            squares += np.einsum("i...,i...->...", block, block)
        offset = sums / len(values)
        mean = shift + offset
        spread = np.sqrt(np.maximum(squares / len(values) - offset**2, 0))
        scale = np.where(spread > ROUNDING * np.abs(mean), spread, 1.0)
        return cls(mean.astype(np.float32), scale.astype(np.float32))

    def __call__(self, values: Array) -> Array:
        centred = np.asarray(values - self.mean, dtype=np.float32)
        return np.asarray(np.divide(centred, self.scale, out=centred))

    def to_sphere(self, values: Array) -> Array:
        """Standardised, then each row scaled to length 1."""
        standard = self(values)
        return np.asarray(np.divide(standard, _lengths(standard), out=standard))


def _lengths(values: Array) -> Array:
    return np.asarray(np.maximum(np.sqrt(np.vecdot(values, values)), _LEAST_LENGTH)[:, None])


def unit_rows(values: Array) -> Array:
    return np.asarray(values / _lengths(values))
