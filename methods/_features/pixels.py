"""Batches of pixels streamed from disk, and checkpoints for the CNN that reads them."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn

from benchmark._backbones import memory_format, prefetched
from benchmark._common import Array, InputError, reading
from benchmark.datasets import Images

_KEPT_BYTES = 2**28

Squares = Callable[[int], Array]
"""From a row to its picture as (size, size, 3) bytes."""


def squares_of(images: Images, size: int) -> Squares:
    def square(row: int) -> Array:
        return np.asarray(images.open(row).resize((size, size), Image.Resampling.BILINEAR))

    return square


def kept_squares_of(images: Images, size: int) -> Squares:
    """For many epochs: small pictures take as long to decode as to train on."""
    return lru_cache(_KEPT_BYTES // (3 * size**2))(squares_of(images, size))


def stream(squares: Squares, batches: Sequence[Array], device: str) -> Iterator[Tensor]:
    """(batch, 3, size, size) values in [0, 1], read as they are needed."""

    def read(rows: Array) -> Array:
        return np.stack([squares(row) for row in rows.tolist()])

    for batch in prefetched(read, batches, device):
        pixels = torch.from_numpy(batch).to(device).permute(0, 3, 1, 2) / 255
        yield pixels.contiguous(memory_format=memory_format(device))


def augment(pixels: Tensor) -> Tensor:
    """A mirror image and a small shift. Colour and scale stay, because they may be concepts."""
    mirrored = (torch.rand(len(pixels), 1, 1, 1) < 0.5).to(pixels.device)
    size = pixels.shape[-1]
    margin = size // 16
    padded = nn.functional.pad(
        torch.where(mirrored, pixels.flip(-1), pixels), [margin] * 4, "replicate"
    )
    corners = torch.randint(2 * margin + 1, (len(pixels), 2)).tolist()
    shifted = [p[:, y : y + size, x : x + size] for p, (y, x) in zip(padded, corners, strict=True)]
    return torch.stack(shifted).contiguous(memory_format=memory_format(pixels.device.type))


def load_checkpoint(backbone: nn.Module, path: Path) -> None:
    """Load weights of the same architecture, by name or else in order, as imgclsmob's need."""
    with reading(path, "give a state dict of the same architecture as --cnn"):
        if path.suffix == ".safetensors":
            stored = safetensors.torch.load_file(path)
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        names = [name for name in backbone.state_dict() if "num_batches" not in name]
        if not all(name in stored for name in names):
            values = [value for name, value in stored.items() if "num_batches" not in name]
            stored = dict(zip(names, values[: len(names)], strict=True))
        backbone.load_state_dict({name: stored[name] for name in names}, strict=False)


def native_size(images: Images) -> int:
    """The side to train at: the pictures' own, within 64 to 224 pixels."""
    return min(max(min(images.open(0).size), 64), 224)


def untrained_cnn(architecture: str) -> Any:
    import timm

    if architecture not in timm.list_models():  # timm would also take a hub address.
        raise InputError(f"the saved CNN {architecture!r} is not in timm; upgrade timm")
    return timm.create_model(architecture, num_classes=0)
