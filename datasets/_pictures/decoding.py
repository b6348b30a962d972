"""Picture files to upright 8-bit RGB. Libraries decode; this file picks one and sets the scale."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin

from benchmark._common import Array, InputError, one_line, reading

MAX_PIXELS = 64_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".dcm", ".dicom", ".ima"}
    | {".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"}
)
Levels = tuple[float, float]
"""The stored values that are shown as black and as white."""

_REMEDY = "replace or remove this image"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Scanners and printers embed colour profiles of several megabytes.
PngImagePlugin.MAX_TEXT_CHUNK = 32 * 2**20
# Oversized pictures are refused below, and odd metadata does not harm the pixels.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin|pydicom")


@dataclass(frozen=True, eq=False)
class Deep:
    """Samples of more than 8 bits, which mean a brightness only on their dataset's scale."""

    samples: Array
    """(height, width), or (height, width, 3)."""
    inverted: bool = False
    alpha: Array | None = None


@dataclass(frozen=True, eq=False)
class Decoded:
    content: Image.Image | Deep
    orientation: int = 1
    """The EXIF code of the turn that makes it upright."""
    partial: bool = False
    """The file holds further frames, slices or channels."""
    extent: tuple[float, float] | None = None
    """The width and height that the picture fills. A draft's last pixels are partly padding."""

    def rgb(self, levels: Levels | None) -> Image.Image:
        if isinstance(self.content, Deep):
            assert levels is not None
            return self.upright(as_rgb(_scaled(self.content, levels)))
        return self.upright(as_rgb(self.content))

    def upright(self, image: Image.Image) -> Image.Image:
        return image.transpose(_TURNS[self.orientation]) if self.orientation in _TURNS else image


def as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    rgb = image.convert("RGB")
    # Or a later save would carry the old orientation, or fail on a mistyped tag.
    rgb.info.clear()
    return rgb


def _scaled(deep: Deep, levels: Levels) -> Image.Image:
    black, white = levels
    shades = (deep.samples.astype(np.float64) - black) * 256 / (white - black)
    pixels = np.nan_to_num(shades).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(255 - pixels if deep.inverted else pixels)
    if deep.alpha is not None:
        image.putalpha(Image.fromarray((deep.alpha >> 8).astype(np.uint8)))
    return image


def _check_size(path: Path | str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path}: {width} x {height} pixels is over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels; scale it down"
        )


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Pillow raises all sorts at damaged EXIF.
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def from_memory(picture: Any, name: str) -> Decoded:
    """A PIL image, or (height, width) or (height, width, channels) samples, as from a file."""
    if isinstance(picture, Image.Image):
        _check_size(name, *picture.size)
        with reading(name, _REMEDY):
            picture.load()
        is_deep = picture.mode[0] in "IF"
        return Decoded(Deep(np.asarray(picture)) if is_deep else picture, _orientation(picture))
    samples = np.asarray(picture)
    samples = samples[..., 0] if samples.shape[2:] == (1,) else samples
    channels = (3, 4) if samples.dtype == np.uint8 else (3,)
    is_picture = samples.ndim == 2 or (samples.ndim == 3 and samples.shape[2] in channels)
    if not (is_picture and samples.size and samples.dtype.kind in "biuf"):
        kind = f"of shape {samples.shape}" if samples.ndim else f"a {type(picture).__name__}"
        raise InputError(
            f"{name}: is {kind}; give a PIL image, or an array of (height, width) or "
            "(height, width, 3)"
        )
    _check_size(name, *samples.shape[1::-1])
    return Decoded(
        Image.fromarray(samples) if samples.dtype == bool else _from_samples(samples, False)
    )


def _with_pillow(path: Path, draft: int | None, frame: int = 0) -> Decoded:
    with Image.open(path) as image:
        if frame:
            image.seek(frame)
        _check_size(path, *image.size)
        reduced = image.draft(None, (draft, draft)) if draft and image.format == "JPEG" else None
        # A phone's further pictures (MPO, HEIF) are previews and depth maps.
        frames = image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)
        image.load()
        content = Deep(np.asarray(image)) if image.mode[0] in "IF" else image.copy()
        return Decoded(content, _orientation(image), frames, reduced[1][2:] if reduced else None)


