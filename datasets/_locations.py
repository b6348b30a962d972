"""Where in each picture its concepts lie. Only scoring reads it, and no method ever does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmark._common import Array, digest, file_digest, reading
from benchmark.datasets._schema import Schema

MASK_SIDE = 128
_JPEG_THRESHOLD = 127
_REMEDY = 'replace the mask, or put roles.COLUMN = "left out" in dataset.toml'


class Locations(ABC):
    """For a sequence of pictures."""

    @abstractmethod
    def select(self, rows: Array) -> "Locations": ...

    @abstractmethod
    def digest(self) -> str:
        """Changes whenever a location does."""

    @abstractmethod
    def arrays(self, schema: Schema) -> dict[str, Array]:
        """The fields of `benchmark.metrics.Places`."""


def packed(masks: Sequence[Array]) -> Array:
    """Square boolean masks, with eight columns in a byte."""
    return np.packbits(np.array(masks, dtype=bool), axis=-1)


def _read_mask(path: Path | None) -> Array:
    """All that is neither black nor transparent."""
    if path is None:
        return np.zeros((MASK_SIDE, MASK_SIDE), dtype=bool)
    with reading(path, _REMEDY), Image.open(path) as stored:
        small = ImageOps.exif_transpose(stored).resize((MASK_SIDE,) * 2, Image.Resampling.NEAREST)
        if small.mode.startswith(("I", "F")):
            return np.asarray(np.asarray(small) > 0)
        pixels = np.asarray(small.convert("RGBA"))
        is_lit = pixels[..., :3].max(axis=2) > _JPEG_THRESHOLD * (stored.format == "JPEG")
    is_opaque = pixels[..., 3] > 0
    # A black shape on a transparent ground is a mask too.
    return np.asarray(is_lit & is_opaque if is_lit.any() or is_opaque.all() else is_opaque)


@dataclass(frozen=True, eq=False)
class MaskFiles(Locations):
    paths: Mapping[str, Sequence[Path | None]]
    """A file for each picture, by the concept's name. Those under "" serve all other concepts."""

    def select(self, rows: Array) -> "MaskFiles":
        return replace(self, paths={k: [own[row] for row in rows] for k, own in self.paths.items()})

    def digest(self) -> str:
        def content(path: Path) -> str:
            with reading(path, _REMEDY):
                return file_digest(path)

        return digest({k: [p and content(p) for p in own] for k, own in self.paths.items()})

    def arrays(self, schema: Schema) -> dict[str, Array]:
        names = list(self.paths)
        rows = zip(*self.paths.values(), strict=True)
        owns = np.zeros((len(schema), len(names)), dtype=bool)
        for row, concept in zip(owns, schema.concepts, strict=True):
            # The tags of one column are concepts called COLUMN::tag.
            keys = (concept.name, concept.name.partition("::")[0], "")
            row[[names.index(key) for key in keys if key in names][:1]] = True
        return {"masks": np.array([packed([*map(_read_mask, row)]) for row in rows]), "owns": owns}
