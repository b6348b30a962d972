"""Pictures cut to their subjects, for a second pass of the backbone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from benchmark._common import Array, digest
from benchmark.datasets import Images


@dataclass(frozen=True, eq=False)
class Zoomed(Images):
    whole: Images
    rows: Array
    """Those of `whole`, which then keeps the digests that it knows."""
    boxes: Array
    """(images, 4) left, top, right and bottom, as shares of what the backbone sees."""
    seen_box: Callable[[int, int], tuple[float, float, float, float]]
    """What it sees of a picture of that width and height."""

    def __len__(self) -> int:
        return len(self.boxes)

    def open(self, row: int) -> Image.Image:
        picture = self.whole.open(self.rows[row])
        start, end = np.reshape(self.seen_box(*picture.size), (2, 2))
        corners = (start + self.boxes[row].reshape(2, 2) * (end - start)) * picture.size
        left, top, right, bottom = np.rint(corners).astype(int).ravel().tolist()
        return picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))

    def select(self, rows: Array) -> "Zoomed":
        return replace(self, rows=self.rows[rows], boxes=self.boxes[rows])

    def digest(self, row: int) -> str:
        whole = self.whole.digests[self.rows[row]]
        return digest("zoom", whole, self.boxes[row].round(3).tolist())
