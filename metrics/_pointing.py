"""Whether a heat map peaks where its concept is."""

from dataclasses import dataclass, replace

import numpy as np

from ._arrays import Array

PART_RADIUS = 1 / 8
"""As a share of the picture's width across, and of its height down."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Places:
    """Where the test images' concepts lie: in masks, or near points. x and y run from 0 to 1."""

    owns: Array
    """(concepts, masks or points): those that are a concept's own."""
    masks: Array | None = None
    """(images, masks, side, side / 8), by `np.packbits`. An empty one is no place."""
    points: Array | None = None
    """(images, points, 2), NaN where one is not visible."""

    def __getitem__(self, rows: Array) -> "Places":
        masks, points = (None if each is None else each[rows] for each in (self.masks, self.points))
        return replace(self, masks=masks, points=points)

    def contain(self, positions: Array) -> Array:
        """(images, concepts) 1 or 0 for (images, concepts, 2) positions. NaN without a place."""
        if self.masks is not None:
            side = self.masks.shape[2]
            x, y = (positions * side).astype(int).clip(0, side - 1).transpose(2, 0, 1)
            images = np.arange(len(positions))[:, None]
            stored = self.masks[images, self.owns.argmax(axis=1), y, x // 8]
            is_inside = (stored >> (7 - x % 8)) & 1
            exists = self.masks.any(axis=(2, 3))
        else:
            assert self.points is not None
            is_inside = np.zeros(positions.shape[:2], dtype=bool)
            for point, owners in zip(self.points.swapaxes(0, 1), self.owns.T, strict=True):
                distances = np.linalg.norm(positions[:, owners] - point[:, None], axis=2)
                is_inside[:, owners] |= distances <= PART_RADIUS
            exists = ~np.isnan(self.points[:, :, 0])
        return np.where(exists @ self.owns.T, is_inside, np.nan)


def heat_peaks(maps: Array, seen: Array) -> Array:
    """(images, maps, 2): the centre of the highest cell of (images, maps, rows, columns).

    `seen` is (images, 4), the left, top, right and bottom of what the maps cover. Among equal cells
    one is drawn, so that a flat map scores as chance does, and not as a corner.
    """
    rows, columns = maps.shape[2:]
    flat = maps.reshape(*maps.shape[:2], -1)
    lots = np.random.RandomState(0).rand(len(flat), 1, flat.shape[2]).astype(np.float32)
    cells = np.where(flat == flat.max(axis=2, keepdims=True), lots, -1).argmax(axis=2)
    within = np.stack([(cells % columns + 0.5) / columns, (cells // columns + 0.5) / rows], axis=2)
    corners, ends = np.split(seen[:, None], 2, axis=2)
    return np.asarray(corners + within * (ends - corners), dtype=np.float32)
