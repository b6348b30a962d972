"""`--precision int8`: a library's image tower in ONNX Runtime, exported once into the cache."""

import logging
import os
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from PIL import Image

from benchmark._backbones.encoders import Encoder
from benchmark._backbones.libraries import Batch, LibraryEncoder, library_encoder
from benchmark._backbones.probes import probe_pictures
from benchmark._backbones.runtime import Runtime
from benchmark._backbones.weights import Weights
from benchmark._common import Array, InputError, digest, file_digest, one_line, write_text

_MODEL = "tower.onnx"
_log = logging.getLogger("benchmark")


def _seal(folder: Path) -> Path:
    """An empty file named by the export's content, which is there only if the export is whole."""
    parts = sorted(folder.glob(f"{_MODEL}*"))  # Weights beyond 2 GB lie in a second file.
    return folder / f"{digest([file_digest(part) for part in parts])}.seal"


def _exported(encoder: LibraryEncoder, name: str, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not _seal(folder).exists():
            from benchmark._backbones.quantise import export_int8

            _log.info("Exporting %s to int8, once", name)
            try:
                export_int8(encoder, encoder.prepare(probe_pictures(1)), folder / _MODEL)
            except (OSError, MemoryError):
                raise
            except Exception as error:
                cause = one_line(error).partition(". ")[0]
                raise InputError(
                    f"model {name}: cannot run in int8 ({cause}); use --precision fp32"
                ) from error
            write_text(_seal(folder), "")
    return folder / _MODEL


class Int8Encoder(Encoder):
    """The export is kept in `folder`, which must be named by the weights."""

    def __init__(self, runtime: Runtime, weights: Weights, folder: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read on import; it is on by default.
        import onnxruntime

        super().__init__(runtime)
        self._name = weights.name
        self._original = library_encoder(weights, Runtime("cpu", "fp32"))
        path = _exported(self._original, weights.name, folder)
        self._original.model.to("meta")  # Frees the weights. Only its preprocessing is still used.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def prepare(self, images: list[Image.Image]) -> Batch:
        batch: Batch = self._original.prepare(images)
        return batch

    def encode_with_tokens(self, batch: Batch) -> tuple[Array, Array | None]:
        pixels = batch["pixel_values"].contiguous().numpy()
        if list(pixels.shape[1:]) != self._session.get_inputs()[0].shape[1:]:
            raise InputError(f"model {self._name}: int8 needs one picture size; add @SIDE to it")
        # One at a time: the runtime takes its rounding step from the whole batch, so that a
        # picture's embedding would otherwise depend on its neighbours.
        outputs = [self._session.run(None, {"pixels": picture[None]}) for picture in pixels]
        embeddings, *tokens = (np.concatenate(part) for part in zip(*outputs, strict=True))
        return embeddings, tokens[0] if tokens else None

    def encode_images(self, batch: Batch) -> Array:
        return self.encode_with_tokens(batch)[0]
