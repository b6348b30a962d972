"""CUB's part locations, and the parts that each attribute is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image

from benchmark._common import Array, InputError, digest, reading
from benchmark.datasets._locations import Locations
from benchmark.datasets._schema import Schema

_REMEDY = "unpack CUB_200_2011.tgz again"
_PARTS = (
    *("back", "beak", "belly", "breast", "crown", "forehead", "left eye", "left leg"),
    *("left wing", "nape", "right eye", "right leg", "right wing", "tail", "throat"),
)
_EYES = ("left eye", "right eye")
_WINGS = ("left wing", "right wing")
_PARTS_OF = {part: (part,) for part in _PARTS} | {
    "bill": ("beak",),
    "eye": _EYES,
    "leg": ("left leg", "right leg"),
    "wing": _WINGS,
    "upper_tail": ("tail",),
    "under_tail": ("tail",),
    "head": ("crown", "forehead", "nape", "throat", *_EYES),
    "upperparts": ("back", "nape", *_WINGS),
    "underparts": ("belly", "breast"),
}
"""Size, shape and primary colour are of the whole bird, and have no part."""
_SLACK_PIXELS = 2


def _table(path: Path, columns: list[str], keys: pd.Index) -> pd.DataFrame:
    with reading(path, _REMEDY):
        table = pd.read_csv(path, sep=r"\s+", names=columns, dtype=float)
        table = table.set_index(columns[: keys.nlevels]).reindex(keys)
    if table.isna().any(axis=None):
        raise InputError(f"{path}: lacks some of the images; it may be cut off, so {_REMEDY}")
    return table


@dataclass(frozen=True, eq=False)
class CubParts(Locations):
    paths: Sequence[Path]
    points: Array
    """(images, parts, 2): x and y in the official picture's pixels, NaN where not visible."""
    boxes: Array
    """(images, 4): the bird's left, top, width and height there."""

    @classmethod
    def read(cls, root: Path, image_ids: Sequence[int], paths: Sequence[Path]) -> Self | None:
        """None for a copy of `CUB_200_2011` without these files."""
        files = root / "parts" / "part_locs.txt", root / "bounding_boxes.txt"
        if not all(map(Path.exists, files)):
            return None
        pairs = pd.MultiIndex.from_product([image_ids, range(1, len(_PARTS) + 1)])
        parts = _table(files[0], ["image", "part", "x", "y", "visible"], pairs).to_numpy()
        boxes = _table(files[1], ["image", "x", "y", "width", "height"], pd.Index(image_ids))
        points = np.where(parts[:, 2:] == 1, parts[:, :2], np.nan)
        return cls(paths, points.reshape(len(paths), len(_PARTS), 2), boxes.to_numpy())

    def select(self, rows: Array) -> "CubParts":
        return CubParts([self.paths[row] for row in rows], self.points[rows], self.boxes[rows])

    def digest(self) -> str:
        return digest(np.nan_to_num(self.points, nan=-1).tolist(), self.boxes.tolist())

    def arrays(self, schema: Schema) -> dict[str, Array]:
        sizes = np.empty((len(self.paths), 2))
        for row, path in enumerate(self.paths):
            with reading(path, "replace this image"), Image.open(path) as picture:
                sizes[row] = picture.size
        corners, extents = np.split(self.boxes, 2, axis=1)
        points = self.points
        if np.mean(np.abs(sizes - extents) <= _SLACK_PIXELS) > 0.5:  # Cropped to the boxes.
            points = points - corners[:, None]
        elif np.mean(corners + extents > sizes + _SLACK_PIXELS) > 0.05:
            raise InputError(
                f"{self.paths[0].parent.parent}: the pictures are smaller than CUB's part "
                "locations assume; use the official ones, or remove the folder `parts`"
            )
        aspects = (c.name.removeprefix("has_").partition("::")[0] for c in schema.concepts)
        owned = [_PARTS_OF.get(aspect.rpartition("_")[0], ()) for aspect in aspects]
        owns = np.array([[part in own for part in _PARTS] for own in owned])
        return {"points": (points / sizes[:, None]).astype(np.float32), "owns": owns}
