"""A backbone's embeddings and patch tokens, computed once and then read from the cache."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from benchmark._backbones import (
    EncodedBatch,
    Runtime,
    Weights,
    as_array,
    encode_batches,
    load_encoder,
    on_device,
    seen_box,
)
from benchmark._common import Array, InputError, digest, write_text
from benchmark._inputs.cache import RowCache, read_or_compute
from benchmark._inputs.identity import cache_key, load_plugin
from benchmark._inputs.zoom import Zoomed
from benchmark.datasets import Images
from benchmark.methods import Encoder, zoom_boxes

_TEXT_BATCH = 32
_RECHECKED_PICTURES = 4
# How far a picture's embedding may move, as a share of its length, through rounding alone.
_ROUNDING = {"fp32": 0.01, "bf16": 0.15, "int8": 0.25}
_log = logging.getLogger("benchmark")


@dataclass(frozen=True)
class Features:
    """One pretrained model, and the cache of its outputs. The model loads only when it must."""

    weights: Weights
    runtime: Runtime
    cache: Path

    def _rows(self, kind: str) -> RowCache:
        return RowCache(self.cache / kind / cache_key(kind, self.weights, self.runtime.precision))

    @property
    def _no_tokens(self) -> Path:
        """A mark that the encoder has none, so that it need not be loaded to ask."""
        return self._rows("tokens").folder / "none"

    @cached_property
    def _encoder(self) -> Encoder:
        export = self.cache / "exports" / cache_key("export", self.weights, self.runtime.precision)
        with on_device(self.runtime.device):
            if self.weights.library == "plugin":
                return load_plugin(self.weights, self.runtime)
            return load_encoder(self.weights, self.runtime, export)

    def seen_box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The part of such a picture that the tokens cover: left, top, right, bottom, as shares."""
        return seen_box(self._encoder, width, height)

    def seen_boxes(self, images: Images) -> Array:
        """(images, 4) of `seen_box`. Cached, so that no cell has to load the model for them."""
        if self.weights.is_squashed:
            return np.tile([0.0, 0, 1, 1], (len(images), 1))
        of_size = cache(self.seen_box)

        def measure(rows: Array) -> Iterator[Array]:
            return (np.array([of_size(*images.open(row).size)]) for row in rows)

        return self._rows("boxes").fetch(images.digests, measure, "measuring crops")[0]

    def zoomed(self, images: Images, tokens: Array, rows: Array | None = None) -> Zoomed:
        """The pictures of `rows` (all), cut to the subjects that their `tokens` locate."""
        rows = np.arange(len(images)) if rows is None else rows
        seen = (lambda _w, _h: (0, 0, 1, 1)) if self.weights.is_squashed else cache(self.seen_box)
        return Zoomed(images, rows, zoom_boxes(tokens), seen)

    def of_images(self, images: Images, rows: Array | None = None) -> tuple[Array, int]:
        """(rows, dimensions), and how many were not in the cache. By default every row."""
        return self._read("images", images, rows)

    def tokens(self, images: Images, rows: Array | None = None) -> Array | None:
        """(rows, at most 8, at most 8, dimensions) in float16; None if the encoder has none."""
        self.encode(images, tokens=True)
        return None if self._no_tokens.exists() else self._read("tokens", images, rows)[0]

    def uncached(self, images: Images, tokens: bool) -> tuple[Array, Array | None]:
        """Embeddings and, if wanted and offered, tokens. Nothing is read from the cache or kept."""
        batches = list(self._batches(images, tokens))
        embeddings = np.concatenate([batch.embeddings for batch in batches])
        if not np.isfinite(embeddings).all():
            raise InputError(f"{self.weights.name}: the model gave NaN; try --precision fp32")
        grids = [batch.tokens for batch in batches if batch.tokens is not None]
        return embeddings, np.concatenate(grids) if grids else None

    def _batches(self, images: Images, tokens: bool) -> Iterator[EncodedBatch]:
        return encode_batches(self._encoder, images, tokens, cut=self.weights.cuts_tokens)

    def _read(self, kind: str, images: Images, rows: Array | None) -> tuple[Array, int]:
        keys = images.digests if rows is None else [images.digests[row] for row in rows]
        return read_or_compute(
            lambda: self._rows(kind).read(keys),
            lambda: self.encode(images, tokens=kind == "tokens"),
        )

    def encode(self, images: Images, *, tokens: bool = False, recheck: bool = False) -> int:
        """Store what the cache lacks, and count those pictures. One pass gives both outputs.

        Whenever the model is loaded, or with `recheck`, a few cached pictures are encoded again,
        and the cache is set aside if they come out differently.
        """
        keys, computed = images.digests, 0
        if not recheck and not len(self.missing(keys, tokens)):
            return 0
        embeddings = self._rows("images")
        with embeddings.writing(keys):
            if recheck or len(self.missing(keys, tokens)):
                self._vouch(images)
            # A second turn is needed only if the first one finds that there are no tokens.
            for _ in range(2):
                if len(missing := self.missing(keys, tokens)):
                    computed += self._store(embeddings, images, missing, tokens)
        return computed

    def missing(self, keys: Sequence[str], tokens: bool) -> Array:
        missing = self._rows("images").missing(keys)
        if tokens and not self._no_tokens.exists():
            return np.union1d(missing, self._rows("tokens").missing(keys))
        return missing

    def _store(self, embeddings: RowCache, images: Images, rows: Array, tokens: bool) -> int:
        keys = [images.digests[row] for row in rows]
        title = f"encoding with {self.weights.name}"
        tokens = tokens and not self._no_tokens.exists()
        grids = self._rows("tokens")
        done = 0
        # A cached embedding stays as it is: cells that have finished were fitted to it.
        new = np.isin(np.arange(len(keys)), embeddings.missing(keys))
        with (
            grids.writing(keys),
            tqdm(total=len(keys), desc=title, disable=None, leave=False) as bar,
        ):
            for batch in self._batches(images.select(rows), tokens):
                positions = done + np.arange(len(batch.embeddings))
                fresh = new[positions]
                embeddings.add(
                    [keys[at] for at in positions[fresh]], batch.embeddings[fresh], title
                )
                if batch.tokens is not None:
                    grids.add([keys[at] for at in positions], batch.tokens, title)
                elif tokens:
                    write_text(self._no_tokens, "")
                    done = int(fresh.sum())
                    break
                done += len(positions)
                bar.update(len(positions))
        embeddings.save()
        return done

    def _vouch(self, images: Images) -> None:
        cache = self._rows("images")
        keys = images.digests
        absent = {keys[row] for row in cache.missing(keys)}
        cached = np.array([row for row, key in enumerate(keys) if key not in absent], dtype=np.intp)
        rows = cached[:: max(len(cached) // _RECHECKED_PICTURES, 1)][:_RECHECKED_PICTURES]
        if not len(rows):
            return
        try:
            stored = cache.read([keys[row] for row in rows])
        except LookupError:
            return  # Their shard was damaged, and is gone.
        batches = encode_batches(self._encoder, images.select(rows))
        now = np.concatenate([batch.embeddings for batch in batches])
        slack = _ROUNDING[self.runtime.precision] * np.linalg.norm(stored)
        if now.shape != stored.shape or not np.linalg.norm(now - stored) <= slack:
            _log.warning(
                "%s no longer gives its cached embeddings; encoding again", self.weights.name
            )
            for kind in ("images", "tokens", "texts", "boxes"):
                self._rows(kind).set_aside()

    def of_texts(self, texts: Sequence[str]) -> tuple[Array, int]:
        """(texts, dimensions), and how many were not in the cache."""
        if self.runtime.precision == "int8":  # Only the image tower is quantised.
            return replace(self, runtime=replace(self.runtime, precision="fp32")).of_texts(texts)

        def encode(rows: Array) -> Iterator[Array]:
            for batch in np.array_split(rows, range(_TEXT_BATCH, len(rows), _TEXT_BATCH)):
                with on_device(self.runtime.device), torch.inference_mode():
                    encoded = as_array(self._encoder.encode_texts([texts[row] for row in batch]))
                yield encoded

        keys = [digest(text) for text in texts]
        return self._rows("texts").fetch(keys, encode, f"encoding prompts with {self.weights.name}")
