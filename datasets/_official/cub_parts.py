"""CUB's boxes and part locations, and the parts that each attribute is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image

from benchmark._common import Array, InputError, digest, reading
from benchmark.datasets._dataset import require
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
_SAMPLED = 100


def _table(path: Path, columns: list[str], keys: pd.Index) -> pd.DataFrame:
    with reading(path, _REMEDY):
        table = pd.read_csv(path, sep=r"\s+", names=columns, dtype=float)
        table = table.set_index(columns[: keys.nlevels]).reindex(keys)
    if table.isna().any(axis=None):
        raise InputError(f"{path}: lacks some of the images; it may be cut off, so {_REMEDY}")
    return table


def read_boxes(root: Path, image_ids: Sequence[int]) -> Array:
    """(images, 4): the bird's left, top, width and height in the official picture's pixels."""
    columns = ["image", "x", "y", "width", "height"]
    return _table(require(root / "bounding_boxes.txt"), columns, pd.Index(image_ids)).to_numpy()


def _sizes(paths: Sequence[Path]) -> Array:
    sizes = np.empty((len(paths), 2))
    for row, path in enumerate(paths):
        with reading(path, "replace this image"), Image.open(path) as picture:
            sizes[row] = picture.size
    return sizes


def are_cropped(paths: Sequence[Path], boxes: Array) -> bool:
    """Whether the files are of their boxes' sizes, as many copies of CUB are."""
    step = max(len(paths) // _SAMPLED, 1)
    return bool(np.mean(np.abs(_sizes(paths[::step]) - boxes[::step, 2:]) <= _SLACK_PIXELS) > 0.5)


def fit_their_boxes(paths: Sequence[Path], boxes: Array) -> bool:
    """False for a copy that was scaled down. A few official boxes do reach over the edge."""
    step = max(len(paths) // _SAMPLED, 1)
    corners, extents = np.split(boxes[::step], 2, axis=1)
    return bool(np.mean(corners + extents > _sizes(paths[::step]) + _SLACK_PIXELS) <= 0.05)


@dataclass(frozen=True, eq=False)
class CubParts(Locations):
    paths: Sequence[Path]
    points: Array
    """(images, parts, 2): x and y in the official picture's pixels, NaN where not visible."""
    boxes: Array
    """As `read_boxes` gives them."""
    is_cropped: bool = False
    """Whether the dataset's pictures are cut to the boxes."""

    @classmethod
    def read(cls, root: Path, image_ids: Sequence[int], paths: Sequence[Path]) -> Self | None:
        """None for a copy of `CUB_200_2011` without these files."""
        files = root / "parts" / "part_locs.txt", root / "bounding_boxes.txt"
        if not all(map(Path.exists, files)):
            return None
        pairs = pd.MultiIndex.from_product([image_ids, range(1, len(_PARTS) + 1)])
        parts = _table(files[0], ["image", "part", "x", "y", "visible"], pairs).to_numpy()
        points = np.where(parts[:, 2:] == 1, parts[:, :2], np.nan)
        boxes = read_boxes(root, image_ids)
        return cls(paths, points.reshape(-1, len(_PARTS), 2), boxes, are_cropped(paths, boxes))

    def select(self, rows: Array) -> "CubParts":
        paths = [self.paths[row] for row in rows]
        return replace(self, paths=paths, points=self.points[rows], boxes=self.boxes[rows])

    def digest(self) -> str:
        return digest(np.nan_to_num(self.points, nan=-1).tolist(), self.boxes.tolist())

    def arrays(self, schema: Schema) -> dict[str, Array]:
        corners, extents = np.split(self.boxes, 2, axis=1)
        sizes = extents if self.is_cropped else _sizes(self.paths)
        points = self.points - corners[:, None] if self.is_cropped else self.points
        if not self.is_cropped and not fit_their_boxes(self.paths, self.boxes):
            raise InputError(
                f"{self.paths[0].parent.parent}: the pictures are smaller than CUB's part "
                "locations assume; use the official ones, or remove the folder `parts`"
            )
        aspects = (c.name.removeprefix("has_").partition("::")[0] for c in schema.concepts)
        owned = [_PARTS_OF.get(aspect.rpartition("_")[0], ()) for aspect in aspects]
        owns = np.array([[part in own for part in _PARTS] for own in owned])
        return {"points": (points / sizes[:, None]).astype(np.float32), "owns": owns}
