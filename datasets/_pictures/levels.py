"""One scale for all of a dataset's pictures of more than 8 bits, so that brightness compares."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets._pictures.decoding import Deep, Levels, decode, kind_of

FULL_16_BITS = (0.0, 65_535.0)
_SENSOR_WHITES = (1.0, *(2.0**bits - 1 for bits in (8, 10, 12, 14, 16)))
_FAR_OUTSIDE = 0.5
_NEAR_BLACK = 1 / 16


def value_range(samples: Array) -> Levels:
    finite = samples[np.isfinite(samples)] if samples.dtype.kind == "f" else samples
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def shared_levels(ranges: Sequence[Levels]) -> Levels | None:
    """From 0 to the smallest usual white that holds every value, which one more picture seldom
    moves. Values that fit none, such as negative ones, are scaled from the least to the greatest.
    """
    if not ranges:
        return None
    least = min(low for low, _ in ranges)
    greatest = max(high for _, high in ranges)
    for white in _SENSOR_WHITES:
        # Floats that run a little past 1 would be black on a scale to 255.
        if least >= 0 and greatest <= white and (white == 1 or greatest.is_integer()):
            return 0.0, white
    return (least, greatest) if greatest > least else (least, least + 1)


def outside(ranges: Mapping[int, Levels], levels: Levels) -> dict[int, Levels]:
    """Those of the pictures' ranges that run far past `levels`, or that are all near black."""
    black, white = levels
    least, greatest = (np.reshape(list(ranges.values()), (-1, 2)).T - black) / (white - black)
    is_outside = (least < -_FAR_OUTSIDE) | (greatest > 1 + _FAR_OUTSIDE)
    # One dark picture among bright ones is just dark.
    if (greatest < _NEAR_BLACK).all():
        is_outside |= greatest > least
    return dict(compress(ranges.items(), is_outside))


class SharedScale:
    """The levels of a set of files, which its parts share. They are found only when needed."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._unread = paths
        self._levels: Levels | None = None

    def record(self, levels: Levels | None) -> None:
        self._levels = levels
        self._unread = ()

    def levels(self) -> Levels | None:
        if paths := self._unread:
            ranges = []
            for path in paths:
                with suppress(InputError, OSError):  # The survey reports these.
                    if kind_of(path) != "plain" and isinstance(deep := decode(path).content, Deep):
                        ranges.append(value_range(deep.samples))
            self.record(shared_levels(ranges))
        return self._levels
