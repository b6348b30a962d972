"""The interface of a frozen encoder, and the loop that feeds one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from PIL import Image

from benchmark._backbones.prefetch import prefetched
from benchmark._backbones.runtime import Runtime, on_device, within_device_memory
from benchmark._backbones.weights import CUT_TOKEN, TOKEN_GRID, WIDEST_TOKEN, Weights
from benchmark._common import Array, InputError
from benchmark.datasets import Images

_CPU_BATCH, _GPU_BATCH = 8, 64


class Encoder(ABC):
    """Turns pictures, and optionally text, into vectors.

    Args:
        runtime: Has the `device` and the `dtype` to run with.
    """

    name: ClassVar[str]
    files: ClassVar[Sequence[str | Path] | None] = None
    """As `Method.files`. Either way, what it makes of four fixed pictures identifies it too."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def prepare(self, images: list[Image.Image]) -> Any:
        """Preprocess a batch of `images` on the CPU. Beside a GPU, several threads do at once."""
        return images

    @abstractmethod
    def encode_images(self, batch: Any) -> torch.Tensor | Array:
        """(images, dimensions), from the `batch` that `prepare` returned."""

    def encode_with_tokens(
        self, batch: Any
    ) -> tuple[torch.Tensor | Array, torch.Tensor | Array | None]:
        """`encode_images` of `batch`, and its (images, rows, columns, dimensions) patch tokens.

        By default the tokens are None.
        """
        return self.encode_images(batch), None

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor | Array:
        """(`texts`, dimensions), in the same space as the images."""
        raise InputError("the image-text model has no text side; name a CLIP- or SigLIP-like one")


@dataclass(frozen=True, eq=False)
class EncodedBatch:
    embeddings: Array
    tokens: Array | None


def as_array(values: torch.Tensor | Array) -> Array:
    return torch.as_tensor(values).detach().float().cpu().numpy()


def pooled_tokens(tokens: torch.Tensor | Array, cut: bool = False) -> Array:
    """(images, rows, columns, dimensions) averaged down to at most 8 × 8, in float16."""
    maps = torch.as_tensor(tokens).float()
    if maps.ndim != 4:
        raise InputError(
            f"patch tokens must be (images, rows, columns, dimensions), not {tuple(maps.shape)}"
        )
    if cut and (width := maps.shape[3]) > WIDEST_TOKEN:
        # Neither fitted to data nor mixed, so the cache serves any dataset and any scaling.
        maps = maps[..., torch.arange(CUT_TOKEN) * width // CUT_TOKEN]
    if maps.is_mps:
        maps = maps.cpu()  # MPS pools only sides that divide evenly.
    grid = min(maps.shape[1], TOKEN_GRID), min(maps.shape[2], TOKEN_GRID)
    pooled = torch.nn.functional.adaptive_avg_pool2d(maps.permute(0, 3, 1, 2), grid)
    largest = torch.finfo(torch.float16).max
    return pooled.clamp(-largest, largest).permute(0, 2, 3, 1).half().contiguous().cpu().numpy()


def encode_batches(
    encoder: Encoder, images: Images, tokens: bool = False, *, cut: bool = False
) -> Iterator[EncodedBatch]:
    """Embeddings in order, a batch at a time, with patch tokens if wanted and offered."""

    def prepare(rows: Array) -> Any:
        return encoder.prepare([images.open(row) for row in rows])

    batches = encoder.runtime.batches(len(images), _CPU_BATCH, _GPU_BATCH)
    prepared = prefetched(prepare, batches, encoder.runtime.device)
    for rows, batch in zip(batches, prepared, strict=True):
        with on_device(encoder.runtime.device), torch.inference_mode(), within_device_memory():
            embeddings, grid = (
                encoder.encode_with_tokens(batch)
                if tokens
                else (encoder.encode_images(batch), None)
            )
            encoded = EncodedBatch(
                as_array(embeddings), None if grid is None else pooled_tokens(grid, cut)
            )
        if encoded.embeddings.shape[:-1] != rows.shape:
            raise InputError(
                f"{type(encoder).__name__}: embeddings of {len(rows)} images must be "
                f"({len(rows)}, dimensions), not {encoded.embeddings.shape}"
            )
        yield encoded


def load_encoder(weights: Weights, runtime: Runtime, export: Path | None = None) -> Encoder:
    """A model of transformers, timm or open_clip. int8 needs a folder to keep its `export` in."""
    from benchmark._backbones.int8 import Int8Encoder
    from benchmark._backbones.libraries import library_encoder

    if runtime.precision == "int8":
        assert export is not None
        return Int8Encoder(runtime, weights, export)
    return library_encoder(weights, runtime)