def _deep_png(path: Path) -> Decoded:
    """Pillow keeps only the high byte of 16-bit colour, which is black for a 12-bit camera."""
    import imagecodecs

    with Image.open(path) as image:
        _check_size(path, *image.size)
        orientation = _orientation(image)
    samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    alpha = samples[..., -1] if samples.shape[2] in (2, 4) else None
    colours = samples[..., :3] if samples.shape[2] > 2 else samples[..., 0]
    return Decoded(Deep(colours, alpha=alpha), orientation)


def _from_samples(samples: Array, inverted: bool) -> Image.Image | Deep:
    if samples.dtype == np.uint8:
        return Image.fromarray(255 - samples if inverted else samples)
    return Deep(samples, inverted)


def _without(samples: Array, no_data: float) -> Array:
    """With NaN, which is black and sets no scale, for the value that marks an empty pixel."""
    if samples.dtype == np.uint8:
        return samples
    with np.errstate(over="ignore"):
        empty = samples == no_data
    return np.where(empty, np.float32("nan"), samples) if empty.any() else samples


def _tiff(path: Path, by_header: bool) -> Decoded:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        if by_header:  # A thumbnail may come first.
            series = max(file.series, key=lambda s: s.keyframe.imagewidth * s.keyframe.imagelength)
        page = series.keyframe
        _check_size(path, page.imagewidth, page.imagelength)
        sizes = dict(zip(series.axes, series.shape, strict=True))
        grey = page.photometric in (
            tifffile.PHOTOMETRIC.MINISBLACK,
            tifffile.PHOTOMETRIC.MINISWHITE,
        )
        channels = "C" in sizes or (grey and page.samplesperpixel > 2)
        is_plain = (grey or page.photometric == tifffile.PHOTOMETRIC.RGB) and (
            page.bitspersample == 8 and tifffile.EXTRASAMPLE.ASSOCALPHA not in page.extrasamples
        )
        # Pillow knows palettes, inks and packed bits, and tifffile every layout of plain samples.
        if not (channels or is_plain) and page.bitspersample <= 8:
            return _with_pillow(path, None, page.index if isinstance(page.index, int) else 0)
        if "C" in sizes and "S" not in sizes and len(series) > 1:
            # Microscopes store a page per channel, with the slices and times around them.
            paged = series.axes[: series.axes.index("Y")]
            stride = int(np.prod(series.shape[paged.index("C") + 1 : len(paged)]))
            planes = [series.asarray(key=n * stride) for n in range(min(sizes["C"], 3))]
        else:
            samples = page.asarray()
            is_plane = samples.ndim == 2
            planes = [samples] if is_plane else list(np.moveaxis(samples, page.axes.index("S"), 0))
        alpha = None
        if tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples and len(planes) in (2, 4):
            alpha = planes.pop()
        used = min(len(planes), 3) + (alpha is not None)
        partial = series.size > used * planes[0].size
        if len(planes) == 2:
            planes.append(np.zeros_like(planes[0]))
        colours = planes[0] if len(planes) == 1 else np.dstack(planes[:3])
        if by_header and (no_data := page.tags.valueof("GDAL_NODATA")):
            colours = _without(colours, float(no_data))
        content = _from_samples(colours, page.photometric == tifffile.PHOTOMETRIC.MINISWHITE)
        if alpha is not None and alpha.dtype == np.uint16:
            content = Deep(colours, alpha=alpha)
        elif alpha is not None and isinstance(content, Image.Image):
            content.putalpha(Image.fromarray(alpha))
        return Decoded(content, int(page.tags.valueof("Orientation", 1)), partial)


def _window(header: Any) -> Levels | None:
    """The range that the clinic chose to display."""
    if header.get("WindowCenter") in (None, "") or header.get("WindowWidth") in (None, ""):
        return None
    centre, width = (float(np.ravel(x)[0]) for x in (header.WindowCenter, header.WindowWidth))
    return (centre - width / 2, centre + width / 2) if width > 0 else None


