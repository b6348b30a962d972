"""Pictures that a program already holds, or can fetch by their number."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from benchmark._common import Array, InputError
from benchmark.datasets._pictures.decoding import Decoded, Deep, Levels, from_memory
from benchmark.datasets._pictures.images import Images
from benchmark.datasets._pictures.levels import outside, shared_levels, value_range


@dataclass(frozen=True, eq=False)
class ImagesInMemory(Images):
    fetch: Callable[[int], Any]
    """Gives a PIL image or an array of pixels."""
    rows: Array
    levels: Levels | None = None
    """Black and white for pictures of more than 8 bits."""

    @classmethod
    def of(cls, pictures: Sequence[Any], levels: Levels | None) -> "ImagesInMemory":
        return cls(pictures.__getitem__, np.arange(len(pictures)), levels)

    def __len__(self) -> int:
        return len(self.rows)

    def _decoded(self, row: int) -> Decoded:
        return from_memory(self.fetch(int(self.rows[row])), f"picture {self.rows[row]}")

    def _ranges(self) -> dict[int, Levels]:
        contents = enumerate(self._decoded(row).content for row in range(len(self)))
        return {row: value_range(each.samples) for row, each in contents if isinstance(each, Deep)}

    def with_own_levels(self) -> "ImagesInMemory":
        """For a dataset. Its first picture says whether it has more than 8 bits."""
        if not isinstance(self._decoded(0).content, Deep):
            return self
        return replace(self, levels=shared_levels(list(self._ranges().values())))

    def outside_levels(self) -> list[str]:
        """A message for each picture that `levels` would clip or make black."""
        if self.levels is None:
            return []
        black, white = self.levels
        return [
            f"picture {row}: its values run from {least:g} to {greatest:g}, and the model was "
            f"fitted on {black:g} to {white:g}; scale it as the training pictures were"
            for row, (least, greatest) in outside(self._ranges(), self.levels).items()
        ]

    def open(self, row: int) -> Image.Image:
        decoded = self._decoded(row)
        if isinstance(decoded.content, Deep) and self.levels is None:
            raise InputError(
                f"picture {self.rows[row]}: its values are {decoded.content.samples.dtype}, and "
                "the training pictures had 8 bits; give uint8 from 0 to 255"
            )
        return decoded.rgb(self.levels)

    def select(self, rows: Array) -> "ImagesInMemory":
        return replace(self, rows=self.rows[rows])

    def digest(self, row: int) -> str:
        picture = self.open(row)
        return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest()[:32]
