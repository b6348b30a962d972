"""One quick decoding of every file. It finds the faults, the scale, copies and blank pictures."""

import hashlib
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark._common import Array, InputError, atomic_path, digest, reading
from benchmark.datasets._pictures.decoding import Deep, Levels, as_rgb, decode
from benchmark.datasets._pictures.levels import outside, shared_levels, value_range

THUMBNAIL_SIDE = 16
_DRAFT_SIDE = 64
_VERSION = 2
_FILES_AT_ONCE = 1_024
# Shares of the range from black to white. The next usual bit depth has four times that range.
_LOOK = np.dtype(
    [
        ("pixel_hash", "<u8"),
        ("least", "<f8"),
        ("greatest", "<f8"),
        ("deep", "?"),
        ("partial", "?"),
        ("thumbnail", "u1", (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)),
    ]
)


@dataclass(frozen=True, eq=False)
class Survey:
    """Each array has a row per file, and means something only where there are no `faults`."""

    _looks: Array
    faults: tuple[str, ...] = ()

    @property
    def pixel_hashes(self) -> Array:
        """Equal for equal pixels, whatever the file's name and metadata."""
        return self._looks["pixel_hash"]

    @property
    def thumbnails(self) -> Array:
        """Upright 8-bit RGB. A deep picture's is stretched over its own range."""
        return self._looks["thumbnail"]

    @property
    def partial(self) -> Array:
        """Whether the file holds further frames, slices or channels."""
        return self._looks["partial"]

    @property
    def deep(self) -> Array:
        return self._looks["deep"]

    @property
    def levels(self) -> Levels | None:
        return shared_levels(self._looks[["least", "greatest"]][self.deep].tolist())

    def outside(self, levels: Levels) -> dict[int, Levels]:
        ranges = self._looks[["least", "greatest"]].tolist()
        return outside({row: ranges[row] for row in np.flatnonzero(self.deep).tolist()}, levels)

    def contrasts(self, levels: Levels | None) -> Array:
        """The widest range of a channel, in the 256 shades that a model gets."""
        black, white = levels or (0, 255)
        spans = self._looks["greatest"] - self._looks["least"]
        return np.asarray(np.where(self.deep, spans * 255 / (white - black), spans))


def _look(path: Path, by_header: bool) -> tuple[object, ...]:
    decoded = decode(path, _DRAFT_SIDE, by_header)
    smooth = Image.Resampling.BILINEAR
    side = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    with reading(path, "replace or remove this image"):
        if isinstance(decoded.content, Deep):
            least, greatest = value_range(decoded.content.samples)
            pixels = decoded.content.samples.astype("<f4").tobytes()
            image = decoded.rgb((least, greatest if greatest > least else least + 1))
            thumbnail = image.resize(side, smooth)
        else:
            image = as_rgb(decoded.content)
            extremes = np.array(image.getextrema())
            least, greatest = extremes[np.ptp(extremes, axis=1).argmax()]
            pixels = image.tobytes()
            width, height = decoded.extent or image.size
            thumbnail = decoded.upright(image.resize(side, smooth, (0, 0, width, height)))
    pixel_hash = hashlib.sha256(repr(image.size).encode() + pixels).digest()[:8]
    deep = isinstance(decoded.content, Deep)
    return int.from_bytes(pixel_hash), least, greatest, deep, decoded.partial, np.asarray(thumbnail)


def take_survey(paths: Sequence[Path], by_header: bool = True) -> Survey:
    looks = np.zeros(len(paths), _LOOK)

    def fault(row: int) -> str | None:
        try:
            looks[row] = _look(paths[row], by_header)
        except InputError as error:
            return str(error)
        return None

    faults: list[str] = []
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(paths), _FILES_AT_ONCE):
            faults += filter(None, pool.map(fault, range(len(paths))[start:][:_FILES_AT_ONCE]))
    return Survey(looks, tuple(faults))


def cached_survey(paths: Sequence[Path], contents: Sequence[str], cache: Path) -> Survey:
    """`contents` holds each file's digest."""
    stored = cache / "verified" / f"{digest(_VERSION, contents)}.npz"
    # A damaged file fails the archive's checksum, and is made again.
    with suppress(Exception), zipfile.ZipFile(stored) as archive:
        return Survey(np.load(archive.open("looks.npy")))
    survey = take_survey(paths)
    if not survey.faults:
        with atomic_path(stored) as scratch:
            np.savez(scratch, looks=survey._looks)
    return survey
