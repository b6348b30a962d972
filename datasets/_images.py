"""Images that are read only when asked for, and always arrive as upright 8-bit RGB."""

import hashlib
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmark._common import Array, InputError, digest, file_digest, reading, write_text

MAX_PIXELS = 64_000_000
# Pillow cannot read HEIC. It is listed so that such photographs are reported, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic"}
)


class Images(ABC):
    """A sequence of pictures with a content hash for each."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def open(self, row: int) -> Image.Image:
        """The picture in RGB."""

    @abstractmethod
    def select(self, rows: Array) -> "Images":
        """These rows alone."""

    @abstractmethod
    def digest(self, row: int) -> str:
        """Changes whenever the picture does."""

    @cached_property
    def digests(self) -> tuple[str, ...]:
        return tuple(self.digest(row) for row in range(len(self)))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if not path.is_file():
        raise InputError(f"{path}: no such image; add it or remove its row")
    with reading(path, "replace or remove this image"), Image.open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(
                f"{path}: {image.width} x {image.height} pixels is over the limit of "
                f"{MAX_PIXELS // 10**6} megapixels; scale it down"
            )
        if image.mode == "F":
            raise InputError(f"{path}: floating-point pixels have no fixed range; use 8 or 16 bits")
        yield image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255, which gives a white picture.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _fault(path: Path) -> str | None:
    try:
        with _opened(path) as image:
            image.draft(None, (32, 32))
            image.load()
    except InputError as error:
        return str(error)
    return None


@dataclass(frozen=True, eq=False)
class ImageFiles(Images):
    paths: Sequence[Path]
    frame: float = 0.0

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, row: int) -> Image.Image:
        with _opened(self.paths[row]) as image:
            picture = _as_rgb(ImageOps.exif_transpose(image))
        return ImageOps.crop(picture, round(self.frame * min(picture.size)))

    def select(self, rows: Array) -> "ImageFiles":
        return ImageFiles([self.paths[row] for row in rows], self.frame)

    def digest(self, row: int) -> str:
        with reading(self.paths[row], "replace or remove this image"):
            content = file_digest(self.paths[row])
        return digest(content, self.frame) if self.frame else content

    def faults(self) -> list[str]:
        """A message for every missing, oversized or undecodable file."""
        with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            return [fault for fault in pool.map(_fault, self.paths) if fault]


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

    def __reduce__(self) -> tuple[type["ImageArray"], tuple[Path, Array]]:
        # Workers map the file themselves instead of receiving a copy of it.
        return ImageArray, (self.path, self.rows)

    def open(self, row: int) -> Image.Image:
        return _as_rgb(Image.fromarray(self._pixels[self.rows[row]]))

    def select(self, rows: Array) -> "ImageArray":
        return ImageArray(self.path, self.rows[rows])

    def digest(self, row: int) -> str:
        pixels = self._pixels[self.rows[row]]
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:32]


def images_under(folder: Path) -> list[Path]:
    """Picture files at any depth, without the hidden ones that file managers leave."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(found)


def faults_unless_verified(images: ImageFiles, cache: Path) -> list[str]:
    """`images.faults()`, without decoding a second time files that were all sound."""
    if not all(path.is_file() for path in images.paths):
        return images.faults()
    marker = cache / "verified" / digest(images.digests)
    if marker.exists():
        return []
    faults = images.faults()
    if not faults:
        write_text(marker, "")
    return faults