def _curve(samples: Array, header: Any) -> tuple[Array, Levels] | None:
    """The samples through the file's lookup table or sigmoid, and the range of its output."""
    from pydicom import pixels

    if header.get("VOILUTSequence") and not _window(header):
        bits = header.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.apply_voi(np.rint(samples).astype(np.int64), header), (0, 2**bits - 1)
    if header.get("VOILUTFunction") == "SIGMOID" and _window(header):
        with np.errstate(over="ignore"):
            black, white = pixels.apply_windowing(np.array([-np.inf, np.inf]), header)
            return pixels.apply_windowing(samples, header), (black, white)
    return None


def _on_common_scale(stored: Array, samples: Array, header: Any) -> Array:
    """Values without a unit are spread over 16 bits, so that 12 and 14 stored bits compare."""
    if stored.dtype == np.uint16 and np.array_equal(samples, stored):
        samples = stored << (16 - int(header.BitsStored))
    if (padding := header.get("PixelPaddingValue")) and stored.dtype != np.uint8:
        return np.where(stored == padding, np.nan, samples)
    return samples


def _dicom(path: Path, by_header: bool) -> Decoded:
    import pydicom
    from pydicom import pixels

    header = pydicom.dcmread(path, force=True)
    header.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    if "Rows" not in header:
        raise InputError(f"{path}: a DICOM file without a picture; remove it")
    _check_size(path, header.Columns, header.Rows)
    try:
        samples = pixels.pixel_array(header, index=0)
    except RuntimeError as error:
        raise InputError(
            f"{path}: its DICOM compression cannot be decoded ({one_line(error)[:120]}); "
            "pip install python-gdcm adds more decoders"
        ) from error
    partial = int(header.get("NumberOfFrames") or 1) > 1
    inverted = header.PhotometricInterpretation == "MONOCHROME1"
    if header.PhotometricInterpretation == "PALETTE COLOR":
        samples = pixels.apply_color_lut(samples, header)[..., :3]
    elif samples.ndim == 2:
        stored = samples
        samples = pixels.apply_modality_lut(stored, header)
        if by_header and (curve := _curve(samples, header)):
            return Decoded(_scaled(Deep(curve[0], inverted), curve[1]), partial=partial)
        if window := _window(header):
            return Decoded(_scaled(Deep(samples, inverted), window), partial=partial)
        if by_header:
            samples = _on_common_scale(stored, samples, header)
    return Decoded(_from_samples(samples, inverted), partial=partial)


def kind_of(path: Path) -> Literal["dicom", "tiff", "deep png", "deep", "plain"]:
    """By content, since a scanner's files have no suffix. Only "plain" is surely 8 bits."""
    with path.open("rb") as file:
        start = file.read(132)
    # Old DICOM files lack the mark, and start with their first element.
    if start[128:] == b"DICM" or (
        path.suffix.lower() == ".dcm" and start[:2] in (b"\2\0", b"\b\0")
    ):
        return "dicom"
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return "tiff"
    if start.startswith(b"\x89PNG") and start[24:25] == b"\x10":
        return "deep png"
    netpbm_or_jpeg2000 = (b"P2", b"P5", b"Pf", b"\0\0\0\x0cjP", b"\xff\x4f\xff\x51")
    return "deep" if start.startswith(netpbm_or_jpeg2000) else "plain"


def decode(path: Path, draft: int | None = None, by_header: bool = True) -> Decoded:
    """The file's main picture. With `draft`, a JPEG may be reduced to about that many pixels.

    Without `by_header`, stored bits, lookup tables, no-data values and thumbnails are not heeded.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such image; add it or remove its row")
    with reading(path, _REMEDY):
        kind = kind_of(path)
        if kind in ("dicom", "tiff"):
            return (_dicom if kind == "dicom" else _tiff)(path, by_header)
        return _deep_png(path) if kind == "deep png" else _with_pillow(path, draft)
