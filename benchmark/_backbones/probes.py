"""Generated pictures that show how an encoder behaves, without any of the user's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from benchmark._backbones.encoders import Encoder

_PATCHES, _SIDE, _RAMP_SIDE = 8, 64, 512


def probe_pictures(count: int) -> list[Image.Image]:
    """Smooth patches of random colour, the same on every machine."""
    grids = np.random.RandomState(0).randint(256, size=(count, _PATCHES, _PATCHES, 3))
    small = [Image.fromarray(grid.astype(np.uint8)) for grid in grids]
    return [picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR) for picture in small]


def seen_box(encoder: "Encoder", width: int, height: int) -> tuple[float, float, float, float]:
    """Left, top, right and bottom of what cropping leaves of a picture, as shares of it.

    A picture whose colours are its own coordinates goes through `prepare`, with a black and a white
    one to undo the normalisation. A batch without `pixel_values` counts as uncropped.
    """
    shrink = min(_RAMP_SIDE / max(width, height), 1)
    size = max(round(width * shrink), 2), max(round(height * shrink), 2)
    across, down = np.meshgrid(*(np.linspace(0, 255, side).round() for side in size))
    coordinates = Image.fromarray(np.dstack([across, down, down]).astype(np.uint8))
    plain = [Image.new("RGB", size, colour) for colour in ("black", "white")]
    batch = encoder.prepare([coordinates, *plain])
    pixels = batch.get("pixel_values") if isinstance(batch, Mapping) else None
    if pixels is None or pixels.ndim != 4:
        return 0.0, 0.0, 1.0, 1.0
    seen, black, white = pixels.float()
    shares = ((seen - black) / (white - black)).nan_to_num().clamp(0, 1)
    x, y = shares[0], shares[1]
    return float(x.min()), float(y.min()), float(x.max()), float(y.max())
