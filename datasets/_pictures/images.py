"""Images that are read only when asked for, and always arrive as upright 8-bit RGB."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmark._common import Array, InputError, digest, file_digest, reading
from benchmark.datasets._pictures.decoding import Decoded, Deep, Levels, as_rgb, decode, kind_of
from benchmark.datasets._pictures.levels import (
    FULL_16_BITS,
    SharedScale,
    shared_levels,
    value_range,
)
from benchmark.datasets._pictures.survey import Survey, cached_survey, take_survey


class Images(ABC):
    """A sequence of pictures with a content hash for each."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def open(self, row: int) -> Image.Image:
        """The picture at `row`, in RGB."""

    @abstractmethod
    def select(self, rows: Array) -> "Images":
        """These rows alone."""

    @abstractmethod
    def digest(self, row: int) -> str:
        """Changes whenever the picture at `row` does."""

    @cached_property
    def digests(self) -> tuple[str, ...]:
        return tuple(self.digest(row) for row in range(len(self)))

    def __getitem__(self, row: int) -> Image.Image:
        return self.open(row)

    def as_dataset(self, transform: int | Callable[[Image.Image], Any], *targets: Any) -> Any:
        """For a torch `DataLoader`: each picture, with its row of each of the `targets`.

        `transform` takes a PIL image. A number gives (3, side, side) floats from 0 to 1.
        """
        if any(len(each) != len(self) for each in targets):
            raise ValueError(
                f"each of the targets needs a row for each of the {len(self)} pictures"
            )
        return _Transformed(self, transform, targets)


@dataclass(frozen=True, eq=False)
class _Transformed:
    images: Images
    transform: int | Callable[[Image.Image], Any]
    targets: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> Any:
        picture = self.images.open(row)
        if callable(self.transform):
            pixels = self.transform(picture)
        else:
            square = picture.resize((self.transform,) * 2, Image.Resampling.BILINEAR)
            pixels = np.asarray(square, dtype=np.float32).transpose(2, 0, 1) / 255
        return (pixels, *(each[row] for each in self.targets)) if self.targets else pixels


@dataclass(frozen=True, eq=False)
class ImageFiles(Images):
    """Picture files, in any format that docs/datasets.md lists."""

    paths: Sequence[Path]
    frame: float = 0.0
    """The share of the shorter side that is cut from every edge."""
    levels: Levels | None = None
    """Black and white for pictures of more than 8 bits. By default, the range that they use."""
    by_header: bool = True
    """False for models of formats 1 and 2, which were fitted without `decode`'s use of headers."""
    _inherited: SharedScale | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, row: int) -> Image.Image:
        decoded = decode(self.paths[row], by_header=self.by_header)
        picture = decoded.rgb(self.scale if isinstance(decoded.content, Deep) else None)
        if not self.frame:
            return picture
        return ImageOps.crop(picture, round(self.frame * min(picture.size)))

    def select(self, rows: Array) -> "ImageFiles":
        paths = [self.paths[row] for row in rows]
        # A part keeps the whole's scale, or a test picture would not look like a training one.
        inherited = None if self.levels else self._dataset_scale
        return ImageFiles(paths, self.frame, self.levels, self.by_header, inherited)

    def digest(self, row: int) -> str:
        return self._with_settings(self.paths[row], _content_digest(self.paths[row]))

    @cached_property
    def digests(self) -> tuple[str, ...]:
        return tuple(map(self._with_settings, self.paths, self.file_digests))

    def faults(self) -> list[str]:
        """A message for every missing, oversized or undecodable file."""
        return list(take_survey(self.paths, self.by_header).faults)

    def outside_levels(self) -> list[str]:
        """`faults`, or else a message for each picture that `levels` would make blank."""
        survey = take_survey(self.paths, self.by_header)
        if survey.faults or self.levels is None:
            return list(survey.faults)
        black, white = self.levels
        return [
            f"{self.paths[row]}: its values run from {least:g} to {greatest:g}, and the model was "
            f"fitted on {black:g} to {white:g}; save it as the training pictures were"
            for row, (least, greatest) in survey.outside(self.levels).items()
        ]

    def survey(self, cache: Path) -> Survey:
        """What decoding every file shows. Files that `cache` knows are not decoded again."""
        try:
            contents = self.file_digests
        except InputError:
            return take_survey(self.paths)
        survey = cached_survey(self.paths, contents, cache)
        if self._inherited is None and not survey.faults:
            self._dataset_scale.record(survey.levels)
        return survey

    def with_levels(self, survey: Survey) -> "ImageFiles":
        """With the range of levels that `survey` found."""
        return replace(self, levels=survey.levels) if survey.levels else self

    @cached_property
    def file_digests(self) -> tuple[str, ...]:
        """Of the files' bytes alone."""
        return tuple(map(_content_digest, self.paths))

    def _with_settings(self, path: Path, content: str) -> str:
        kind = kind_of(path)
        if kind != "plain" and self.scale not in (None, FULL_16_BITS):
            content = digest(content, self.scale)
        if kind == "dicom" and self.by_header:
            content = digest(content, "by header")
        return digest(content, self.frame) if self.frame else content

    @cached_property
    def _dataset_scale(self) -> SharedScale:
        return self._inherited or SharedScale(self.paths)

    @property
    def scale(self) -> Levels | None:
        """The levels in use. None if no picture has more than 8 bits."""
        return self.levels or self._dataset_scale.levels()


def _content_digest(path: Path) -> str:
    with reading(path, "replace or remove this image"):
        return file_digest(path)


@dataclass(frozen=True, eq=False)
class ImageArray(Images):
    """Rows of an (images, height, width, 3) uint8 `.npy` file, which is memory-mapped."""

    path: Path
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _pixels(self) -> Array:
        with reading(self.path, "delete it, and it is extracted again"):
            return np.asarray(np.load(self.path, mmap_mode="r"))

    @cached_property
    def _levels(self) -> Levels | None:
        return shared_levels([value_range(self._pixels)])

    def __reduce__(self) -> tuple[type["ImageArray"], tuple[Path, Array]]:
        # Workers map the file themselves instead of receiving a copy of it.
        return ImageArray, (self.path, self.rows)

    def open(self, row: int) -> Image.Image:
        pixels = self._pixels[self.rows[row]]
        if pixels.dtype == np.uint8 or pixels.dtype == bool:
            return as_rgb(Image.fromarray(pixels))
        return Decoded(Deep(pixels)).rgb(self._levels)

    def select(self, rows: Array) -> "ImageArray":
        return ImageArray(self.path, self.rows[rows])

    def digest(self, row: int) -> str:
        pixels = self._pixels[self.rows[row]]
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class CroppedImages(Images):
    """A box of each picture, cut out as it is opened."""

    whole: ImageFiles
    boxes: Array
    """(images, 4) left, top, right and bottom, in pixels. They may reach beyond the picture."""

    def __len__(self) -> int:
        return len(self.whole)

    def open(self, row: int) -> Image.Image:
        picture = self.whole.open(row)
        left, top, right, bottom = self.boxes[row].clip(0, picture.size * 2).tolist()
        return picture.crop((left, top, right, bottom))

    def select(self, rows: Array) -> "CroppedImages":
        return CroppedImages(self.whole.select(rows), self.boxes[rows])

    def digest(self, row: int) -> str:
        return digest(self.whole.digests[row], self.boxes[row].tolist())


def faults_unless_verified(images: ImageFiles, cache: Path) -> list[str]:
    """`images.faults()`, without decoding a second time files that were all sound."""
    return list(images.survey(cache).faults)
